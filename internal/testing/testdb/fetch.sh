#!/bin/sh
# Unpacks a database server for the tests into .cache/servers/NAME, with no
# root and no system service.
#
# Usage: fetch.sh [mysql-5.7 | mysql-8.0 | mysql-8.4 | mysql-9 | mariadb]
# With no name it takes MySQL 8.4 where micromamba is installed, else MariaDB.
set -eu

servers=$(cd "$(dirname "$0")/../../.." && pwd)/.cache/servers

has() { command -v "$1" >/dev/null 2>&1; }
die() { echo "fetch.sh: $*" >&2; exit 1; }

from_conda() {
	has micromamba || die "$name comes from conda-forge: install micromamba, or ask for mariadb"
	micromamba create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge "$@"
}

# apt gets private lists and a private cache, which any user may write.
from_debian() {
	has apt-get || die "mariadb comes from Debian's packages, and there is no apt-get: install micromamba or a server, or set DBLOCK_TEST_DSN"
	apt=$dir/apt
	mkdir -p "$apt/lists/partial" "$apt/cache/archives/partial"
	set -- -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1
	apt-get "$@" -qq update
	# Library packages change names between releases, so apt says which this machine lacks.
	libraries=$(apt-get "$@" --simulate --no-install-recommends install mariadb-server-core mariadb-client-core |
		awk '$1 == "Inst" && $2 ~ /^lib/ && $3 !~ /^\[/ { print $2 }')
	# shellcheck disable=SC2086 # one word for each package
	(cd "$apt" && apt-get "$@" -qq download mariadb-server-core mariadb-client-core mariadb-client $libraries)
	for deb in "$apt"/*.deb; do dpkg -x "$deb" "$dir"; done
	rm -rf "$apt"
}

name=${1:-}
if [ -z "$name" ]; then
	if has micromamba; then name=mysql-8.4; else name=mariadb; fi
fi
case $name in
mysql-5.7) set -- from_conda mysql=5.7.20 ;;
mysql-8.0) set -- from_conda mysql-server=8.0.33 mysql-client=8.0.33 ;;
mysql-8.4) set -- from_conda mysql-server=8.4.2 mysql-client=8.4.2 ;;
mysql-9) set -- from_conda mysql-server=9.6 mysql-client=9.6 ;;
mariadb) set -- from_debian ;;
*) die "unknown server \"$name\": use mysql-5.7, mysql-8.0, mysql-8.4, mysql-9 or mariadb" ;;
esac

dir=$servers/$name
[ ! -e "$dir/.complete" ] || exit 0
echo "Unpacking $name into $dir" >&2
rm -rf "$dir"
mkdir -p "$servers"
"$@"
touch "$dir/.complete"

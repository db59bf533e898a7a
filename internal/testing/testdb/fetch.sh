#!/bin/sh
# Unpacks a database server for the tests into .cache/servers/NAME, with no
# root and no system service.
#
# Usage: fetch.sh [mysql-5.7 | mysql-8.0 | mysql-8.4 | mysql-9 | mariadb | mariadb-11]
# With no name it takes MySQL 8.4 where micromamba is installed, else MariaDB.
set -eu

servers=$(cd "$(dirname "$0")/../../.." && pwd)/.cache/servers

has() { command -v "$1" >/dev/null 2>&1; }
die() { echo "fetch.sh: $*" >&2; exit 1; }

from_conda() {
	has micromamba || die "$name comes from conda-forge: install micromamba, or ask for mariadb"
	micromamba create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge "$@"
}

# Unpacks MariaDB into $dir, and the libraries that apt finds lacking into $1. The
# other arguments go to apt, which gets private lists and a private cache, as any user may write those.
from_apt() {
	has apt-get || die "$name comes from Debian's packages, and there is no apt-get: install micromamba or a server, or set DBLOCK_TEST_DSN"
	runtime=$1
	shift
	mkdir -p "$apt/lists/partial" "$apt/cache/archives/partial"
	set -- "$@" -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1
	apt-get "$@" -qq update
	# Library packages change names between releases, so apt says which are needed.
	libraries=$(apt-get "$@" --simulate --no-install-recommends install mariadb-server-core mariadb-client-core |
		awk '$1 == "Inst" && $2 ~ /^z?lib/ && $3 !~ /^\[/ { print $2 }')
	# shellcheck disable=SC2086 # one word for each package
	(cd "$apt" && apt-get "$@" -qq download mariadb-server-core mariadb-client-core mariadb-client $libraries)
	for deb in "$apt"/*.deb; do
		case ${deb##*/} in
		*mariadb*) dpkg -x "$deb" "$dir" ;;
		*) dpkg -x "$deb" "$runtime" ;;
		esac
	done
	rm -rf "$apt"
}

from_this_release() { from_apt "$dir"; }

# Another release's programs need its C library, and so its loader, which no other program may be
# made to use. So apt is told that nothing is installed, and a script takes each program's place.
from_debian_release() {
	keyring=/usr/share/keyrings/debian-archive-keyring.gpg
	[ -e $keyring ] || die "$name comes from Debian's packages: install debian-archive-keyring"
	mkdir -p "$apt/none" "$dir/programs"
	# shellcheck disable=SC1091,SC2016 # the system's file, and apt's own variable
	mirror=$(. /etc/os-release && apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $VERSION_CODENAME" | head -n 1)
	[ -n "$mirror" ] || die "$name comes from the Debian mirror that apt uses, and apt has none"
	echo "deb [signed-by=$keyring] $mirror $1 main" >"$apt/sources.list"
	: >"$apt/status"
	from_apt "$dir/runtime" -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/none" -o "Dir::State::Status=$apt/status"
	loader=$(cd "$dir" && echo runtime/usr/lib/*/ld-linux*)
	for program in "$dir"/usr/bin/* "$dir"/usr/sbin/*; do
		if [ -L "$program" ] || [ "$(head -c 4 "$program" | tail -c 3)" != ELF ]; then continue; fi
		mv "$program" "$dir/programs"
		cat >"$program" <<-SCRIPT
			#!/bin/sh
			top=\${0%/*}/../..
			exec "\$top/$loader" --library-path "\$top/${loader%/*}" "\$top/programs/${program##*/}" "\$@"
		SCRIPT
		chmod +x "$program"
	done
	# Debian 13 has dropped the old names.
	ln -sf mariadb "$dir/usr/bin/mysql"
	ln -sf mariadb-dump "$dir/usr/bin/mysqldump"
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
mariadb) set -- from_this_release ;;
mariadb-11) set -- from_debian_release trixie ;;
*) die "unknown server \"$name\": use mysql-5.7, mysql-8.0, mysql-8.4, mysql-9, mariadb or mariadb-11" ;;
esac

dir=$servers/$name
apt=$dir/apt
[ ! -e "$dir/.complete" ] || exit 0
echo "Unpacking $name into $dir" >&2
rm -rf "$dir"
mkdir -p "$servers"
"$@"
touch "$dir/.complete"

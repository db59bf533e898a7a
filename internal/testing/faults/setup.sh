#!/bin/sh
# Installs what the fault suite needs besides the servers, on Debian 12, as root.
set -eu

scripts=/usr/local/lib/dblock-galera

missing=
for package in galera-4 rsync gawk lsof iproute2 procps nftables libfaketime; do
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
if [ -z "$missing" ] && [ -x "$scripts/wsrep_sst_rsync" ]; then exit 0; fi

# Only rsync and nftables have services, which stay off until someone turns them on.
export DEBIAN_FRONTEND=noninteractive
apt-get -qq update
# shellcheck disable=SC2086 # one word for each package
apt-get -qq install --no-install-recommends $missing

# The state transfer scripts come with mariadb-server, which would start a service if it were installed.
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
cd "$tmp"
apt-get -qq -o APT::Sandbox::User=root download mariadb-server
dpkg -x mariadb-server_*.deb .
install -d "$scripts"
install usr/bin/wsrep_sst_common usr/bin/wsrep_sst_rsync "$scripts"

#!/usr/bin/env bash
# Installs what the examples, their tests and their linters need. Run it as root on Debian 12.
set -euo pipefail
cd "$(dirname "$0")"

packages=(
  libmariadb-java libhikaricp-java libquartz2-java libaspectj-java libslf4j-java checkstyle
  libspring-{aop,context,jdbc,transaction}-java
  python3-pymysql python3-cryptography python3-typeshed mypy flake8
  php-cli php-mysql php-codesniffer
  faketime shellcheck
)
command -v javac >/dev/null || packages+=(default-jdk-headless)
command -v npm >/dev/null || packages+=(npm)
command -v systemd-analyze >/dev/null || packages+=(systemd)

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
    missing+=("$package")
done
if ((${#missing[@]})); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

if ! cmp -s package-lock.json node_modules/.installed; then
  npm ci --include=dev --no-audit --no-fund
  cp package-lock.json node_modules/.installed
fi

# Only promtool is wanted. Installing its package would also start a Prometheus server.
promtool=$PWD/../.cache/tools/promtool
if [[ ! -x $promtool/usr/bin/promtool ]]; then
  mkdir -p "$promtool"
  cd "$promtool"
  apt-get update -qq
  apt-get download -qq prometheus
  dpkg-deb --extract prometheus_*.deb .
  rm prometheus_*.deb
fi

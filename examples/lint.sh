#!/usr/bin/env bash
# Checks the examples and their test drivers, and every shell script in the repository.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

echo "== Java"
testdata/compile-java.sh "$scratch" >/dev/null
# Google's rules are all warnings, which do not change the exit status.
checkstyle -c /google_checks.xml java testdata/*.java | tee "$scratch/checkstyle"
if grep -q '^\[WARN' "$scratch/checkstyle"; then exit 1; fi

echo "== Python"
/usr/bin/python3 -m flake8 python testdata
/usr/bin/python3 -m mypy --strict --cache-dir "$scratch/mypy" python/*.py testdata/*.py

echo "== PHP"
for file in php/*.php testdata/*.php; do php -l "$file"; done
phpcs --standard=PSR12 --extensions=php php testdata </dev/null

echo "== Node"
node_modules/.bin/eslint --max-warnings 0 .
node_modules/.bin/tsc

echo "== Shell"
cd ..
scripts=()
while IFS= read -r -d '' file; do
  if [[ $file == *.sh ]] || head -n 1 "$file" | grep -qaE '^#!.*\b(ba|da)?sh\b'; then
    scripts+=("$file")
  fi
done < <(git ls-files -z --cached --others --exclude-standard)
shellcheck --external-sources "${scripts[@]}"

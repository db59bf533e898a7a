#!/usr/bin/env bash
# The work of report.sh. The client stops at the first error, so a lost lease commits nothing.
set -euo pipefail

finish=$(./with-lock.sh finish)
mysql ${DB_OPTIONS:+"--defaults-file=$DB_OPTIONS"} >/dev/null <<SQL
START TRANSACTION;
INSERT INTO reports VALUES ($DBLOCK_TOKEN, ${DBLOCK_TICK_MS:-NULL});
$finish
COMMIT;
SQL

#!/usr/bin/env bash
# For a monitor: fails unless the hourly report has succeeded in the last two hours.
set -euo pipefail

mysql ${DB_OPTIONS:+"--defaults-file=$DB_OPTIONS"} -N -e "CALL proc_dm_status('report', 'hourly')" |
  awk -F '\t' '$12 - $11 < 2 * 3600000 { fresh = 1 } END { exit !fresh }'

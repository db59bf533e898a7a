#!/usr/bin/env bash
# Lets the Go tests steer shell/with-lock.sh. driver_test.go has the orders.
set -euo pipefail
examples=$(dirname "$0")/..

sql() { mysql --defaults-file="$DB_OPTIONS" --batch --skip-column-names "$@"; }

# transact SQL runs it, and names the error that ends it.
transact() { sql -e "$1" 2>&1 | sed -n 's/^ERROR \([0-9]*\).*/error \1/p' || exit 4; }

stopped() {
  echo stopped
  [[ $step == linger ]] && read -r step && [[ $step == return ]] || exit 5
  exit 0
}

if [[ $1 == work ]]; then
  trap stopped TERM
  echo "working $DBLOCK_TOKEN ${DBLOCK_TICK_MS:--}"
  insert="INSERT INTO reports VALUES ($DBLOCK_TOKEN, NULL);"
  while read -r step && [[ $step == finish ]]; do
    transact "BEGIN; $insert $("$examples/shell/with-lock.sh" finish) COMMIT"
    echo finished
  done
  case $step in
    throw) exit 3 ;;
    watch | linger)
      echo watching
      while :; do sleep 0.05 || true; done 2>/dev/null
      ;;
    add)
      n=$(sql -e 'SELECT n FROM counter')
      sleep 0.02
      sql -e "UPDATE counter SET n = $((n + 1))"
      ;;
    write) transact "BEGIN; $insert CALL proc_dm_guard($DBLOCK_NAME_SQL, $DBLOCK_TOKEN); COMMIT" ;;
    finish-undone) transact "BEGIN; $insert $("$examples/shell/with-lock.sh" finish) ROLLBACK" ;;
    finish-alone) transact "$insert $("$examples/shell/with-lock.sh" finish)" ;;
  esac
  exit 0
fi

trap : TERM # it is meant for with-lock.sh
said=$DB_OPTIONS.said
locked() { "$examples/shell/with-lock.sh" -l "$ttl" "$@" "$0" work 2>"$said" || status=$?; }

# The bare orders are given only names that need no quoting.
acquire="CALL proc_dm_acquire('$2', '$3', 600000, NULL, NULL);"
while read -r ttl tick; do
  status=0
  case $1 in
    hold) locked "$2" "$3" ;;
    hold-an-hour) locked -m 3600000 "$2" "$3" ;;
    tick) locked -t "$tick" "$2" "$3" ;;
    bare-lease)
      rows=$(sql -e "$acquire $acquire")
      read -r _ token _ <<<"$rows"
      { echo "$rows" && sql -e "CALL proc_dm_release('$2', '$3', $token, NULL)"; } | cut -f1 | xargs
      continue
      ;;
    bare-classic)
      released=$(sql -e "CALL proc_dm_lock('$2', '$3', 5, @until);
        CALL proc_dm_unlock('$2', '$3', @until, @released); COMMIT; SELECT @released")
      ((released)) || status=75
      ;;
    bare-transaction)
      printf '%s\n' 'BEGIN;' 'INSERT INTO reports VALUES (1, NULL);' "$acquire" 'COMMIT;' |
        sql --force 2>&1 | sed -n 's/^ERROR \([0-9]*\).*/error \1/p' || true
      continue
      ;;
  esac
  [[ ! -e $said ]] || cat "$said" >&2
  case $status in
    0) echo ran ;;
    3) echo thrown ;;
    4) ;; # the work has named its error
    1 | 5 | 143) sed -n 's/^with-lock.sh: //p' "$said" ;;
    69) grep -o 'the schema .*' "$said" || echo 'exit 69' ;;
    75) echo refused ;;
    76) echo lost ;;
    *) echo "exit $status" ;;
  esac
done

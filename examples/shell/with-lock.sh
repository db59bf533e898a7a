#!/usr/bin/env bash
# Runs a command under a lease, with the mysql client, on Linux.
#
# -t runs it once for that tick. The command gets DBLOCK_TOKEN, DBLOCK_TICK_MS and, for a call
# to proc_dm_guard, the type and id as two SQL literals in DBLOCK_NAME_SQL. Within the command,
# "with-lock.sh finish" prints SQL that guards a transaction and ends the lease with its commit.
#
# After a signal or a cancel the command gets SIGTERM, and the lock is kept until it has stopped.
# After a second signal, or if the lease is lost or cannot be renewed, SIGKILL soon follows.
# It also comes if this script is killed, or is stopped for longer than the lease lasts.
# The client takes its address, account and database from the option file DB_OPTIONS, or ~/.my.cnf.
# The exit status is the command's, or 75 (refused), 76 (lease lost), 69 (database failure) or 1 (tick too late).
set -euo pipefail

if [[ $* == finish ]]; then
  kill -USR1 "${DBLOCK_PID:?finish is for a command that with-lock.sh has started}"
  echo "CALL proc_dm_guard($DBLOCK_NAME_SQL, $DBLOCK_TOKEN); $DBLOCK_END_SQL;"
  exit
fi

usage() {
  echo "usage: $0 [-t TICK_MS] [-a MAX_ATTEMPTS] [-l TTL_MS] [-m MIN_HOLD_MS] TYPE ID COMMAND..." >&2
  exit 64
}

say() { echo "with-lock.sh: $1" >&2; }

# In hex, no quote, backslash or character set can turn text into SQL or into another name.
text() { printf "X'%s'" "$(printf %s "$1" | od -An -v -tx1 | tr -d ' \n')"; }

# Sets $clock to milliseconds on a clock that nobody can set.
read_clock() {
  read -r clock _ </proc/uptime
  clock=$((10#${clock/./} * 10))
}

# Ctrl-C reaches sleep too, and must not end the script.
nap() { sleep "$1" || true; }

# call_within MS SQL sets $row to the procedure's answer.
call_within() {
  row=$(exec timeout "$1e-3" mysql ${DB_OPTIONS:+"--defaults-file=$DB_OPTIONS"} --batch --skip-column-names \
    --execute "$2" </dev/null {watcher}>&-)
}

# A call that failed may have taken effect, and is safe to repeat.
call() {
  for _ in 1 2 3; do
    call_within "${DB_TIMEOUT_MS:-10000}" "$1" && return 0
    nap 0.2
  done
  return 69
}

# A current schema rejects the NULL, and changes nothing.
check_schema() {
  [[ $(call_within "${DB_TIMEOUT_MS:-10000}" "CALL proc_dm_hand_back($name, NULL)" 2>&1) == *'ERROR 1305 '* ]] || return 0
  say 'the schema is missing or too old: run "dblock migrate up"'
  exit 69
}

# signal_job SIGNAL fails if nothing of the job is left. The job is a session, since timeout(1) and
# shells with job control make process groups of their own.
signal_job() {
  local file stat
  local -A groups=()
  for file in /proc/[0-9]*/stat; do
    read -r stat 2>/dev/null <"$file" || continue
    # After the program's name come its state, parent, group and session.
    [[ ${stat##*) } =~ ^[^Z]\ [0-9]+\ ([0-9]+)\ $job\  ]] && groups[-${BASH_REMATCH[1]}]=yes
  done
  ((${#groups[@]})) && kill "-$1" -- "${!groups[@]}" 2>/dev/null
}

kill_job() { while signal_job KILL; do nap 0.05; done; }

# watch reads the job's process id, and then each new deadline. It kills the job just before a deadline
# passes, or when the input ends, as it does however this script dies.
watch() {
  read -r job || return 0
  while read_clock && left=$((deadline - ttl / 100 - clock)) && ((left > 0)); do
    printf -v left %d.%03d $((left / 1000)) $((left % 1000))
    read -r -t "$left" deadline || break
  done
  kill -KILL "$job" || true # it may have no session yet
  kill_job
  cat # so that the script's writes do not fail
}

# With job control the watcher gets a process group of its own, which signals to the script's do not reach.
start_watcher() {
  exec {watcher}> >(set -m; watch <&0 &>/dev/null &)
  wait "$!"
}

# ending OUTCOME DETAIL sets $end to the call that ends the lease.
ending() {
  end="CALL proc_dm_release($name, $token, $min_hold)"
  [[ ! $tick ]] || end="CALL proc_dm_end_run($name, $token, '$1', $2, $min_hold)"
}

# Sets $left to the milliseconds until the command must be stopped: a tenth of the lease is kept for that.
count_down() {
  read_clock
  left=$((deadline - ttl / 10 - clock))
}

# renew MS exits if the lease is lost. After a failure, the old deadline stands.
renew() {
  local sent=$clock status expires now who
  call_within "$1" "CALL proc_dm_renew($name, $token, $ttl)" || return 0
  IFS=$'\t' read -r status expires now who _ <<<"$row"
  if [[ $status == renewed ]]; then
    deadline=$((sent + expires - now))
    [[ $who == NULL ]] || stop="cancelled by $who"
  elif [[ $finishing ]]; then
    deadline=$((sent + 31536000000)) # a year: the command has ended the lease, or its guard will fail
  else
    exit 76
  fi
}

# The job reports to the watcher itself, so that it never runs unwatched.
start_job() {
  echo "$BASHPID" >&"$watcher"
  DBLOCK_NAME_SQL=$name DBLOCK_TOKEN=$token DBLOCK_TICK_MS=$granted DBLOCK_END_SQL=$end DBLOCK_PID=$$ \
    exec setsid "$@" {watcher}>&-
}

supervise() {
  local told=''
  ending succeeded NULL
  start_job "$@" <&0 &
  job=$!
  while kill -0 "$job" 2>/dev/null; do
    count_down
    ((left > 0)) || exit 76
    if [[ $stop && ! $told ]] && signal_job TERM; then
      told=yes
      say "$stop"
    fi
    ((left > ttl / 2)) || { renew "$left" && echo "$deadline" >&"$watcher"; }
    nap 0.05
  done
  wait "$job"
}

# conclude STATUS stops what is left of the command, and only then gives the lock up.
conclude() {
  local job=$! outcome=failed limit
  read_clock
  limit=$((clock + ttl / 20))
  if signal_job TERM; then
    while signal_job 0 && read_clock && ((clock < limit)); do nap 0.05; done
  elif [[ $(jobs -r) ]]; then # it has no session yet
    kill -KILL "$job" 2>/dev/null || true
  fi
  kill_job
  exec {watcher}>&-
  if [[ $finishing ]] && (($1 == 0)); then
    call "CALL proc_dm_renew($name, $token, $ttl)" || exit 69
    [[ $row == renewed* ]] || return 0
    say 'finish was not committed'
    set -- 1
  fi
  (($1 != 0)) || outcome=succeeded
  ending "$outcome" "'exit status $1'"
  # Unless a success is recorded, the tick may run again, so that is tried for a minute.
  limit=$((SECONDS + 60))
  until call "$end"; do
    (($1 == 0 && SECONDS < limit)) || exit $(($1 ? $1 : 69))
  done
  [[ $row == released* ]] || exit $(($1 ? $1 : 76))
  (($1 == 0)) || exit "$1"
}

# The command has not started, but the server may have made the grant, or may yet make it.
hand_back() { call "CALL proc_dm_hand_back($name, '$request')" 2>/dev/null || true; }

# refuse exits with 75, unless that would hide a tick which will never run.
refuse() {
  trap - EXIT
  [[ $status == 'done' && $tick_outcome != succeeded ]] || exit 75
  say 'a later tick has begun, and the history shows no success for this one'
  exit 1
}

# interrupt STATUS handles a signal.
interrupt() {
  [[ ! $signalled ]] || exit "$1"
  signalled=$1 stop=interrupted
}

tick='' attempts=1 ttl=30000 min_hold=0 signalled='' stop=''
exec {watcher}>/dev/null # until there is one
while getopts t:a:l:m: option; do
  [[ ${OPTARG-} =~ ^[1-9][0-9]*$ ]] || usage
  case $option in
    t) tick=$OPTARG ;;
    a) attempts=$OPTARG ;;
    l) ttl=$OPTARG ;;
    m) min_hold=$OPTARG ;;
    *) usage ;;
  esac
done
shift $((OPTIND - 1))
(($# >= 3)) || usage
name="$(text "$1"), $(text "$2")" owner=$(text "$HOSTNAME:$$")
shift 2
trap 'interrupt 129' HUP
trap 'interrupt 130' INT
trap 'interrupt 143' TERM
trap 'finishing=yes' USR1
trap 'exit 141' PIPE
check_schema

while :; do
  read -r request </proc/sys/kernel/random/uuid
  trap hand_back EXIT
  read_clock
  if [[ $tick ]]; then
    call "CALL proc_dm_begin_run($name, $tick, $ttl, $owner, '$request', $attempts)"
  else
    call "CALL proc_dm_acquire($name, $ttl, $owner, '$request')"
  fi
  IFS=$'\t' read -r status token expires _ now _ granted tick_outcome _ <<<"$row"
  [[ $status == acquired ]] || refuse
  # The reply may have been slow, so time counts from the request.
  deadline=$((clock + expires - now)) finishing='' stop=''
  count_down
  ((left > 0)) || { renew "$ttl" && count_down; } # the grant was slow to arrive
  ((left > 0)) || exit 76
  [[ ! $signalled ]] || { say interrupted && exit "$signalled"; }

  start_watcher
  trap 'conclude $?' EXIT
  supervise "$@"
  trap - EXIT
  conclude 0
  # An unfinished earlier tick is granted first.
  [[ $tick && $granted != "$tick" ]] || break
done

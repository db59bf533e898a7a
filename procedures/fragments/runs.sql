-- Runs. The latest is in the lock's row, and is copied to dblock_runs before the next overwrites it.

-- A lease from proc_dm_acquire is no run.
{{define "grant_is_run"}}run_token = token{{end}}
{{define "run_is_last_tick"}}run_tick_ms = last_tick_ms{{end}}
{{define "run_is_alive"}}{{grant_is_run}} AND expires_at > UTC_TIMESTAMP(6){{end}}

-- A run is abandoned if it has not ended, and its grant has expired or is over. The row has no word for that.
{{define "latest_outcome"}}
IF(run_outcome = 'running' AND ({{run_is_alive}}) IS NOT TRUE,
   'abandoned', run_outcome)
{{end}}

-- A tick that was handed back has had no attempt, and waits again.
{{define "tick_handed_back"}}tick_attempts = 0 AND tick_max_attempts > 0{{end}}

-- A cancelled tick has used more attempts than any caller can allow.
{{define "all_attempts"}}2147483647{{end}}
{{define "grant_cancelled"}}dblock_cancel_token = token{{end}}

-- Runs and skips are kept in rings of 1,000 slots, so that nothing has to clean up.
{{define "slot number"}}{{.number}} % 1000{{end}}
{{define "oldest_kept latest"}}{{.latest}} - 999{{end}}

-- These join r, a run, or s, a skip, to l, its lock. A copy of the latest may be out of date, and is passed over.
{{define "earlier_run"}}r.run_no BETWEEN {{oldest_kept "l.run_no"}} AND l.run_no - 1{{end}}
{{define "earlier_skip"}}s.skip_no BETWEEN {{oldest_kept "l.dblock_skip_no"}} AND l.dblock_skip_no - 1{{end}}

{{define "history_columns"}}
target_type, target_id, tick_ms, attempt, owner,
{{epoch_ms "started_at"}} AS started_ms,
{{epoch_ms "ended_at"}} AS ended_ms,
outcome, detail
{{end}}

{{define "latest_run_listed"}}
target_type, target_id, run_token AS token, run_tick_ms AS tick_ms, run_attempt AS attempt,
run_owner AS owner, run_started_at AS started_at, run_ended_at AS ended_at, run_detail AS detail,
{{latest_outcome}} AS outcome
{{end}}

{{define "earlier_run_listed"}}
l.target_type, l.target_id, r.token, r.tick_ms, r.attempt, r.owner, r.started_at, r.ended_at, r.detail, r.outcome
{{end}}

-- Names that the collation takes as equal are one lock, whose row has its creator's spelling. A run keeps its own:
-- in dblock_run_name while it is the latest, and then in its key in dblock_runs. Spaces at the end do not count.
{{define "run_name type id"}}CONCAT(RPAD({{.type}}, 128, ' '), RTRIM({{.id}})){{end}}

{{define "record_run token tick attempt name"}}
run_no = run_no + 1, run_token = {{.token}},
run_tick_ms = {{.tick}}, run_attempt = {{.attempt}},
run_owner = v_owner, run_started_at = v_now, run_ended_at = NULL, run_outcome = 'running', run_detail = NULL,
dblock_run_name = {{.name}}
{{end}}

-- Copying the latest run of the lock l. latest_run and run_variables are in the order of insert_run's columns.

{{define "insert_run"}}
INSERT INTO dblock_runs (target_type, target_id, slot, run_no, token, tick_ms, attempt, owner, started_at, ended_at, outcome, detail)
{{end}}

{{define "latest_run"}}
IFNULL(RTRIM(LEFT(dblock_run_name, 128)), l.target_type), IFNULL(MID(dblock_run_name, 129), l.target_id),
{{slot "l.run_no"}}, l.run_no, run_token, run_tick_ms, run_attempt, run_owner, run_started_at, run_ended_at,
REPLACE(run_outcome, 'running', 'abandoned'), run_detail
{{end}}

{{define "run_variables"}}
v_run_type, v_run_id, v_run_slot, v_run_no, v_run_token, v_run_tick, v_run_attempt,
v_run_owner, v_run_started, v_run_ended, v_run_outcome, v_run_detail
{{end}}

{{define "declare_run"}}
DECLARE v_run_type, v_run_id, v_run_owner, v_run_outcome VARCHAR(255) {{utf8}};
DECLARE v_run_detail VARCHAR(1024) {{utf8}};
DECLARE v_run_slot, v_run_no, v_run_token, v_run_tick, v_run_attempt BIGINT;
DECLARE v_run_started, v_run_ended DATETIME(6);
{{end}}

{{define "later_run"}}VALUES(token) > dblock_runs.token{{end}}
{{define "ended_since"}}(VALUES(token) = dblock_runs.token AND dblock_runs.outcome = 'abandoned'){{end}}
{{define "take_if condition column"}}{{.column}} = IF({{.condition}}, VALUES({{.column}}), dblock_runs.{{.column}}){{end}}

{{define "replace_older_run"}}
-- A slow caller's copy must not replace a later run, or an outcome that is final.
-- The slot remembers the latest tick that it has lost. One with the same run_no was handed back, and is no loss.
-- Assignments see those before them: the old tick_ms and run_no are read first, and token is written last.
ON DUPLICATE KEY UPDATE
  evicted_tick_ms = IF({{later_run}} AND VALUES(run_no) <> dblock_runs.run_no
                         AND dblock_runs.tick_ms > IFNULL(dblock_runs.evicted_tick_ms, -1),
                       dblock_runs.tick_ms, dblock_runs.evicted_tick_ms),
  {{take_if later_run "target_type"}},
  {{take_if later_run "target_id"}},
  {{take_if later_run "run_no"}},
  {{take_if later_run "tick_ms"}},
  {{take_if later_run "attempt"}},
  {{take_if later_run "owner"}},
  {{take_if later_run "started_at"}},
  {{take_if (print later_run " OR " ended_since) "ended_at"}},
  {{take_if (print later_run " OR " ended_since) "detail"}},
  {{take_if (print later_run " OR " ended_since) "outcome"}},
  {{take_if later_run "token"}}
{{end}}

-- From variables, since INSERT ... SELECT is unsafe for binlog_format=STATEMENT.
{{define "copy_latest_run"}}
-- The grant overwrites the latest run, so that is copied first.
IF v_run_outcome IS NOT NULL THEN
  {{begin}}
  {{insert_run}}
  VALUES ({{run_variables}})
  {{replace_older_run}};
  {{commit}}
END IF;
{{end}}

-- This sets v_begun_as to the name under which a tick last began, if that is not the caller's spelling, and otherwise to NULL.
-- The latest run is in run_variables, and its dblock_run_name in v_run_name.
{{define "find_other_spelling tick"}}
IF v_run_tick = {{.tick}} THEN
  SET v_begun_as = v_run_name;
ELSE
  {{begin}}
  SELECT MAX(name) INTO v_begun_as
    FROM (SELECT {{run_name "target_type" "target_id"}} AS name FROM dblock_runs
           WHERE {{this_lock}} AND tick_ms = {{.tick}} AND run_no < v_run_no
           ORDER BY token DESC LIMIT 1) AS latest;
  {{commit}}
END IF;
IF CAST(v_begun_as AS BINARY) = CAST({{run_name "p_target_type" "p_target_id"}} AS BINARY) THEN
  SET v_begun_as = NULL;
END IF;
{{end}}

-- A message has at most 128 characters, which leaves 46 for each name. Longer names lose some of the start that they share,
-- so that the difference shows. The cure follows if there is room.
{{define "raise_other_spelling"}}
BEGIN
  DECLARE v_theirs, v_ours, v_message VARCHAR(257) {{utf8}};
  SET v_theirs = CONCAT(RTRIM(LEFT(v_begun_as, 128)), '/', MID(v_begun_as, 129)),
      v_ours = CONCAT(p_target_type, '/', p_target_id);
  WHILE GREATEST(CHAR_LENGTH(v_theirs), CHAR_LENGTH(v_ours)) > 46 AND HEX(LEFT(v_theirs, 30)) = HEX(LEFT(v_ours, 30)) DO
    SET v_theirs = CONCAT('...', MID(v_theirs, 5)), v_ours = CONCAT('...', MID(v_ours, 5));
  END WHILE;
  SET v_message = CONCAT('dblock: the tick was begun as ', LEFT(v_theirs, 46), ', not ', LEFT(v_ours, 46));
  IF CHAR_LENGTH(v_message) <= 91 THEN
    SET v_message = CONCAT(v_message, ': the two are one lock, so rename one');
  END IF;
  SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001, MESSAGE_TEXT = v_message;
END;
{{end}}

{{define "run_answer tick"}}
{{lease_answer}},
IF(v_status = 'acquired', v_attempt, NULL) AS attempt,
IF(v_status = 'acquired', {{.tick}}, NULL) AS tick_ms,
v_tick_outcome AS tick_outcome
{{end}}

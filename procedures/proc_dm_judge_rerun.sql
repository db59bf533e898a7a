-- proc_dm_judge_rerun says whether a tick may be run once more. It is the rule that
-- proc_dm_trigger, proc_dm_begin_run and proc_dm_begin_rerun share, and nothing else needs to call it.
--
-- p_refusal is NULL if it may, or else 'succeeded', 'too-old' (a run of this tick or a later one has
-- left the history, so it may have succeeded) or 'unknown' (it has not failed, been abandoned or been skipped).
-- p_attempt is the number of its next attempt. There is no result set.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_judge_rerun(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_tick_ms     BIGINT,
  OUT p_refusal    VARCHAR(16) {{utf8}},
  OUT p_attempt    BIGINT
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  {{declare_read}}

  {{check_name}}

  {{begin_read}}

  -- One statement, so that the row and its history are read at one moment.
  -- The evidence is the lock's row, then its earlier runs, then its earlier skips.
  SELECT CASE WHEN MAX(succeeded) THEN 'succeeded'
              WHEN MAX(evicted_ms) >= p_tick_ms THEN 'too-old'
              WHEN MAX(running) OR MAX(unfinished) IS NOT TRUE THEN 'unknown' END,
         IFNULL(MAX(attempt), 0) + 1
    INTO p_refusal, p_attempt
    FROM (SELECT (run_tick_ms = p_tick_ms AND run_outcome = 'succeeded') OR (last_tick_ms = p_tick_ms AND tick_succeeded) AS succeeded,
                 run_tick_ms = p_tick_ms AND run_outcome = 'running' AND {{run_is_alive}} AS running,
                 run_tick_ms = p_tick_ms OR p_tick_ms BETWEEN dblock_skip_first_ms AND dblock_skip_last_ms AS unfinished,
                 IF(run_tick_ms = p_tick_ms, run_attempt, NULL) AS attempt, NULL AS evicted_ms
            FROM config_log_quartz WHERE {{this_lock}}
          UNION ALL
          -- The ring's oldest slot is out of the history already, though not yet overwritten.
          SELECT r.tick_ms = p_tick_ms AND r.outcome = 'succeeded', FALSE, r.tick_ms = p_tick_ms AND r.run_no < l.run_no,
                 IF(r.tick_ms = p_tick_ms AND r.run_no < l.run_no, r.attempt, NULL),
                 GREATEST(IFNULL(r.evicted_tick_ms, -1), IF(r.run_no < {{oldest_kept "l.run_no"}}, IFNULL(r.tick_ms, -1), -1))
            FROM config_log_quartz AS l JOIN dblock_runs AS r ON {{same_lock "r" "l"}}
           WHERE {{this_lock_in "l"}}
          UNION ALL
          SELECT FALSE, FALSE, TRUE, NULL, NULL
            FROM config_log_quartz AS l JOIN dblock_skips AS s ON {{same_lock "s" "l"}}
           WHERE {{this_lock_in "l"}}
             AND s.skip_no >= {{oldest_kept "l.dblock_skip_no"}} AND p_tick_ms BETWEEN s.first_ms AND s.last_ms) AS evidence;

  {{end_read}}
END;

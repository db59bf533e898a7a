-- proc_dm_triggered says what became of a trigger, given its tick and the ticket from proc_dm_trigger.
--
-- Returns one row: status, owner, detail.
-- status is 'waiting', or 'paused', 'stuck' or 'no-node' if it waits for that reason; 'dropped' if it will not
-- run; or else the outcome of its run, as in proc_dm_history, which owner and detail then describe.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_triggered(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_tick_ms     BIGINT,
  IN p_ticket      BIGINT
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT {{now_ms}};
  DECLARE v_nodes BIGINT;
  {{declare_read}}

  {{check_name}}
  IF p_ticket IS NULL THEN
    {{bad_argument "ticket is NULL: give the ticket that came with status ''triggered''"}}
  END IF;

  {{begin_read}}

  {{count_live_nodes}}

  -- The best answer is the first run of the tick since the ticket that a trigger began.
  -- Then comes a trigger that still waits, and last one that is gone.
  SELECT status, owner, detail
    FROM (SELECT 1 AS precedence, run_token AS token, run_owner AS owner, run_detail AS detail,
                 {{latest_outcome}} AS status
            FROM config_log_quartz
           WHERE {{this_lock}}
             AND run_tick_ms <=> p_tick_ms AND run_token > p_ticket AND {{begun_by_trigger "run_token"}}
          UNION ALL
          SELECT 1, r.token, r.owner, r.detail, r.outcome
            FROM config_log_quartz AS l JOIN dblock_runs AS r ON {{same_lock "r" "l"}}
           WHERE {{this_lock_in "l"}} AND r.run_no < l.run_no
             AND r.tick_ms <=> p_tick_ms AND r.token > p_ticket AND {{begun_by_trigger "r.token"}}
          UNION ALL
          SELECT 2, NULL, NULL, NULL,
                 CASE WHEN pause_reason IS NOT NULL THEN 'paused'
                      WHEN {{job_is_stuck}} THEN 'stuck'
                      WHEN v_nodes > 0 THEN 'waiting'
                      ELSE 'no-node' END
            FROM config_log_quartz
           WHERE {{this_lock}} AND {{trigger_waits (trigger_entry "p_tick_ms")}}
          UNION ALL
          SELECT 3, NULL, NULL, NULL, 'dropped') AS answers
   ORDER BY precedence, token LIMIT 1;

  {{end_read}}
END;

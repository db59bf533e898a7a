-- proc_dm_trigger has a live node run a job once: with no tick if p_tick_ms is NULL, or else that tick once more.
--
-- Returns one row: status, and ticket (for proc_dm_triggered; NULL unless triggered).
-- status is 'triggered', 'paused', 'stuck' (see proc_dm_jobs) or 'no-node'. For a tick it is also 'succeeded', 'too-old'
-- or 'unknown': see proc_dm_judge_rerun. A time inside a skip that is none of its ticks is dropped by the node.
-- Equal triggers that are still waiting count as one. A job can have 1,000 different ones waiting.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_trigger(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_tick_ms     BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT {{now_ms}};
  DECLARE v_entry VARBINARY(20) DEFAULT {{trigger_entry "p_tick_ms"}};
  DECLARE v_status VARCHAR(16) {{utf8}};
  DECLARE v_token, v_attempt, v_others, v_nodes BIGINT;

  {{check_name}}
  {{check_tick}}
  {{check_writable}}

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_status = 'no-node';
    {{own_transactions}}

    -- A caller that loses the UPDATE decides again, so that its ticket is later than any run that has begun.
    REPEAT
      {{begin}}
      {{count_live_nodes}}
      {{commit}}
      {{begin}}
      SELECT CASE WHEN pause_reason IS NOT NULL THEN 'paused'
                  WHEN {{job_is_stuck}} THEN 'stuck'
                  WHEN v_nodes = 0 THEN 'no-node' END,
             token, IF({{trigger_waits "v_entry"}}, 0, {{triggers_waiting}})
        INTO v_status, v_token, v_others
        FROM config_log_quartz WHERE {{this_lock}};
      {{commit}}
      IF v_status IS NULL AND p_tick_ms IS NOT NULL THEN
        CALL proc_dm_judge_rerun(p_target_type, p_target_id, p_tick_ms, v_status, v_attempt);
      END IF;

      IF v_status IS NULL AND v_others >= 1000 THEN
        {{bad_argument "the job has 1000 triggers waiting: let them run first"}}
      ELSEIF v_status IS NULL THEN
        {{begin}}
        UPDATE config_log_quartz
           SET dblock_triggers = IF({{trigger_waits "v_entry"}}, dblock_triggers, CONCAT(IFNULL(dblock_triggers, ''), v_entry, ',')),
               dblock_wake_ms = 0, {{next_revision}}
         WHERE {{this_lock}} AND token = v_token AND pause_reason IS NULL;
        SET v_status = IF(ROW_COUNT() = 1, 'triggered', NULL);
        {{commit}}
      END IF;
    UNTIL v_status IS NOT NULL END REPEAT;
  END;

  SELECT v_status AS status, IF(v_status = 'triggered', v_token, NULL) AS ticket;
END;

-- Each entry in the list is followed by a comma.
{{define "triggers_waiting"}}LENGTH(dblock_triggers) - LENGTH(REPLACE(dblock_triggers, ',', '')){{end}}

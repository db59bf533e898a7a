-- proc_dm_resume ends a pause.
--
-- Returns one row: status ('resumed'), whether or not the lock was paused.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_resume(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}}
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_changed BOOLEAN;

  {{check_name}}
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    -- The pause is remembered, as two numbers of 16 characters, so that its ticks are skipped even if no node saw it.
    -- Assignments see those before them: dblock_pauses reads the old dblock_paused_ms.
    {{begin}}
    REPEAT
      UPDATE config_log_quartz
         SET dblock_pauses = RIGHT(CONCAT(IFNULL(dblock_pauses, ''), LPAD(IFNULL(dblock_paused_ms, 0), 16, ' '),
                                          LPAD({{now_ms}}, 16, ' ')), 50 * 32),
             dblock_paused_ms = NULL, pause_reason = NULL, {{next_revision}}
       WHERE {{paused}};
      {{confirm_change paused}}
    UNTIL v_changed IS NOT NULL END REPEAT;
    {{commit}}
  END;

  SELECT 'resumed' AS status;
END;

{{define "paused"}}{{this_lock}} AND pause_reason IS NOT NULL{{end}}

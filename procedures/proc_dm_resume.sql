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
         SET dblock_pauses = CONCAT(IFNULL({{earlier_pauses}}, ''),
                                    LPAD(IFNULL(dblock_paused_ms, 0), 16, ' '), LPAD({{now_ms}}, 16, ' ')),
             dblock_paused_ms = NULL, pause_reason = NULL, {{wake_nodes}}
       WHERE {{paused}};
      {{confirm_change paused}}
    UNTIL v_changed IS NOT NULL END REPEAT;
    {{commit}}
  END;

  SELECT 'resumed' AS status;
END;

{{define "paused"}}{{this_lock}} AND pause_reason IS NOT NULL{{end}}

{{define "earlier_pauses"}}
-- Only 50 are kept, unless a tick that waits may have passed in one. Past 2,000, the two oldest become one.
CASE WHEN IFNULL(dblock_next_ms, last_tick_ms) < CAST(RIGHT(dblock_pauses, 16) AS SIGNED)
     THEN IF(LENGTH(dblock_pauses) < 2000 * 32, dblock_pauses, CONCAT(LEFT(dblock_pauses, 16), MID(dblock_pauses, 49)))
     ELSE RIGHT(dblock_pauses, 49 * 32) END
{{end}}

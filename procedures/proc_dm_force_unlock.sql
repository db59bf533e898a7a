-- proc_dm_force_unlock ends whatever grant or minimum hold a lock has, expired or not.
--
-- Returns one row: status ('released', or 'free' if there was nothing to end).
-- It also lowers to now a last tick, or a job's last skip, that is more than five minutes ahead.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_force_unlock(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}}
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT {{now_ms}};
  DECLARE v_changed, v_ended BOOLEAN;

  {{check_name}}
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    -- 'none', not 'released': the holder's own release must answer 'lost'.
    -- Assignments see those before them: dblock_forced_token reads the old grant_state.
    -- A classic grant from before an upgrade has its receipt only in expire_date, and the next grant must avoid it.
    {{begin}}
    REPEAT
      UPDATE config_log_quartz
         SET dblock_forced_token = IF(grant_state = 'current', token, dblock_forced_token),
             grant_state = IF(grant_state = 'current', 'none', grant_state),
             request_id = IF(kind = 'classic', IFNULL(request_id, expire_date), request_id),
             expires_at = NULL, changed_at = UTC_TIMESTAMP(6), expire_date = NOW(), {{written_by_dblock}},
             {{wake_nodes}}
       WHERE {{taken}};
      {{confirm_change taken}}
    UNTIL v_changed IS NOT NULL END REPEAT;
    SET v_ended = v_changed;

    -- No schedule named the lowered tick, so it gets no attempts. LEAST leaves NULL the columns of a lock that is no job.
    -- Assignments see those before them: tick_max_attempts reads the old last_tick_ms.
    REPEAT
      UPDATE config_log_quartz
         SET tick_max_attempts = IF({{tick_ahead}}, 0, tick_max_attempts),
             last_tick_ms = IF({{tick_ahead}}, v_now_ms, last_tick_ms),
             dblock_accounted_ms = LEAST(dblock_accounted_ms, v_now_ms),
             {{wake_nodes}}
       WHERE {{stuck}};
      {{confirm_change stuck}}
    UNTIL v_changed IS NOT NULL END REPEAT;
    {{commit}}
  END;

  SELECT IF(v_ended, 'released', 'free') AS status;
END;

{{define "taken"}}
{{this_lock}}
AND ({{grant_is_current}}
     OR {{held_at "UTC_TIMESTAMP(6)"}})
{{end}}

{{define "tick_ahead"}}{{far_ahead "last_tick_ms" "v_now_ms"}}{{end}}

{{define "stuck"}}
{{this_lock}}
AND ({{tick_ahead}} OR {{far_ahead "dblock_accounted_ms" "v_now_ms"}})
{{end}}

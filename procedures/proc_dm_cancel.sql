-- proc_dm_cancel asks the holder of a lease to stop its job. p_who is for the history (NULL: the account).
--
-- Returns one row: status ('cancelled', or 'idle' if no job is running).
-- The holder learns of it from proc_dm_renew, and keeps the lock until it has stopped.
-- The run's tick gets no further attempt.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_cancel(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_who         LONGTEXT {{utf8}}
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_who VARCHAR(255) {{utf8}} DEFAULT LEFT(IFNULL(NULLIF(p_who, ''), USER()), 255);
  DECLARE v_changed BOOLEAN;

  {{check_name}}
  IF CHAR_LENGTH(p_who) > 255 THEN
    {{bad_argument "bad who: give at most 255 characters, or NULL for the account"}}
  END IF;
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    {{begin}}
    REPEAT
      UPDATE config_log_quartz
         SET dblock_cancel_token = token, dblock_cancelled_by = v_who,
             run_detail = IF({{grant_is_run}}, CONCAT('cancelled by ', v_who), run_detail),
             -- No caller can allow more attempts than this.
             tick_attempts = IF({{grant_is_run}} AND {{run_is_last_tick}}, {{all_attempts}}, tick_attempts),
             {{wake_nodes}}
       WHERE {{running}};
      {{confirm_change running}}
    UNTIL v_changed IS NOT NULL END REPEAT;
    {{commit}}
  END;

  SELECT IF(v_changed, 'cancelled', 'idle') AS status;
END;

{{define "running"}}
{{this_lock}}
AND {{current_lease}} AND expires_at > UTC_TIMESTAMP(6)
{{end}}

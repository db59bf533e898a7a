-- proc_dm_release ends a lease. p_min_hold_ms keeps others out until that long after the grant.
--
-- Returns one row: status ('released', 'lost' or 'pending'), forced (1 if it is lost, and this grant or a later one was forced).
-- A repeat changes nothing, and answers 'released' until the next grant. A run that is ended this way is recorded as failed.
-- Inside a transaction it acts as proc_dm_guard, and is 'pending' until the caller commits.
CREATE PROCEDURE proc_dm_release(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_token       BIGINT,
  IN p_min_hold_ms BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_changed BOOLEAN;

  {{check_name}}
  {{check_token}}
  {{check_min_hold}}
  {{check_writable}}

  BEGIN
    {{declare_guard}}

    {{begin}}
    REPEAT
      {{ignore_snapshot}}
      UPDATE config_log_quartz
         SET {{release_lease}},
             run_outcome = IF({{grant_is_run}}, 'failed', run_outcome),
             run_ended_at = IF({{grant_is_run}}, changed_at, run_ended_at),
             {{wake_after_lease "tick_succeeded"}}
       WHERE {{this_lease}};
      {{confirm_change this_lease}}
    UNTIL v_changed IS NOT NULL END REPEAT;

    {{answer_release}}
  END;
END;

-- proc_dm_end_run ends a run's lease and records p_outcome, 'succeeded' or 'failed'.
--
-- Returns one row, as proc_dm_release does, and like it guards an open transaction:
-- the job's writes and the record of them then commit together or not at all.
-- p_detail is cut to 1,024 characters. p_min_hold_ms is how a retry is delayed.
CREATE PROCEDURE proc_dm_end_run(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_token       BIGINT,
  IN p_outcome     LONGTEXT {{utf8}},
  IN p_detail      LONGTEXT {{utf8}},
  IN p_min_hold_ms BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_changed BOOLEAN;
  DECLARE v_succeeded BOOLEAN DEFAULT p_outcome = 'succeeded';
  DECLARE v_detail VARCHAR(1024) {{utf8}} DEFAULT LEFT(p_detail, 1024);

  {{check_name}}
  {{check_token}}
  IF (p_outcome IN ('succeeded', 'failed')) IS NOT TRUE THEN
    {{bad_argument "bad outcome: give ''succeeded'' or ''failed''"}}
  END IF;
  {{check_min_hold}}
  {{check_writable}}

  BEGIN
    {{declare_guard}}

    -- A running run has a detail only if it was cancelled, and that stays unless it succeeds.
    -- The rerun of an earlier tick says nothing of the last one.
    {{begin}}
    REPEAT
      {{ignore_snapshot}}
      UPDATE config_log_quartz
         SET {{release_lease}},
             run_outcome = IF({{grant_is_run}}, IF(v_succeeded, 'succeeded', 'failed'), run_outcome),
             run_ended_at = IF({{grant_is_run}}, changed_at, run_ended_at),
             run_detail = CASE WHEN ({{grant_is_run}}) IS NOT TRUE THEN run_detail
                               WHEN v_succeeded OR run_detail IS NULL OR LOCATE(run_detail, v_detail) THEN v_detail
                               ELSE LEFT(CONCAT_WS(': ', run_detail, v_detail), 1024) END,
             last_success_at = IF({{grant_is_run}} AND v_succeeded, changed_at, last_success_at),
             tick_succeeded = IF({{grant_is_run}} AND {{run_is_last_tick}}, v_succeeded, tick_succeeded),
             {{wake_after_lease "tick_succeeded"}}
       WHERE {{this_lease}};
      {{confirm_change this_lease}}
    UNTIL v_changed IS NOT NULL END REPEAT;

    {{answer_release}}
  END;
END;

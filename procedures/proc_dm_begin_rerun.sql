-- proc_dm_begin_rerun takes a lease to run once more a tick that failed, was abandoned or was skipped.
--
-- Returns one row, as proc_dm_begin_run does. status is 'done' for a tick that proc_dm_judge_rerun refuses,
-- and tick_outcome is then its reason. Raises 31001 if the tick was begun under another spelling of the name.
-- The caller must check that a time inside a skip is one of its ticks. A tick after the last one becomes it.
-- With p_triggered it takes a waiting trigger instead, whose tick may be NULL, and is 'done' if there is none.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_begin_rerun(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_tick_ms     BIGINT,
  IN p_ttl_ms      BIGINT,
  IN p_owner       LONGTEXT {{utf8}},
  IN p_request_id  LONGBLOB,
  IN p_triggered   BOOLEAN
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_status, v_owner, v_outcome, v_tick_outcome VARCHAR(255) {{utf8}};
  DECLARE v_run_name, v_begun_as VARCHAR(256) {{utf8}};
  DECLARE v_entry VARBINARY(20) DEFAULT {{trigger_entry "p_tick_ms"}};
  DECLARE v_previous, v_token, v_attempt, v_revision BIGINT;
  DECLARE v_now, v_until DATETIME(6);
  DECLARE v_overtakes BOOLEAN;
  -- The latest run.
  {{declare_run}}

  {{check_name}}
  {{check_ttl}}
  {{check_requester}}
  IF p_tick_ms < 0 OR (p_tick_ms IS NULL AND p_triggered IS NOT TRUE) THEN
    {{bad_argument "bad tick_ms: give the scheduled time in epoch milliseconds"}}
  END IF;
  {{check_writable}}

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_status = 'done', v_tick_outcome = IF(p_triggered, NULL, 'unknown'), v_until = NULL;
    {{own_transactions}}

    -- The row is read before the history, and the UPDATE needs it unchanged: so no run came between the verdict and the grant.
    decide: LOOP
      {{begin}}
      SELECT CASE WHEN {{request_granted}} THEN 'acquired'
                  WHEN p_triggered AND NOT ({{trigger_waits "v_entry"}}) THEN 'done'
                  WHEN pause_reason IS NOT NULL THEN 'paused'
                  WHEN {{request_handed_back}} THEN 'held' END,
             token, dblock_revision, UTC_TIMESTAMP(6), run_outcome, dblock_run_name,
             {{tick_handed_back}} AND p_tick_ms > last_tick_ms AND dblock_skip_no > 0,
             {{holder}},
             {{held_until}},
             {{latest_run}}
        INTO v_status, v_previous, v_revision, v_now, v_outcome, v_run_name, v_overtakes, v_owner, v_until,
             {{run_variables}}
        FROM config_log_quartz AS l WHERE {{this_lock}};
      {{commit}}
      SET v_token = v_previous, v_attempt = v_run_attempt, v_status = IFNULL(v_status, IF(v_until > v_now, 'held', NULL));

      -- A trigger is for the job as its node spells it now.
      IF p_triggered IS NOT TRUE AND NOT v_status <=> 'acquired' THEN
        {{find_other_spelling "p_tick_ms"}}
        IF v_begun_as IS NOT NULL THEN
          {{raise_other_spelling}}
        END IF;
      END IF;
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;

      SET v_attempt = 1;
      IF p_tick_ms IS NOT NULL THEN
        CALL proc_dm_judge_rerun(p_target_type, p_target_id, p_tick_ms, v_tick_outcome, v_attempt);
      END IF;
      IF v_tick_outcome IS NOT NULL THEN
        SET v_status = 'done';
        LEAVE decide;
      END IF;

      -- A tick that was handed back waits only as the last one, so it is skipped before a later one takes its place.
      IF v_overtakes THEN
        {{begin}}
        {{copy_latest_skip row_as_read}}
        {{commit}}
        {{begin}}
        UPDATE config_log_quartz
           SET dblock_skip_no = dblock_skip_no + 1, dblock_skip_first_ms = last_tick_ms, dblock_skip_last_ms = last_tick_ms,
               dblock_skip_ticks = 1, dblock_skip_reason = 'late', dblock_skip_timetable = '', tick_max_attempts = 0, {{wake_nodes}}
         WHERE {{this_lock}} AND token = v_previous AND dblock_revision = v_revision;
        {{commit}}
        ITERATE decide;
      END IF;

      {{copy_latest_run}}

      {{prepare_grant}}
      -- An expired holder can end its run while this waits, leaving the token as it was: hence run_outcome.
      -- A tick that becomes the last one gets no further attempts.
      -- Assignments see those before them: the tick_ columns read the old last_tick_ms.
      {{begin}}
      UPDATE config_log_quartz
         SET {{grant_lease "v_token" "v_until" "p_request_id"}},
             {{record_run "v_token" "p_tick_ms" "v_attempt" (run_name "p_target_type" "p_target_id")}},
             tick_attempts = CASE WHEN {{becomes_last}} THEN v_attempt
                                  WHEN p_tick_ms = last_tick_ms THEN GREATEST(tick_attempts, v_attempt) ELSE tick_attempts END,
             tick_max_attempts = IF({{becomes_last}}, 0, tick_max_attempts),
             tick_succeeded = IF({{becomes_last}}, FALSE, tick_succeeded),
             last_tick_ms = IF({{becomes_last}}, p_tick_ms, last_tick_ms),
             dblock_triggers = IF(p_triggered, {{other_triggers}},
                                  dblock_triggers),
             dblock_triggered = IF(p_triggered, {{append_to "dblock_triggered" "v_token"}}, dblock_triggered),
             {{next_revision}}
       WHERE {{this_lock}}
         AND run_outcome <=> v_outcome AND dblock_revision = v_revision
         AND {{grantable "v_previous"}};
      IF ROW_COUNT() = 1 THEN SET v_status = 'acquired'; END IF;
      {{commit}}
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;
    END LOOP;
  END;

  SELECT {{run_answer "p_tick_ms"}};
END;

{{define "becomes_last"}}p_tick_ms > IFNULL(last_tick_ms, -1){{end}}

-- The list without this trigger. Each entry in it is followed by a comma.
{{define "other_triggers"}}NULLIF(MID(REPLACE(CONCAT(',', dblock_triggers), CONCAT(',', v_entry, ','), ','), 2), ''){{end}}

{{define "row_as_read"}}
config_log_quartz AS l
WHERE {{this_lock_in "l"}} AND dblock_revision = v_revision
{{end}}

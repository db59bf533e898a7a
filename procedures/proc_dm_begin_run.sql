-- proc_dm_begin_run takes a lease to run the tick p_tick_ms (NULL: a run outside the schedule).
--
-- Returns one row: the columns of proc_dm_acquire, then attempt and tick_ms (NULL unless acquired), and tick_outcome.
-- status is also 'done' (this tick succeeded, or a later one began) or 'exhausted' (no attempts left).
-- tick_outcome is NULL unless it is done, and then 'succeeded', 'unfinished' (it failed, was abandoned or was skipped),
-- 'unknown' or 'too-old': see proc_dm_judge_rerun.
-- Run the tick_ms that comes back: an earlier tick that is unfinished and has attempts left goes first.
-- Raises 31001 if the tick was begun under another spelling of the name.
-- Raises 31005 if the tick, or the last one granted, is more than five minutes ahead.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_begin_run(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_tick_ms     BIGINT,
  IN p_ttl_ms      BIGINT,
  IN p_owner       LONGTEXT {{utf8}},
  IN p_request_id  LONGBLOB,
  IN p_max_attempts BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_status, v_owner, v_outcome, v_tick_outcome VARCHAR(255) {{utf8}};
  DECLARE v_run_name, v_begun_as VARCHAR(256) {{utf8}};
  DECLARE v_previous, v_token, v_last, v_tick, v_attempt, v_used, v_allowed BIGINT;
  DECLARE v_repeated, v_void, v_paused, v_succeeded, v_retry BOOLEAN;
  DECLARE v_now, v_until DATETIME(6);
  -- The latest run.
  {{declare_run}}

  {{check_name}}
  {{check_ttl}}
  {{check_requester}}
  {{check_tick}}
  IF p_max_attempts NOT BETWEEN 1 AND {{all_attempts}} THEN
    {{bad_argument (print "bad max_attempts: give 1 to " all_attempts ", or NULL for 1")}}
  END IF;
  {{check_writable}}
  IF {{far_ahead "p_tick_ms" now_ms}} THEN
    {{raise "31005" "the tick is more than five minutes ahead of the database''s clock: set the clock that is wrong"}}
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_previous = NULL;
    {{own_transactions}}

    -- A caller that loses the UPDATE decides again: the tick may have succeeded meanwhile.
    decide: LOOP
      {{begin}}
      SELECT token, UTC_TIMESTAMP(6), {{request_granted}},
             {{request_handed_back}}, pause_reason IS NOT NULL,
             last_tick_ms, tick_succeeded, tick_attempts, IF(p_tick_ms = last_tick_ms, IFNULL(p_max_attempts, 1), tick_max_attempts),
             run_outcome, dblock_run_name, {{holder}},
             {{held_until}},
             {{latest_run}}
        INTO v_previous, v_now, v_repeated, v_void, v_paused, v_last, v_succeeded, v_used, v_allowed,
             v_outcome, v_run_name, v_owner, v_until,
             {{run_variables}}
        FROM config_log_quartz AS l WHERE {{this_lock}};
      {{commit}}

      IF v_previous IS NULL THEN
        {{insert_free_row}}
        {{commit}}
        ITERATE decide;
      ELSEIF v_repeated THEN
        SET v_status = 'acquired', v_token = v_previous,
            v_tick = IF(v_run_token = v_token, v_run_tick, NULL), v_attempt = IF(v_run_token = v_token, v_run_attempt, NULL);
        LEAVE decide;
      END IF;

      -- A NULL tick fails every comparison with the last one, and so skips the rules about ticks.
      -- A tick that another spelling began is another job's: asking for it is an error, and its retries are not this caller's.
      SET v_retry = p_tick_ms >= v_last AND NOT v_succeeded AND v_used < v_allowed;
      IF p_tick_ms <= v_last OR v_retry THEN
        {{find_other_spelling "LEAST(p_tick_ms, v_last)"}}
        IF v_begun_as IS NOT NULL AND p_tick_ms <= v_last THEN
          {{raise_other_spelling}}
        END IF;
        SET v_retry = v_retry AND v_begun_as IS NULL;
      END IF;

      IF p_tick_ms IS NOT NULL AND {{far_ahead "v_last" (epoch_ms "v_now")}} THEN
        {{raise "31005" "the last tick is more than five minutes ahead of the database''s clock: set that clock, or force-unlock"}}
      ELSEIF p_tick_ms = v_last AND v_succeeded THEN
        SET v_status = 'done', v_tick_outcome = 'succeeded';
      ELSEIF p_tick_ms < v_last THEN
        CALL proc_dm_judge_rerun(p_target_type, p_target_id, p_tick_ms, v_tick_outcome, v_attempt);
        SET v_status = 'done', v_tick_outcome = IFNULL(v_tick_outcome, 'unfinished');
      ELSEIF v_paused THEN
        SET v_status = 'paused';
      ELSEIF v_until > v_now OR v_void THEN
        SET v_status = 'held';
      ELSEIF v_retry THEN
        SET v_tick = v_last, v_attempt = v_used + 1;
      ELSEIF p_tick_ms = v_last THEN
        SET v_status = 'exhausted';
      ELSE
        SET v_tick = p_tick_ms, v_attempt = 1, v_allowed = IFNULL(p_max_attempts, 1);
      END IF;
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;

      {{copy_latest_run}}

      {{prepare_grant}}
      -- An expired holder can end its run while this waits, leaving the token as it was: hence run_outcome.
      -- A cancel leaves it too, and uses up tick_attempts.
      UPDATE config_log_quartz
         SET {{grant_lease "v_token" "v_until" "p_request_id"}},
             {{record_run "v_token" "v_tick" "v_attempt" (run_name "p_target_type" "p_target_id")}},
             last_tick_ms = IFNULL(v_tick, last_tick_ms),
             tick_attempts = IF(v_tick IS NULL, tick_attempts, v_attempt),
             tick_max_attempts = IF(v_tick IS NULL, tick_max_attempts, v_allowed),
             tick_succeeded = v_tick IS NULL AND tick_succeeded
       WHERE {{this_lock}}
         AND run_outcome <=> v_outcome AND last_tick_ms <=> v_last AND tick_attempts = v_used
         AND {{grantable "v_previous"}};
      IF ROW_COUNT() = 1 THEN SET v_status = 'acquired'; END IF;
      {{commit}}
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;
    END LOOP;
  END;

  SELECT {{run_answer "v_tick"}};
END;

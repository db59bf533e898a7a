-- proc_dm_begin_rerun takes a lease to run once more a tick that failed, was abandoned or was skipped.
--
-- Returns one row, as proc_dm_begin_run does. status is 'done' for a tick that proc_dm_judge_rerun refuses.
-- The caller must check that a time inside a skip is one of its ticks. A tick after the last one becomes it.
-- With p_triggered it takes a waiting trigger instead, whose tick may be NULL, and is 'done' if there is none.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_begin_rerun(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tick_ms     BIGINT,
  IN p_ttl_ms      BIGINT,
  IN p_owner       LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_request_id  LONGBLOB,
  IN p_triggered   BOOLEAN
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_status, v_owner, v_refusal VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_entry VARBINARY(20) DEFAULT IFNULL(p_tick_ms, 'now');
  DECLARE v_previous, v_token, v_attempt, v_revision BIGINT;
  DECLARE v_now, v_until DATETIME(6);
  -- The latest run.
  DECLARE v_type, v_id, v_run_owner, v_outcome VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_detail VARCHAR(1024) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_run_no, v_run_token, v_run_tick, v_run_attempt BIGINT;
  DECLARE v_started, v_ended DATETIME(6);

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF (p_ttl_ms BETWEEN 1 AND 31536000000) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad ttl_ms: give 1 to 31536000000 milliseconds (a year)';
  ELSEIF CHAR_LENGTH(p_owner) > 255 OR LENGTH(p_request_id) > 255 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad owner or request_id: give an owner of at most 255 characters and a request_id of at most 255 bytes';
  ELSEIF p_tick_ms < 0 OR (p_tick_ms IS NULL AND p_triggered IS NOT TRUE) THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad tick_ms: give the scheduled time in epoch milliseconds';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_status = 'done', v_until = NULL;
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_begin_rerun was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- The row is read before the history, and the UPDATE needs it unchanged: so no run came between the verdict and the grant.
    decide: LOOP
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
      -- dblock_void has a digest of each request id that was handed back.
      -- The second CASE is until when the lock is held, by the old recipe's rule if that wrote the row last.
      SELECT CASE WHEN request_id = p_request_id AND grant_state = 'current' THEN 'acquired'
                  WHEN p_triggered AND FIND_IN_SET(v_entry, IFNULL(dblock_triggers, '')) = 0 THEN 'done'
                  WHEN pause_reason IS NOT NULL THEN 'paused'
                  WHEN LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void) THEN 'held' END,
             token, dblock_revision, UTC_TIMESTAMP(6), target_type, target_id, run_no, run_token, run_tick_ms, run_attempt,
             run_owner, run_started_at, run_ended_at, run_outcome, run_detail,
             IF(kind = 'lease' OR updated_by = 'dblock', owner, updated_by),
             CASE WHEN kind = 'lease' OR updated_by = 'dblock' THEN expires_at
                  WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                  THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END
        INTO v_status, v_previous, v_revision, v_now, v_type, v_id, v_run_no, v_run_token, v_run_tick, v_run_attempt,
             v_run_owner, v_started, v_ended, v_outcome, v_detail, v_owner, v_until
        FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      SET v_token = v_previous, v_attempt = v_run_attempt, v_status = IFNULL(v_status, IF(v_until > v_now, 'held', NULL));
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;

      SET v_attempt = 1;
      IF p_tick_ms IS NOT NULL THEN
        CALL proc_dm_judge_rerun(p_target_type, p_target_id, p_tick_ms, v_refusal, v_attempt);
      END IF;
      IF v_refusal IS NOT NULL THEN
        SET v_status = 'done';
        LEAVE decide;
      END IF;

      -- The grant overwrites the latest run, so that is copied first, as in proc_dm_begin_run, which has the reasons.
      IF v_outcome IS NOT NULL THEN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        INSERT INTO dblock_runs (target_type, target_id, slot, run_no, token, tick_ms, attempt,
                                 owner, started_at, ended_at, outcome, detail)
        VALUES (v_type, v_id, v_run_no % 1000, v_run_no, v_run_token, v_run_tick, v_run_attempt,
                v_run_owner, v_started, v_ended, REPLACE(v_outcome, 'running', 'abandoned'), v_detail)
        ON DUPLICATE KEY UPDATE
          evicted_tick_ms = IF(v_run_token > token AND v_run_no <> run_no AND tick_ms > IFNULL(evicted_tick_ms, -1), tick_ms, evicted_tick_ms),
          run_no     = IF(v_run_token > token, v_run_no, run_no),
          tick_ms    = IF(v_run_token > token, v_run_tick, tick_ms),
          attempt    = IF(v_run_token > token, v_run_attempt, attempt),
          owner      = IF(v_run_token > token, v_run_owner, owner),
          started_at = IF(v_run_token > token, v_started, started_at),
          ended_at   = IF(v_run_token > token OR (v_run_token = token AND outcome = 'abandoned'), v_ended, ended_at),
          detail     = IF(v_run_token > token OR (v_run_token = token AND outcome = 'abandoned'), v_detail, detail),
          outcome    = IF(v_run_token > token OR (v_run_token = token AND outcome = 'abandoned'),
                          REPLACE(v_outcome, 'running', 'abandoned'), outcome),
          token      = GREATEST(v_run_token, token);
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      END IF;

      SET v_token = GREATEST(v_previous + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
          v_until = v_now + INTERVAL p_ttl_ms * 1000 MICROSECOND,
          v_owner = IFNULL(p_owner, LEFT(USER(), 255));
      -- An expired holder can end its run while this waits, leaving the token as it was: hence run_outcome.
      -- A tick that becomes the last one gets no further attempts.
      -- The REPLACE takes this trigger out of the list, in which each is followed by a comma.
      -- dblock_triggered keeps the last 64 tokens, each of 16 digits and a comma, for proc_dm_triggered.
      -- The last CASE is the read's again, since the old recipe takes a lock without changing the token.
      -- Assignments see those before them: the tick_ columns read the old last_tick_ms.
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      UPDATE config_log_quartz
         SET token = v_token, kind = 'lease', grant_state = 'current',
             owner = v_owner, request_id = NULLIF(p_request_id, ''),
             granted_at = v_now, expires_at = v_until, changed_at = v_now,
             lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
             expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_until) + 1, 2147483647)),
             run_no = run_no + 1, run_token = v_token, run_tick_ms = p_tick_ms, run_attempt = v_attempt, run_owner = v_owner,
             run_started_at = v_now, run_ended_at = NULL, run_outcome = 'running', run_detail = NULL,
             tick_attempts = CASE WHEN p_tick_ms > IFNULL(last_tick_ms, -1) THEN v_attempt
                                  WHEN p_tick_ms = last_tick_ms THEN GREATEST(tick_attempts, v_attempt) ELSE tick_attempts END,
             tick_max_attempts = IF(p_tick_ms > IFNULL(last_tick_ms, -1), 0, tick_max_attempts),
             tick_succeeded = IF(p_tick_ms > IFNULL(last_tick_ms, -1), FALSE, tick_succeeded),
             last_tick_ms = IF(p_tick_ms > IFNULL(last_tick_ms, -1), p_tick_ms, last_tick_ms),
             dblock_triggers = IF(p_triggered, NULLIF(MID(REPLACE(CONCAT(',', dblock_triggers), CONCAT(',', v_entry, ','), ','), 2), ''), dblock_triggers),
             dblock_triggered = IF(p_triggered, RIGHT(CONCAT(IFNULL(dblock_triggered, ''), v_token, ','), 64 * 17), dblock_triggered),
             dblock_revision = v_revision + 1
       WHERE target_type = p_target_type AND target_id = p_target_id
         AND token = v_previous AND run_outcome <=> v_outcome AND dblock_revision = v_revision AND pause_reason IS NULL
         AND (LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void) > 0) IS NOT TRUE
         AND (CASE WHEN kind = 'lease' OR updated_by = 'dblock' THEN expires_at
                   WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                   THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > v_now) IS NOT TRUE;
      IF ROW_COUNT() = 1 THEN SET v_status = 'acquired'; END IF;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;
    END LOOP;
  END;

  -- The clock is read again, since it stood still while the UPDATE waited for the row.
  SELECT v_status AS status,
         IF(v_status = 'acquired', v_token, NULL) AS token,
         IF(v_status = 'acquired' OR v_until > v_now, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_until) DIV 1000, NULL) AS expires_ms,
         IF(v_status = 'acquired' OR v_until > v_now, v_owner, NULL) AS owner,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms,
         IF(v_status = 'acquired', v_attempt, NULL) AS attempt,
         IF(v_status = 'acquired', p_tick_ms, NULL) AS tick_ms;
END;

-- proc_dm_begin_run takes a lease to run the tick p_tick_ms (NULL: a run outside the schedule).
--
-- Returns one row: the columns of proc_dm_acquire, then attempt and tick_ms (NULL unless acquired).
-- status is also 'done' (this tick succeeded, or a later one began) or 'exhausted' (no attempts left).
-- Run the tick_ms that comes back: an earlier tick that is unfinished and has attempts left goes first.
-- Raises 31005 if the tick, or the last one granted, is more than five minutes ahead.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_begin_run(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tick_ms     BIGINT,
  IN p_ttl_ms      BIGINT,
  IN p_owner       LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_request_id  LONGBLOB,
  IN p_max_attempts BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_status, v_owner VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_previous, v_token, v_last, v_tick, v_attempt, v_used, v_allowed BIGINT;
  DECLARE v_repeated, v_void, v_paused, v_succeeded BOOLEAN;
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
  ELSEIF p_tick_ms < 0 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad tick_ms: give the scheduled time in epoch milliseconds, or NULL';
  ELSEIF p_max_attempts NOT BETWEEN 1 AND 2147483647 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad max_attempts: give 1 to 2147483647, or NULL for 1';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  ELSEIF p_tick_ms > TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 + 300000 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31005,
      MESSAGE_TEXT = 'dblock: the tick is more than five minutes ahead of the database''s clock: set the clock that is wrong';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_previous = NULL;
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_begin_run was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- A caller that loses the UPDATE decides again: the tick may have succeeded meanwhile.
    decide: LOOP
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

      -- The CASE is until when the lock is held. If the old recipe wrote the row last, its rule
      -- applies: until expire_date, unless an unlock has set that before updated_date.
      SELECT token, UTC_TIMESTAMP(6), request_id = p_request_id AND grant_state = 'current',
             LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void) > 0, pause_reason IS NOT NULL,
             last_tick_ms, tick_succeeded, tick_attempts,
             IF(p_tick_ms = last_tick_ms, IFNULL(p_max_attempts, 1), tick_max_attempts),
             target_type, target_id, run_no, run_token, run_tick_ms, run_attempt,
             run_owner, run_started_at, run_ended_at, run_outcome, run_detail,
             IF(kind = 'lease' OR updated_by = 'dblock', owner, updated_by),
             CASE WHEN kind = 'lease' OR updated_by = 'dblock' THEN expires_at
                  WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                  THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END
        INTO v_previous, v_now, v_repeated, v_void, v_paused, v_last, v_succeeded, v_used, v_allowed,
             v_type, v_id, v_run_no, v_run_token, v_run_tick, v_run_attempt,
             v_run_owner, v_started, v_ended, v_outcome, v_detail, v_owner, v_until
        FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

      IF v_previous IS NULL THEN
        -- The new row is free: the UPDATE alone picks the winner, of a first use too.
        BEGIN
          DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
          INSERT INTO config_log_quartz (id_key, target_type, target_id, token, changed_at,
                                         expire_date, created_by, created_date, updated_by, updated_date)
          VALUES (v_id_key, p_target_type, p_target_id, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1,
                  UTC_TIMESTAMP(6), NOW(), 'dblock', NOW(), 'dblock', NOW())
          ON DUPLICATE KEY UPDATE token = token;
        END;
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        ITERATE decide;
      END IF;

      -- A NULL tick fails every comparison with the last one, and so skips the rules about ticks.
      IF v_repeated THEN
        SET v_status = 'acquired', v_token = v_previous,
            v_tick = IF(v_run_token = v_token, v_run_tick, NULL), v_attempt = IF(v_run_token = v_token, v_run_attempt, NULL);
      ELSEIF p_tick_ms IS NOT NULL AND v_last > TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now) DIV 1000 + 300000 THEN
        SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31005,
          MESSAGE_TEXT = 'dblock: the last tick is more than five minutes ahead of the database''s clock: set that clock, or force-unlock';
      ELSEIF p_tick_ms < v_last OR (p_tick_ms = v_last AND v_succeeded) THEN
        SET v_status = 'done';
      ELSEIF v_paused THEN
        SET v_status = 'paused';
      ELSEIF v_until > v_now OR v_void THEN
        SET v_status = 'held';
      ELSEIF p_tick_ms >= v_last AND NOT v_succeeded AND v_used < v_allowed THEN
        SET v_tick = v_last, v_attempt = v_used + 1;
      ELSEIF p_tick_ms = v_last THEN
        SET v_status = 'exhausted';
      ELSE
        SET v_tick = p_tick_ms, v_attempt = 1, v_allowed = IFNULL(p_max_attempts, 1);
      END IF;
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;

      -- The grant overwrites the latest run, so that is copied first, into a ring of 1,000 slots.
      -- A slow caller's copy must not replace a later run, or an outcome that is final.
      -- The slot remembers the latest tick that it has lost. One with the same run_no was handed back, and is no loss.
      -- Assignments see those before them: the old tick_ms and run_no are read first, and token is written last.
      IF v_outcome IS NOT NULL THEN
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
      -- A cancel leaves it too, and uses up tick_attempts. dblock_void has the request ids that were handed back.
      -- The CASE again, since the old recipe takes a lock without changing the token.
      UPDATE config_log_quartz
         SET token = v_token, kind = 'lease', grant_state = 'current',
             owner = v_owner, request_id = NULLIF(p_request_id, ''),
             granted_at = v_now, expires_at = v_until, changed_at = v_now,
             lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
             expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_until) + 1, 2147483647)),
             run_no = run_no + 1, run_token = v_token, run_tick_ms = v_tick, run_attempt = v_attempt, run_owner = v_owner,
             run_started_at = v_now, run_ended_at = NULL, run_outcome = 'running', run_detail = NULL,
             last_tick_ms = IFNULL(v_tick, last_tick_ms),
             tick_attempts = IF(v_tick IS NULL, tick_attempts, v_attempt),
             tick_max_attempts = IF(v_tick IS NULL, tick_max_attempts, v_allowed),
             tick_succeeded = v_tick IS NULL AND tick_succeeded
       WHERE target_type = p_target_type AND target_id = p_target_id
         AND token = v_previous AND run_outcome <=> v_outcome AND last_tick_ms <=> v_last AND pause_reason IS NULL
         AND tick_attempts = v_used AND (LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void) > 0) IS NOT TRUE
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
         IF(v_status = 'acquired', v_tick, NULL) AS tick_ms;
END;

-- proc_dm_hand_back withdraws a request whose job never started, and undoes its grant if it has one.
--
-- Returns one row: status ('returned', or 'none' if the request has no current grant).
-- The run leaves the history and costs no attempt. The last tick stays, and can be begun again.
-- The request id is not granted afterwards, even to a call that is already waiting.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_hand_back(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_request_id  LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
  DECLARE v_digest VARBINARY(17) DEFAULT CONCAT(LEFT(SHA2(p_request_id, 256), 16), ',');
  DECLARE v_token, v_run_no BIGINT;
  DECLARE v_is_run, v_returned BOOLEAN DEFAULT FALSE;
  -- The run before the one that is undone.
  DECLARE v_run_token, v_run_tick, v_run_attempt BIGINT;
  DECLARE v_run_owner, v_outcome VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_detail VARCHAR(1024) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_started, v_ended DATETIME(6);

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF (LENGTH(p_request_id) BETWEEN 1 AND 255) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad request_id: give the one that the lock was asked for with, of 1 to 255 bytes';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_hand_back was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- This waits for a grant that is under way, and stops any that comes later.
    -- dblock_void keeps the last 64 digests, each of 16 characters and a comma.
    INSERT INTO config_log_quartz (id_key, target_type, target_id, token, changed_at, dblock_void,
                                   expire_date, created_by, created_date, updated_by, updated_date)
    VALUES (v_id_key, p_target_type, p_target_id, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1,
            UTC_TIMESTAMP(6), v_digest, NOW(), 'dblock', NOW(), 'dblock', NOW())
    ON DUPLICATE KEY UPDATE
      dblock_void = IF(LOCATE(v_digest, dblock_void), dblock_void, RIGHT(CONCAT(IFNULL(dblock_void, ''), v_digest), 64 * 17));
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- The grant copied the run before it into the ring, from where that is put back. A lock's row has no word for
    -- abandoned: it shows such a run as running, under a token that is over.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT l.token, l.run_token <=> l.token, l.run_no - 1, r.token, r.tick_ms, r.attempt, r.owner, r.started_at, r.ended_at,
           REPLACE(r.outcome, 'abandoned', 'running'), r.detail
      INTO v_token, v_is_run, v_run_no, v_run_token, v_run_tick, v_run_attempt, v_run_owner, v_started, v_ended, v_outcome, v_detail
      FROM config_log_quartz AS l
      LEFT JOIN dblock_runs AS r ON r.target_type = l.target_type AND r.target_id = l.target_id
                                AND r.slot = (l.run_no - 1) % 1000 AND r.run_no = l.run_no - 1
     WHERE l.target_type = p_target_type AND l.target_id = p_target_id
       AND l.request_id = p_request_id AND l.kind = 'lease' AND l.grant_state = 'current';
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    IF v_token IS NOT NULL THEN
      -- The token changes, so that a rival that has read the undone run decides again.
      -- The last tick gets its attempt back, unless an earlier run's cancel has used them all up.
      -- A trigger that the grant took goes back to the front of the list. A dblock_wake_ms of 0 makes nodes look.
      -- Assignments see those before them: the attempt and the trigger are given back before the run_ columns change.
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      UPDATE config_log_quartz
         SET token = v_token + 1, grant_state = 'none', granted_at = NULL, expires_at = DATE '1970-01-01',
             changed_at = UTC_TIMESTAMP(6), expire_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
             tick_attempts = IF(v_is_run AND run_tick_ms = last_tick_ms AND (tick_attempts = run_attempt OR dblock_cancel_token = v_token),
                                run_attempt - 1, tick_attempts),
             dblock_triggers = IF(FIND_IN_SET(v_token, dblock_triggered) AND FIND_IN_SET(IFNULL(run_tick_ms, 'now'), IFNULL(dblock_triggers, '')) = 0,
                                  CONCAT(IFNULL(run_tick_ms, 'now'), ',', IFNULL(dblock_triggers, '')), dblock_triggers),
             dblock_wake_ms = LEAST(dblock_wake_ms, 0), dblock_revision = dblock_revision + 1,
             run_no = IF(v_is_run, v_run_no, run_no), run_token = IF(v_is_run, v_run_token, run_token),
             run_tick_ms = IF(v_is_run, v_run_tick, run_tick_ms), run_attempt = IF(v_is_run, v_run_attempt, run_attempt),
             run_owner = IF(v_is_run, v_run_owner, run_owner), run_started_at = IF(v_is_run, v_started, run_started_at),
             run_ended_at = IF(v_is_run, v_ended, run_ended_at), run_outcome = IF(v_is_run, v_outcome, run_outcome),
             run_detail = IF(v_is_run, v_detail, run_detail)
       WHERE target_type = p_target_type AND target_id = p_target_id AND token = v_token AND grant_state = 'current';
      SET v_returned = ROW_COUNT();
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;
  END;

  SELECT IF(v_returned, 'returned', 'none') AS status;
END;

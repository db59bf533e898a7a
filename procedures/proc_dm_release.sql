-- proc_dm_release ends a lease. p_min_hold_ms keeps others out until that long after the grant.
--
-- Returns one row: status ('released', 'lost' or 'pending'), forced (1 if it is lost, and this grant or a later one was forced).
-- A repeat changes nothing, and answers 'released' until the next grant. A run that is ended this way is recorded as failed.
-- Inside a transaction it acts as proc_dm_guard, and is 'pending' until the caller commits.
CREATE PROCEDURE proc_dm_release(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_token       BIGINT,
  IN p_min_hold_ms BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_joined, v_lost BOOLEAN DEFAULT FALSE;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF p_token IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: token is NULL: give the token that came with status ''acquired''';
  ELSEIF p_min_hold_ms NOT BETWEEN 0 AND 31536000000 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad min_hold_ms: give NULL, or 0 to 31536000000 milliseconds (a year)';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR 1568 SET v_joined = TRUE;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION
    BEGIN
      DECLARE v_xa BOOLEAN DEFAULT FALSE;
      DECLARE CONTINUE HANDLER FOR 1399 SET v_xa = TRUE; -- only its caller can roll an XA transaction back
      ROLLBACK AND NO CHAIN NO RELEASE;
      IF v_xa AND v_lost THEN
        RESIGNAL SET MESSAGE_TEXT = 'dblock: the lease is lost: send XA END and XA ROLLBACK, since this XA transaction is still open';
      END IF;
      RESIGNAL;
    END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- run_token differs from token when the lease came from proc_dm_acquire, and is no run.
    -- Assignments see those before them: expire_date and run_ended_at read the new expires_at and changed_at.
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    UPDATE config_log_quartz
       SET grant_state = 'released',
           expires_at = IF(p_min_hold_ms > 0, granted_at + INTERVAL p_min_hold_ms * 1000 MICROSECOND, DATE '1970-01-01'),
           changed_at = UTC_TIMESTAMP(6),
           expire_date = IF(expires_at > changed_at,
                            FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', expires_at) + 1, 2147483647)), NOW()),
           updated_by = 'dblock', updated_date = NOW(),
           run_outcome = IF(run_token = token, 'failed', run_outcome),
           run_ended_at = IF(run_token = token, changed_at, run_ended_at)
     WHERE target_type = p_target_type AND target_id = p_target_id
       AND token = p_token AND kind = 'lease' AND grant_state = 'current';

    IF ROW_COUNT() = 1 THEN
      IF NOT (v_joined OR @@autocommit) THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      SELECT IF(v_joined, 'pending', 'released') AS status, FALSE AS forced;
    ELSEIF v_joined THEN
      SET v_lost = TRUE;
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31004,
        MESSAGE_TEXT = 'dblock: the lease is lost, so the transaction was rolled back: stop, or acquire the lock again';
    ELSE
      BEGIN
        DECLARE v_repeated, v_forced BOOLEAN;
        -- MAX makes a row where there is none. A lock that is gone counts as forced, since nothing shows that it was not.
        SELECT MAX(token = p_token AND kind = 'lease' AND grant_state = 'released') IS TRUE,
               MAX(IFNULL(dblock_forced_token >= p_token, FALSE)) IS NOT FALSE
          INTO v_repeated, v_forced FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        SELECT IF(v_repeated, 'released', 'lost') AS status, v_forced AND NOT v_repeated AS forced;
      END;
    END IF;
  END;
END;

-- proc_dm_renew makes a lease last until p_ttl_ms milliseconds from now.
--
-- Returns one row: status ('renewed' or 'lost'), expires_ms (NULL if lost), now_ms,
-- cancelled_by (NULL, or who wants the job to stop: see proc_dm_cancel).
-- Only the token decides, so a lease that has expired is renewed if nobody has taken it.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_renew(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_token       BIGINT,
  IN p_ttl_ms      BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now DATETIME(6) DEFAULT UTC_TIMESTAMP(6);
  DECLARE v_until DATETIME(6);
  DECLARE v_cancelled_by VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF p_token IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: token is NULL: give the token that came with status ''acquired''';
  ELSEIF (p_ttl_ms BETWEEN 1 AND 31536000000) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad ttl_ms: give 1 to 31536000000 milliseconds (a year)';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_renew was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    SET v_until = v_now + INTERVAL p_ttl_ms * 1000 MICROSECOND;
    -- A renewal that a later one has overtaken must not take back what that one promised.
    -- The counter makes the row change, and so count, even when the expiry does not.
    -- Assignments see those before them: expires_at reads the old changed_at, and expire_date the new expires_at.
    UPDATE config_log_quartz
       SET expires_at = IF(changed_at > v_now, GREATEST(expires_at, v_until), v_until),
           changed_at = GREATEST(changed_at, v_now), touches = touches + 1,
           expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', expires_at) + 1, 2147483647)),
           updated_by = 'dblock', updated_date = NOW()
     WHERE target_type = p_target_type AND target_id = p_target_id
       AND token = p_token AND kind = 'lease' AND grant_state = 'current';
    IF ROW_COUNT() = 0 THEN SET v_until = NULL; END IF;
    SELECT MAX(dblock_cancelled_by) INTO v_cancelled_by FROM config_log_quartz
     WHERE target_type = p_target_type AND target_id = p_target_id AND dblock_cancel_token = p_token;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT IF(v_until IS NULL, 'lost', 'renewed') AS status,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_until) DIV 1000 AS expires_ms,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms,
         v_cancelled_by AS cancelled_by;
END;

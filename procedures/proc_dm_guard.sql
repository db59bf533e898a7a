-- proc_dm_guard ties the caller's transaction to a lease. Call it last before COMMIT.
--
-- Returns nothing. The commit then comes before any successor's grant, or fails.
-- Raises 31004 if the grant is not current, and 31003 outside a transaction.
-- On any error it rolls the transaction back, so a caller that commits regardless commits nothing.
-- It cannot roll back an XA transaction: there the caller must send XA END and XA ROLLBACK.
CREATE PROCEDURE proc_dm_guard(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_token       BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_joined, v_lost, v_xa BOOLEAN DEFAULT FALSE;
  DECLARE CONTINUE HANDLER FOR 1568 SET v_joined = TRUE;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION
  BEGIN
    DECLARE CONTINUE HANDLER FOR 1399 SET v_xa = TRUE; -- only its caller can roll an XA transaction back
    ROLLBACK AND NO CHAIN NO RELEASE;
    IF v_xa AND v_lost THEN
      RESIGNAL SET MESSAGE_TEXT = 'dblock: the lease is lost: send XA END and XA ROLLBACK, since this XA transaction is still open';
    END IF;
    RESIGNAL;
  END;
  SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF p_token IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: token is NULL: give the token that came with status ''acquired''';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  ELSEIF NOT v_joined THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31003,
      MESSAGE_TEXT = 'dblock: proc_dm_guard was called outside a transaction: call it after your writes, just before COMMIT';
  END IF;

  -- A read would pass on a stale snapshot, and Galera certifies only rows that change.
  /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
  UPDATE config_log_quartz SET touches = touches + 1
   WHERE target_type = p_target_type AND target_id = p_target_id
     AND token = p_token AND kind = 'lease' AND grant_state = 'current';

  IF ROW_COUNT() = 0 THEN
    SET v_lost = TRUE;
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31004,
      MESSAGE_TEXT = 'dblock: the lease is lost, so the transaction was rolled back: stop, or acquire the lock again';
  END IF;
END;

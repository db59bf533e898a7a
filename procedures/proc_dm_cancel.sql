-- proc_dm_cancel asks the holder of a lease to stop its job. p_who is for the history (NULL: the account).
--
-- Returns one row: status ('cancelled', or 'idle' if no job is running).
-- The holder learns of it from proc_dm_renew, and keeps the lock until it has stopped.
-- The run's tick gets no further attempt.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_cancel(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_who         LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_who VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT LEFT(IFNULL(NULLIF(p_who, ''), USER()), 255);
  DECLARE v_cancelled BOOLEAN;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF CHAR_LENGTH(p_who) > 255 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad who: give at most 255 characters, or NULL for the account';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_cancel was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- No caller can allow more attempts than the largest INT. run_token differs from token for a lease that is no run.
    -- A dblock_wake_ms of 0 makes nodes look. LEAST leaves it NULL for a lock that is no job.
    UPDATE config_log_quartz
       SET dblock_cancel_token = token, dblock_cancelled_by = v_who,
           run_detail = IF(run_token = token, CONCAT('cancelled by ', v_who), run_detail),
           tick_attempts = IF(run_token = token AND run_tick_ms = last_tick_ms, 2147483647, tick_attempts),
           dblock_wake_ms = LEAST(dblock_wake_ms, 0), dblock_revision = dblock_revision + 1
     WHERE target_type = p_target_type AND target_id = p_target_id
       AND kind = 'lease' AND grant_state = 'current' AND expires_at > UTC_TIMESTAMP(6);
    SET v_cancelled = ROW_COUNT();
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT IF(v_cancelled, 'cancelled', 'idle') AS status;
END;

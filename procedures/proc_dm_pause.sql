-- proc_dm_pause refuses new grants of every kind until proc_dm_resume. The holder is left alone.
--
-- Returns one row: status ('paused'). The lock need not have been used yet.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_pause(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_reason      LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF CHAR_LENGTH(p_reason) > 1024 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad reason: give at most 1024 characters';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_pause was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- An existing row keeps its updated_by, which says whose rule a classic lock is held under.
    -- Assignments see those before them: a second pause keeps the start of the first.
    INSERT INTO config_log_quartz (id_key, target_type, target_id, token, changed_at, pause_reason, dblock_paused_ms,
                                   expire_date, created_by, created_date, updated_by, updated_date)
    VALUES (v_id_key, p_target_type, p_target_id, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1,
            UTC_TIMESTAMP(6), IFNULL(p_reason, ''), v_now_ms, NOW(), 'dblock', NOW(), 'dblock', NOW())
    ON DUPLICATE KEY UPDATE dblock_paused_ms = IF(pause_reason IS NULL, v_now_ms, dblock_paused_ms),
                            pause_reason = IFNULL(p_reason, ''), dblock_revision = dblock_revision + 1;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT 'paused' AS status;
END;

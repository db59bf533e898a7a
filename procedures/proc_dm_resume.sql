-- proc_dm_resume ends a pause.
--
-- Returns one row: status ('resumed'), whether or not the lock was paused.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_resume(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_resume was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- The pause is remembered, as two numbers of 16 characters, so that its ticks are skipped even if no node saw it.
    -- Assignments see those before them: dblock_pauses reads the old dblock_paused_ms.
    UPDATE config_log_quartz
       SET dblock_pauses = RIGHT(CONCAT(IFNULL(dblock_pauses, ''), LPAD(IFNULL(dblock_paused_ms, 0), 16, ' '),
                                        LPAD(TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000, 16, ' ')), 50 * 32),
           dblock_paused_ms = NULL, pause_reason = NULL, dblock_revision = dblock_revision + 1
     WHERE target_type = p_target_type AND target_id = p_target_id AND pause_reason IS NOT NULL;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT 'resumed' AS status;
END;

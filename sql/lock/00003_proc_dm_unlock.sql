-- Code generated from procedures/ by "make generate". DO NOT EDIT.
-- One pipeline owns this file in a database. If it fails with "already exists", another does: only call the procedure.

-- +goose Up
-- A procedure keeps the mode and the character set of the session that created it.
SET @dblock_sql_mode = @@sql_mode, @dblock_client = @@character_set_client, @dblock_collation = @@collation_connection;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_unicode_520_ci;

-- +goose StatementBegin
-- proc_dm_unlock frees a classic lock, given the expiry that proc_dm_lock returned.
--
-- p_released is 1 or 0. A receipt that is NULL, has run out or is another grant's frees nothing.
-- Call it once, in the session zone of the proc_dm_lock call: two grants in one second share a receipt.
-- It joins the caller's transaction and never commits it.
CREATE PROCEDURE proc_dm_unlock(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_expire_date DATETIME,
  OUT p_released   INT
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
  ELSEIF p_expire_date IS NULL THEN
    SET p_released = 0;
  ELSE
    -- The expiry goes to local time, never the receipt to UTC, which in autumn has two answers.
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    UPDATE config_log_quartz
       SET grant_state = 'released', expires_at = DATE '1970-01-01', changed_at = UTC_TIMESTAMP(6),
           expire_date = NOW(), updated_by = 'dblock', updated_date = NOW()
     WHERE target_type = p_target_type AND target_id = p_target_id AND kind = 'classic'
       AND IF(updated_by = 'dblock',
              expires_at > UTC_TIMESTAMP(6)
                AND p_expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', expires_at), 2147483647))
                                    + INTERVAL GREATEST(TIMESTAMPDIFF(SECOND, '2038-01-19 03:14:07', expires_at), 0) SECOND,
              UNIX_TIMESTAMP(expire_date) > GREATEST(IFNULL(UNIX_TIMESTAMP(updated_date), 0), UNIX_TIMESTAMP())
                AND p_expire_date = FROM_UNIXTIME(UNIX_TIMESTAMP(expire_date)));
    SET p_released = ROW_COUNT();
  END IF;
END;
-- +goose StatementEnd

SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
SET @dblock_sql_mode = NULL, @dblock_client = NULL, @dblock_collation = NULL;

-- +goose Down
DROP PROCEDURE IF EXISTS proc_dm_unlock;

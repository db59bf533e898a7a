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
-- Call it in the session zone of the proc_dm_lock call. It never frees the next holder, but a later one can have the same receipt.
-- It joins the caller's transaction and never commits it.
CREATE PROCEDURE proc_dm_unlock(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_expire_date DATETIME,
  OUT p_released   INT
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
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
    -- The receipt must be the one in request_id, where the grant kept it, and also the expiry in this session's zone:
    -- callers in different zones can get one receipt for two instants, or two for one.
    -- The IF's second half is for a lock that the old procedure granted, which has only expire_date.
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    UPDATE config_log_quartz
       SET grant_state = 'released', request_id = p_expire_date, expires_at = DATE '1970-01-01', changed_at = UTC_TIMESTAMP(6),
           expire_date = NOW(), updated_by = 'dblock', updated_date = NOW()
     WHERE target_type = p_target_type AND target_id = p_target_id AND kind = 'classic'
       AND IF(updated_by = 'dblock',
              expires_at > UTC_TIMESTAMP(6) AND (request_id IS NULL OR request_id = CAST(p_expire_date AS BINARY))
                AND p_expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', expires_at), 2147483647))
                                    + INTERVAL GREATEST(TIMESTAMPDIFF(SECOND, TIMESTAMP '2038-01-19 03:14:07', expires_at), 0) SECOND,
              UNIX_TIMESTAMP(expire_date) > GREATEST(IFNULL(UNIX_TIMESTAMP(updated_date), 0), UNIX_TIMESTAMP())
                AND p_expire_date = FROM_UNIXTIME(UNIX_TIMESTAMP(expire_date)));
    SET p_released = ROW_COUNT();

    -- For a KILL QUERY, MariaDB 11.8 can skip an UPDATE and report no error. The row then still matches.
    IF p_released = 0 THEN
      /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
      SELECT COUNT(*) INTO p_released FROM config_log_quartz
       WHERE target_type = p_target_type AND target_id = p_target_id AND kind = 'classic'
         AND IF(updated_by = 'dblock',
                expires_at > UTC_TIMESTAMP(6) AND (request_id IS NULL OR request_id = CAST(p_expire_date AS BINARY))
                  AND p_expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', expires_at), 2147483647))
                                      + INTERVAL GREATEST(TIMESTAMPDIFF(SECOND, TIMESTAMP '2038-01-19 03:14:07', expires_at), 0) SECOND,
                UNIX_TIMESTAMP(expire_date) > GREATEST(IFNULL(UNIX_TIMESTAMP(updated_date), 0), UNIX_TIMESTAMP())
                  AND p_expire_date = FROM_UNIXTIME(UNIX_TIMESTAMP(expire_date)))
         FOR UPDATE;
      IF p_released THEN
        SIGNAL SQLSTATE '70100' SET MYSQL_ERRNO = 1317, MESSAGE_TEXT = 'dblock: the unlock was interrupted: call it again';
      END IF;
    END IF;
  END IF;
END;
-- +goose StatementEnd

SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
SET @dblock_sql_mode = NULL, @dblock_client = NULL, @dblock_collation = NULL;

-- +goose Down
DROP PROCEDURE IF EXISTS proc_dm_unlock;
-- goose deletes this version's row without a key.
SET sql_safe_updates = FALSE;

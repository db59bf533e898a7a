-- Code generated from procedures/ by "make generate". DO NOT EDIT.
-- One pipeline owns this file in a database. If it fails with "already exists", another does: only call the procedure.

-- +goose Up
-- A procedure keeps the mode and the character set of the session that created it.
SET @dblock_sql_mode = @@sql_mode, @dblock_client = @@character_set_client, @dblock_collation = @@collation_connection;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_unicode_520_ci;

-- +goose StatementBegin
-- proc_dm_lock takes a classic lock for p_lock_mins minutes (30 for NULL or a value <= 0).
--
-- p_expire_date is the expiry, in whole seconds and the session's zone, or NULL if refused.
-- It is also the receipt for proc_dm_unlock. There is no result set.
-- It joins the caller's transaction and never commits it.
CREATE PROCEDURE proc_dm_lock(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_lock_mins   DECIMAL(65, 0),
  OUT p_expire_date DATETIME
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now, v_until DATETIME(6);
  DECLARE v_caller VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT LEFT(USER(), 255);
  DECLARE v_free BOOLEAN;
  DECLARE v_tries INT DEFAULT 0;
  DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_free = NULL;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF p_lock_mins > 525600 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad lock_mins: give at most 525600 minutes (a year)';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  -- The tries are counted because a transaction's snapshot may go on showing a taken lock as free.
  decide: WHILE v_tries < 3 DO
    SET v_tries = v_tries + 1, v_now = UTC_TIMESTAMP(6);

    -- A plain read, so that a refusal takes no row lock.
    SELECT pause_reason IS NULL
           AND (CASE WHEN kind = 'lease' OR updated_by = 'dblock' THEN expires_at
                     WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                     THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > v_now) IS NOT TRUE
      INTO v_free FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;

    IF v_free IS NULL THEN
      -- The new row is free: the UPDATE alone picks the winner, of a first use too.
      BEGIN
        DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
        /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
        INSERT INTO config_log_quartz (id_key, target_type, target_id, token, changed_at,
                                       expire_date, created_by, created_date, updated_by, updated_date)
        VALUES (v_id_key, p_target_type, p_target_id, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1,
                UTC_TIMESTAMP(6), NOW(), 'dblock', NOW(), 'dblock', NOW())
        ON DUPLICATE KEY UPDATE token = token;
      END;
    ELSEIF NOT v_free THEN
      LEAVE decide;
    END IF;

    SET v_until = v_now - INTERVAL MICROSECOND(v_now) MICROSECOND + INTERVAL IF(p_lock_mins > 0, p_lock_mins, 30) MINUTE;
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    UPDATE config_log_quartz
       SET token = GREATEST(token + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
           kind = 'classic', grant_state = 'current', owner = v_caller, request_id = NULL,
           granted_at = v_now, expires_at = v_until, changed_at = v_now,
           lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
           expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_until), 2147483647))
     WHERE target_type = p_target_type AND target_id = p_target_id AND pause_reason IS NULL
       AND (CASE WHEN kind = 'lease' OR updated_by = 'dblock' THEN expires_at
                 WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                 THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > v_now) IS NOT TRUE;

    -- A grant that ran out while the UPDATE waited for the row is worth nothing.
    IF ROW_COUNT() = 1 AND v_until > UTC_TIMESTAMP(6) THEN
      -- Some servers convert to a zone only up to 2038, so the rest is added afterwards.
      SET p_expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_until), 2147483647))
                          + INTERVAL GREATEST(TIMESTAMPDIFF(SECOND, '2038-01-19 03:14:07', v_until), 0) SECOND;
      LEAVE decide;
    END IF;
  END WHILE;
END;
-- +goose StatementEnd

SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
SET @dblock_sql_mode = NULL, @dblock_client = NULL, @dblock_collation = NULL;

-- +goose Down
DROP PROCEDURE IF EXISTS proc_dm_lock;

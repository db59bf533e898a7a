-- Code generated from procedures/ by "make generate". DO NOT EDIT.
-- A procedure stands only in the migration that last changed it, so run them all.
-- The Down half drops the procedures that this version introduced, and restores nothing.
-- MariaDB skips a comment for MySQL 5.7, and runs one that starts with M!.

-- +goose Up
-- The guard, written by "make generate". It fails, with nothing changed, if this or a later migration would do harm.
SET @dblock_refusal = NULL, @dblock_replaced = '
  proc_dm_acquire, proc_dm_begin_rerun, proc_dm_begin_run, proc_dm_cancel, proc_dm_end_run, proc_dm_failures,
  proc_dm_force_unlock, proc_dm_forget, proc_dm_guard, proc_dm_hand_back, proc_dm_history, proc_dm_jobs,
  proc_dm_judge_rerun, proc_dm_lock, proc_dm_node_account, proc_dm_node_claim, proc_dm_node_declare, proc_dm_node_end,
  proc_dm_node_look, proc_dm_node_report, proc_dm_nodes, proc_dm_now, proc_dm_pause, proc_dm_prune,
  proc_dm_release, proc_dm_renew, proc_dm_resume, proc_dm_rights, proc_dm_skips, proc_dm_status,
  proc_dm_trigger, proc_dm_triggered, proc_dm_unlock,';
/*!80016 SELECT CONCAT(routine_name, ' was created by root: migrate as an account that has SYSTEM_USER')
  INTO @dblock_refusal FROM information_schema.routines
 WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE'
   AND LOCATE(CONCAT(' ', LOWER(routine_name), ','), CAST(@dblock_replaced AS BINARY))
   AND definer LIKE 'root@%' AND CURRENT_USER() NOT LIKE 'root@%' AND CURRENT_ROLE() = 'NONE'
   AND NOT EXISTS (SELECT 1 FROM information_schema.user_privileges
                    WHERE privilege_type = 'SYSTEM_USER' AND REPLACE(grantee, '''', '') = CURRENT_USER()) LIMIT 1 */;
SET @dblock_replaced = IF(VERSION() LIKE '%MariaDB%', '', @dblock_replaced);
SET @dblock_sql = IF((SELECT COUNT(*) = 6 FROM information_schema.columns WHERE table_schema = 'mysql' AND table_name = 'procs_priv'
                         AND column_name NOT IN ('Grantor', 'Timestamp') AND privileges LIKE '%select%'),
  'SELECT CONCAT(''the grant on '', routine_name, '' to '', LEFT(CONCAT(user, ''@'', host), 50),
    '' would be lost. Revoke each such grant, migrate, and grant it again'') INTO @dblock_refusal
  FROM mysql.procs_priv WHERE db = DATABASE() AND routine_type = ''PROCEDURE'' AND proc_priv <> ''''
    AND @@automatic_sp_privileges AND CONCAT(user, ''@'', host) <> CURRENT_USER()
    AND EXISTS (SELECT 1 FROM information_schema.routines r
                 WHERE r.routine_schema = DATABASE() AND r.routine_name = procs_priv.routine_name)
    AND LOCATE(CONCAT('' '', LOWER(routine_name), '',''), CAST(@dblock_replaced AS BINARY)) LIMIT 1', 'DO 0');
PREPARE dblock_choice FROM @dblock_sql;
EXECUTE dblock_choice;
DEALLOCATE PREPARE dblock_choice;
-- +goose StatementBegin
SELECT 'dblock_migrations is ahead of the tables. Run "dblock migrate up"; or, if it records sql/lock, RENAME TABLE dblock_migrations TO dblock_lock_migrations'
  INTO @dblock_refusal FROM DUAL
 WHERE NOT EXISTS (SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'dblock_runs');
-- +goose StatementEnd

SET @dblock_sql = IFNULL(CONCAT('SELECT `dblock: ', REPLACE(@dblock_refusal, '`', '``'), '`'), 'DO 0');
PREPARE dblock_choice FROM @dblock_sql;
EXECUTE dblock_choice;
DEALLOCATE PREPARE dblock_choice;
-- End of the guard.

-- A procedure keeps the mode and the character set of the session that created it.
SET @dblock_sql_mode = @@sql_mode, @dblock_client = @@character_set_client, @dblock_collation = @@collation_connection;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_unicode_520_ci;

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_lock */;
-- +goose StatementBegin
-- proc_dm_lock takes a classic lock for p_lock_mins minutes (30 for NULL or a value <= 0).
--
-- p_expire_date is the expiry, in whole seconds and the session's zone, or NULL if refused.
-- It is also the receipt for proc_dm_unlock, and comes up to 4 seconds early where that tells two grants apart.
-- It joins the caller's transaction and never commits it. A transaction whose snapshot is older
-- than the last grant or unlock is refused, since it could not read what that holder wrote.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_lock(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_lock_mins   DECIMAL(65, 0),
  OUT p_expire_date DATETIME
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_now DATETIME(6);
  DECLARE v_until BIGINT; -- in epoch seconds
  DECLARE v_receipt DATETIME;
  DECLARE v_version, v_last_receipt VARBINARY(255);
  DECLARE v_caller VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT LEFT(USER(), 255);
  DECLARE v_free, v_first_use BOOLEAN DEFAULT FALSE;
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

  -- An UPDATE that changes nothing is tried again: the lock may be free once more, or MariaDB may have
  -- skipped it for a KILL QUERY. The tries are counted, because an old snapshot never shows the new row.
  decide: WHILE v_tries < 5 DO
    SET v_tries = v_tries + 1, v_now = UTC_TIMESTAMP(6);

    -- A plain read, so that a refusal takes no row lock.
    -- The CASE is until when the lock is held. If the old recipe wrote the row last, its rule
    -- applies: until expire_date, unless an unlock has set that before updated_date.
    SELECT pause_reason IS NULL AND (NOT v_first_use OR granted_at IS NULL)
           AND (CASE WHEN kind = 'lease' OR updated_by = 'dblock' THEN expires_at
                     WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                     THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > v_now) IS NOT TRUE,
           CONCAT_WS(' ', token, changed_at, expires_at, UNIX_TIMESTAMP(expire_date)), request_id,
           TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_now) + 60 * IF(p_lock_mins > 0, p_lock_mins, 30)
      INTO v_free, v_version, v_last_receipt, v_until
      FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;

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
      -- If that fired a user's trigger, even an old snapshot now shows the row, with a rival's grant.
      SET v_first_use = TRUE;
      ITERATE decide;
    ELSEIF NOT v_free THEN
      LEAVE decide;
    END IF;

    -- The grant is shortened until its receipt differs from the last one. When clocks go back a local time comes twice,
    -- so the first pass gets the even seconds and the second the odd ones: no odd second has the change in the hour
    -- after it, and no even one in the hour before it.
    shorten: LOOP
      -- Some servers convert to a zone only up to 2038, so the rest is added afterwards.
      SET v_receipt = FROM_UNIXTIME(LEAST(v_until, 2147483647)) + INTERVAL GREATEST(v_until - 2147483647, 0) SECOND;
      IF NOT (CAST(v_receipt AS BINARY) <=> v_last_receipt)
         AND (v_until > 2147483647 - 3600
              OR TIMESTAMPDIFF(HOUR, v_receipt, FROM_UNIXTIME(v_until + IF(v_until % 2, 3600, -3600))) <> 0) THEN
        LEAVE shorten;
      END IF;
      SET v_until = v_until - 1;
    END LOOP;

    -- The row must be as it was read. The version includes expire_date, since the old recipe changes no token.
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    UPDATE config_log_quartz
       SET token = GREATEST(token + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
           kind = 'classic', grant_state = 'current', owner = v_caller, request_id = v_receipt,
           granted_at = v_now, changed_at = v_now, expires_at = TIMESTAMP '1970-01-01 00:00:00' + INTERVAL v_until SECOND,
           lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(), expire_date = FROM_UNIXTIME(LEAST(v_until, 2147483647))
     WHERE target_type = p_target_type AND target_id = p_target_id AND pause_reason IS NULL
       AND CONCAT_WS(' ', token, changed_at, expires_at, UNIX_TIMESTAMP(expire_date)) = v_version;

    -- A grant that ran out while the UPDATE waited for the row is worth nothing.
    IF ROW_COUNT() = 1 AND v_until > UNIX_TIMESTAMP() THEN
      SET p_expire_date = v_receipt;
      LEAVE decide;
    END IF;
  END WHILE;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_now */;
-- +goose StatementBegin
-- proc_dm_now reads the clock that every other procedure decides by.
--
-- Returns one row: now_ms, in epoch milliseconds.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_now()
NO SQL SQL SECURITY DEFINER
BEGIN
  SELECT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms;
END;
-- +goose StatementEnd

SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
SET @dblock_sql_mode = NULL, @dblock_client = NULL, @dblock_collation = NULL;

-- +goose Down
DROP PROCEDURE IF EXISTS proc_dm_acquire;
DROP PROCEDURE IF EXISTS proc_dm_begin_run;
DROP PROCEDURE IF EXISTS proc_dm_end_run;
DROP PROCEDURE IF EXISTS proc_dm_force_unlock;
DROP PROCEDURE IF EXISTS proc_dm_guard;
DROP PROCEDURE IF EXISTS proc_dm_history;
DROP PROCEDURE IF EXISTS proc_dm_lock;
DROP PROCEDURE IF EXISTS proc_dm_now;
DROP PROCEDURE IF EXISTS proc_dm_pause;
DROP PROCEDURE IF EXISTS proc_dm_prune;
DROP PROCEDURE IF EXISTS proc_dm_release;
DROP PROCEDURE IF EXISTS proc_dm_renew;
DROP PROCEDURE IF EXISTS proc_dm_resume;
DROP PROCEDURE IF EXISTS proc_dm_status;
DROP PROCEDURE IF EXISTS proc_dm_unlock;
-- goose deletes this version's row without a key.
SET sql_safe_updates = FALSE;

-- Adds the spelling under which a lock's latest run began, since names that the collation takes as equal share a row,
-- and an index that finds the live nodes among those that have crashed.
-- DDL cannot be rolled back, so every step is safe to repeat after a kill.

-- +goose Up
-- The guard, written by "make generate". It fails, with nothing changed, if this or a later migration would do harm.
SET @dblock_refusal = NULL, @dblock_replaced = '
  proc_dm_acquire, proc_dm_begin_rerun, proc_dm_begin_run, proc_dm_cancel, proc_dm_end_run, proc_dm_failures,
  proc_dm_force_unlock, proc_dm_forget, proc_dm_guard, proc_dm_hand_back, proc_dm_history, proc_dm_jobs,
  proc_dm_lock, proc_dm_node_account, proc_dm_node_claim, proc_dm_node_declare, proc_dm_node_end, proc_dm_node_look,
  proc_dm_node_report, proc_dm_nodes, proc_dm_pause, proc_dm_prune, proc_dm_release, proc_dm_renew,
  proc_dm_resume, proc_dm_skips, proc_dm_status, proc_dm_trigger, proc_dm_triggered, proc_dm_unlock,';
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
 WHERE NOT EXISTS (SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'dblock_bookmarks');
-- +goose StatementEnd

SET @dblock_sql = IFNULL(CONCAT('SELECT `dblock: ', REPLACE(@dblock_refusal, '`', '``'), '`'), 'DO 0');
PREPARE dblock_choice FROM @dblock_sql;
EXECUTE dblock_choice;
DEALLOCATE PREPARE dblock_choice;
-- End of the guard.

-- Strict, so that nothing is cut short, but without NO_ZERO_DATE: old tables have zero dates.
SET @dblock_sql_mode = @@sql_mode, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION';

DROP PROCEDURE IF EXISTS dblock_alter;
-- +goose StatementBegin
-- dblock_alter runs @dblock_ddl. An ALTER waits for open transactions, and all callers queue behind it.
-- So it waits a second at a time, and lets them through in between, for lock_wait_timeout in all.
CREATE PROCEDURE dblock_alter()
SQL SECURITY INVOKER
BEGIN
  DECLARE v_patience BIGINT DEFAULT @@lock_wait_timeout;
  DECLARE v_start BIGINT DEFAULT UNIX_TIMESTAMP();
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN SET lock_wait_timeout = v_patience; RESIGNAL; END;
  SET lock_wait_timeout = 1;
  waiting: LOOP
    BEGIN
      -- An online ALTER can also meet a caller's passing duplicate, which is 1062.
      DECLARE EXIT HANDLER FOR 1062, 1205, 1213 IF UNIX_TIMESTAMP() - v_start >= v_patience THEN RESIGNAL; END IF;
      PREPARE dblock_ddl FROM @dblock_ddl;
      EXECUTE dblock_ddl;
      DEALLOCATE PREPARE dblock_ddl;
      LEAVE waiting;
    END;
    -- Writing to the client also ends the loop if it has gone.
    SELECT 'waiting for an open transaction on the locks or their runs' AS dblock;
    DO SLEEP(1);
  END LOOP;
  SET lock_wait_timeout = v_patience;
END;
-- +goose StatementEnd

SET @dblock_ddl = (
  SELECT IF(COUNT(*) > 0, 'DO 0', 'ALTER TABLE config_log_quartz
      ADD dblock_run_name VARCHAR(256) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
          COMMENT "As the latest run spelt it: the type, padded to 128 characters, and the id"')
    FROM information_schema.columns
   WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND column_name = 'dblock_run_name');
CALL dblock_alter();

SET @dblock_ddl = (
  SELECT IF(COUNT(*) > 0, 'DO 0', 'ALTER TABLE dblock_nodes ADD INDEX by_seen (seen_ms)')
    FROM information_schema.statistics
   WHERE table_schema = DATABASE() AND table_name = 'dblock_nodes' AND index_name = 'by_seen');
CALL dblock_alter();
DROP PROCEDURE dblock_alter;

SET sql_mode = @dblock_sql_mode, @dblock_sql_mode = NULL, @dblock_ddl = NULL;

-- +goose Down
-- The column and the index stay.
DROP PROCEDURE IF EXISTS dblock_alter;
-- goose deletes this version's row without a key.
SET sql_safe_updates = FALSE;

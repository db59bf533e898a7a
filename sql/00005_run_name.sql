-- Adds the spelling under which a lock's latest run began, since names that the collation takes as equal share a row,
-- and an index that finds the live nodes among those that have crashed.
-- DDL cannot be rolled back, so every step is safe to repeat after a kill.

-- +goose Up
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

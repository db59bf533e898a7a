-- Adds what the database knows of jobs: their schedules, their nodes and their skipped ticks.
-- DDL cannot be rolled back, so every step is safe to repeat after a kill.
-- Every column that ends in _ms is in epoch milliseconds.

-- +goose Up
-- The guard, written by "make generate". It fails, with nothing changed, if this or a later migration would do harm.
SET @dblock_refusal = NULL, @dblock_replaced = '
  proc_dm_acquire, proc_dm_begin_rerun, proc_dm_begin_run, proc_dm_cancel, proc_dm_end_run, proc_dm_failures,
  proc_dm_force_unlock, proc_dm_forget, proc_dm_guard, proc_dm_hand_back, proc_dm_history, proc_dm_jobs,
  proc_dm_judge_rerun, proc_dm_lock, proc_dm_node_account, proc_dm_node_claim, proc_dm_node_declare, proc_dm_node_end,
  proc_dm_node_look, proc_dm_node_report, proc_dm_nodes, proc_dm_pause, proc_dm_prune, proc_dm_release,
  proc_dm_renew, proc_dm_resume, proc_dm_rights, proc_dm_skips, proc_dm_status, proc_dm_trigger,
  proc_dm_triggered, proc_dm_unlock,';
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

-- Strict, so that nothing is cut short, but without NO_ZERO_DATE: old tables have zero dates.
SET @dblock_sql_mode = @@sql_mode, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION';

CREATE TABLE IF NOT EXISTS dblock_nodes (
  node        BIGINT NOT NULL COMMENT 'Chosen at random by each scheduler',
  owner       VARCHAR(255) NOT NULL,
  version     VARCHAR(255) NOT NULL,
  started_ms  BIGINT NOT NULL,
  seen_ms     BIGINT NOT NULL COMMENT 'Its last report',
  left_ms     BIGINT COMMENT 'When it began to shut down',
  declared_ms BIGINT NOT NULL DEFAULT 0 COMMENT 'Its last whole declaration',
  jobs        INT NOT NULL,
  running     INT NOT NULL,
  PRIMARY KEY (node)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
  COMMENT 'dblock: schedulers. Read them with proc_dm_nodes';

CREATE TABLE IF NOT EXISTS dblock_node_jobs (
  target_type VARCHAR(128) NOT NULL,
  target_id   VARCHAR(128) NOT NULL,
  node        BIGINT NOT NULL,
  job         BIGINT NOT NULL COMMENT 'The number by which the node knows it',
  since_ms    BIGINT NOT NULL COMMENT 'Since when the node has had it',
  declared_ms BIGINT NOT NULL COMMENT 'The live node that declared it last decides',
  digest      BIGINT NOT NULL COMMENT 'Of its schedule and settings. A difference is drift',
  PRIMARY KEY (target_type, target_id, node),
  KEY by_node (node, job)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
  COMMENT 'dblock: which scheduler has which job. Read it with proc_dm_jobs';

CREATE TABLE IF NOT EXISTS dblock_skips (
  target_type VARCHAR(128) NOT NULL,
  target_id   VARCHAR(128) NOT NULL,
  slot        SMALLINT NOT NULL COMMENT 'skip_no modulo 1000: a new record overwrites the oldest',
  skip_no     BIGINT NOT NULL,
  first_ms    BIGINT NOT NULL,
  last_ms     BIGINT NOT NULL,
  ticks       BIGINT NOT NULL,
  reason      VARCHAR(16) NOT NULL,
  timetable   MEDIUMBLOB NOT NULL COMMENT 'JSON: the schedules that these ticks were of',
  PRIMARY KEY (target_type, target_id, slot)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
  COMMENT 'dblock: earlier skipped ticks. Read them with proc_dm_skips';

CREATE TABLE IF NOT EXISTS dblock_cells (
  dblock_n INT NOT NULL COMMENT 'Prefixed, since it is joined with columns that users have added',
  PRIMARY KEY (dblock_n)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
  COMMENT 'dblock: the numbers 0 to 63, with which one statement walks a batch';

CREATE TABLE IF NOT EXISTS dblock_bookmarks (
  task        VARCHAR(16) NOT NULL,
  target_type VARCHAR(128) NOT NULL,
  target_id   VARCHAR(128) NOT NULL,
  PRIMARY KEY (task)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
  COMMENT 'dblock: the lock at which proc_dm_prune goes on';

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
  SELECT IF(COUNT(*) > 0, 'DO 0', 'ALTER TABLE dblock_runs
      ADD evicted_tick_ms BIGINT COMMENT "The latest tick among the runs that this slot had before"')
    FROM information_schema.columns
   WHERE table_schema = DATABASE() AND table_name = 'dblock_runs' AND column_name = 'evicted_tick_ms');
CALL dblock_alter();

-- A job's books are in its lock's row, so that one UPDATE either begins a tick or skips it, and never both.
-- The names have a prefix because users have added columns of their own.
SET @dblock_ddl = (
  SELECT IF(COUNT(*) > 0, 'DO 0', 'ALTER TABLE config_log_quartz
      ADD dblock_void           BLOB COMMENT "Digests of the last 64 request ids that were handed back",
      ADD dblock_forced_token   BIGINT COMMENT "The last grant that was forced",
      ADD dblock_cancel_token   BIGINT COMMENT "The grant that was last asked to stop",
      ADD dblock_cancelled_by   VARCHAR(255),
      ADD dblock_paused_ms      BIGINT COMMENT "When the present pause began",
      ADD dblock_pauses         BLOB COMMENT "The starts and ends of the last 50 pauses",
      ADD dblock_revision       BIGINT NOT NULL DEFAULT 0 COMMENT "Changes with anything below, so that a stale decision fails",
      ADD dblock_schedule       TEXT COMMENT "NULL unless the lock is a declared job",
      ADD dblock_zone           VARCHAR(255),
      ADD dblock_max_late_ms    BIGINT COMMENT "A length of time",
      ADD dblock_plan           MEDIUMBLOB COMMENT "JSON: the settings, and each schedule that still has ticks",
      ADD dblock_decider        BIGINT COMMENT "Marks the declaration that the plan follows",
      ADD dblock_accounted_ms   BIGINT COMMENT "Every tick until then is begun or skipped",
      ADD dblock_next_ms        BIGINT COMMENT "The first tick after that",
      ADD dblock_wake_ms        BIGINT COMMENT "When nodes should look at the job. NULL if it never was one",
      ADD dblock_triggers       BLOB COMMENT "Waiting triggers, each a tick or the word now, and a comma",
      ADD dblock_triggered      BLOB COMMENT "The tokens of the last 64 runs that triggers began, each with a comma",
      ADD dblock_skip_no        BIGINT NOT NULL DEFAULT 0 COMMENT "Counts records of skips. The skip_ columns are the latest",
      ADD dblock_skip_first_ms  BIGINT,
      ADD dblock_skip_last_ms   BIGINT,
      ADD dblock_skip_ticks     BIGINT,
      ADD dblock_skip_reason    VARCHAR(16),
      ADD dblock_skip_timetable MEDIUMBLOB,
      ADD INDEX dblock_by_wake (dblock_wake_ms),
      ADD INDEX dblock_by_run (run_token)')
    FROM information_schema.columns
   WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND column_name = 'dblock_skip_timetable');
CALL dblock_alter();
DROP PROCEDURE dblock_alter;

SET sql_mode = @dblock_sql_mode, @dblock_sql_mode = NULL, @dblock_ddl = NULL;

-- +goose Down
-- The tables and columns stay, with their rows. Only "dblock migrate down --drop-data" drops them.
DROP PROCEDURE IF EXISTS dblock_alter;
-- goose deletes this version's row without a key.
SET sql_safe_updates = FALSE;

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
 WHERE NOT EXISTS (SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'dblock_bookmarks');
-- +goose StatementEnd

SET @dblock_sql = IFNULL(CONCAT('SELECT `dblock: ', REPLACE(@dblock_refusal, '`', '``'), '`'), 'DO 0');
PREPARE dblock_choice FROM @dblock_sql;
EXECUTE dblock_choice;
DEALLOCATE PREPARE dblock_choice;
-- End of the guard.

-- A procedure keeps the mode and the character set of the session that created it.
SET @dblock_sql_mode = @@sql_mode, @dblock_client = @@character_set_client, @dblock_collation = @@collation_connection;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_unicode_520_ci;

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_judge_rerun */;
-- +goose StatementBegin
-- proc_dm_judge_rerun says whether a tick may be run once more. It is the rule that
-- proc_dm_trigger and proc_dm_begin_rerun share, and nothing else needs to call it.
--
-- p_refusal is NULL if it may, or else 'succeeded', 'too-old' (a run of this tick or a later one has
-- left the history, so it may have succeeded) or 'unknown' (it has not failed, been abandoned or been skipped).
-- p_attempt is the number of its next attempt. There is no result set.
-- It joins an open transaction, and otherwise leaves none.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_judge_rerun(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tick_ms     BIGINT,
  OUT p_refusal    VARCHAR(16) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  OUT p_attempt    BIGINT
)
READS SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 4'
BEGIN
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  -- One statement, so that the row and its history are read at one moment.
  -- The evidence is the lock's row, then its earlier runs, then its earlier skips.
  SELECT CASE WHEN MAX(succeeded) THEN 'succeeded'
              WHEN MAX(evicted_ms) >= p_tick_ms THEN 'too-old'
              WHEN MAX(running) OR MAX(unfinished) IS NOT TRUE THEN 'unknown' END,
         IFNULL(MAX(attempt), 0) + 1
    INTO p_refusal, p_attempt
    FROM (SELECT (run_tick_ms = p_tick_ms AND run_outcome = 'succeeded') OR (last_tick_ms = p_tick_ms AND tick_succeeded) AS succeeded,
                 run_tick_ms = p_tick_ms AND run_outcome = 'running' AND run_token = token AND expires_at > UTC_TIMESTAMP(6) AS running,
                 run_tick_ms = p_tick_ms OR p_tick_ms BETWEEN dblock_skip_first_ms AND dblock_skip_last_ms AS unfinished,
                 IF(run_tick_ms = p_tick_ms, run_attempt, NULL) AS attempt, NULL AS evicted_ms
            FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id
          UNION ALL
          -- The ring's oldest slot is out of the history already, though not yet overwritten.
          SELECT r.tick_ms = p_tick_ms AND r.outcome = 'succeeded', FALSE, r.tick_ms = p_tick_ms AND r.run_no < l.run_no,
                 IF(r.tick_ms = p_tick_ms AND r.run_no < l.run_no, r.attempt, NULL),
                 GREATEST(IFNULL(r.evicted_tick_ms, -1), IF(r.run_no < l.run_no - 999, IFNULL(r.tick_ms, -1), -1))
            FROM config_log_quartz AS l JOIN dblock_runs AS r ON r.target_type = l.target_type AND r.target_id = l.target_id
           WHERE l.target_type = p_target_type AND l.target_id = p_target_id
          UNION ALL
          SELECT FALSE, FALSE, TRUE, NULL, NULL
            FROM config_log_quartz AS l JOIN dblock_skips AS s ON s.target_type = l.target_type AND s.target_id = l.target_id
           WHERE l.target_type = p_target_type AND l.target_id = p_target_id
             AND s.skip_no >= l.dblock_skip_no - 999 AND p_tick_ms BETWEEN s.first_ms AND s.last_ms) AS evidence;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_rights */;
-- +goose StatementBegin
-- proc_dm_rights tries the definer's rights on each of dblock's tables, and changes nothing.
--
-- Returns one row: status ('ok'). Raises the server's 1142 or 1143 for the first right that is lacking.
-- A caller cannot read another account's grants, and some are used only once a day.
-- It raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_rights()
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 4'
BEGIN
  DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
    MESSAGE_TEXT = 'dblock: proc_dm_rights was called inside a transaction: commit first, or use another connection';
  SET TRANSACTION READ ONLY; -- raises 1568 inside a transaction

  BEGIN
    DECLARE EXIT HANDLER FOR 1142, 1143 BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    -- A server looks at the rights first, so any other refusal means that they are there.
    DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;

    INSERT INTO config_log_quartz (target_id) SELECT target_id FROM config_log_quartz WHERE FALSE;
    UPDATE config_log_quartz SET target_id = target_id WHERE FALSE;
    DELETE FROM config_log_quartz WHERE FALSE;

    INSERT INTO dblock_runs (slot) SELECT slot FROM dblock_runs WHERE FALSE;
    UPDATE dblock_runs SET slot = slot WHERE FALSE;
    DELETE FROM dblock_runs WHERE FALSE;

    INSERT INTO dblock_nodes (node) SELECT node FROM dblock_nodes WHERE FALSE;
    UPDATE dblock_nodes SET node = node WHERE FALSE;
    DELETE FROM dblock_nodes WHERE FALSE;

    INSERT INTO dblock_node_jobs (node) SELECT node FROM dblock_node_jobs WHERE FALSE;
    UPDATE dblock_node_jobs SET node = node WHERE FALSE;
    DELETE FROM dblock_node_jobs WHERE FALSE;

    INSERT INTO dblock_skips (slot) SELECT slot FROM dblock_skips WHERE FALSE;
    UPDATE dblock_skips SET slot = slot WHERE FALSE;
    DELETE FROM dblock_skips WHERE FALSE;

    INSERT INTO dblock_cells (dblock_n) SELECT dblock_n FROM dblock_cells WHERE FALSE;
    UPDATE dblock_cells SET dblock_n = dblock_n WHERE FALSE;
    DELETE FROM dblock_cells WHERE FALSE;

    INSERT INTO dblock_bookmarks (task) SELECT task FROM dblock_bookmarks WHERE FALSE;
    UPDATE dblock_bookmarks SET task = task WHERE FALSE;
    DELETE FROM dblock_bookmarks WHERE FALSE;
  END;

  ROLLBACK AND NO CHAIN NO RELEASE;
  SELECT 'ok' AS status;
END;
-- +goose StatementEnd

SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
SET @dblock_sql_mode = NULL, @dblock_client = NULL, @dblock_collation = NULL;

-- +goose Down
DROP PROCEDURE IF EXISTS proc_dm_begin_rerun;
DROP PROCEDURE IF EXISTS proc_dm_cancel;
DROP PROCEDURE IF EXISTS proc_dm_failures;
DROP PROCEDURE IF EXISTS proc_dm_forget;
DROP PROCEDURE IF EXISTS proc_dm_hand_back;
DROP PROCEDURE IF EXISTS proc_dm_jobs;
DROP PROCEDURE IF EXISTS proc_dm_judge_rerun;
DROP PROCEDURE IF EXISTS proc_dm_node_account;
DROP PROCEDURE IF EXISTS proc_dm_node_claim;
DROP PROCEDURE IF EXISTS proc_dm_node_declare;
DROP PROCEDURE IF EXISTS proc_dm_node_end;
DROP PROCEDURE IF EXISTS proc_dm_node_look;
DROP PROCEDURE IF EXISTS proc_dm_node_report;
DROP PROCEDURE IF EXISTS proc_dm_nodes;
DROP PROCEDURE IF EXISTS proc_dm_rights;
DROP PROCEDURE IF EXISTS proc_dm_skips;
DROP PROCEDURE IF EXISTS proc_dm_trigger;
DROP PROCEDURE IF EXISTS proc_dm_triggered;
-- goose deletes this version's row without a key.
SET sql_safe_updates = FALSE;

-- Creates dblock's tables, or adopts the config_log_quartz of the old recipe, or completes that of sql/lock.
-- For the lock alone on the old recipe's table, use this file in place of sql/lock's first.
--
-- DDL cannot be rolled back, and SQL cannot put back a procedure that it has dropped. So the first
-- half rehearses the change while the old procedure works, and stops if it meets an obstacle. The
-- second half drops that procedure, and changes the table in one ALTER. Every step is safe to repeat.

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
SELECT CONCAT(routine_name, ' is a procedure of yours, and dblock needs its name. Create it under another, and drop it')
  INTO @dblock_refusal FROM information_schema.routines
 WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE'
   AND LOCATE(CONCAT(' ', LOWER(routine_name), ','), CAST(@dblock_replaced AS BINARY))
   AND LOWER(routine_name) <> 'proc_dm_lock'
   AND NOT (routine_comment LIKE 'dblock schema %' OR sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' AND collation_connection = 'utf8mb4_unicode_520_ci')
   AND NOT EXISTS (SELECT 1 FROM information_schema.columns
                    WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND column_name = 'run_detail') LIMIT 1;
SET @dblock_replaced = IF(VERSION() LIKE '%MariaDB%', ' proc_dm_lock,', @dblock_replaced);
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
SET @dblock_sql = IFNULL(CONCAT('SELECT `dblock: ', REPLACE(@dblock_refusal, '`', '``'), '`'), 'DO 0');
PREPARE dblock_choice FROM @dblock_sql;
EXECUTE dblock_choice;
DEALLOCATE PREPARE dblock_choice;
-- End of the guard.

-- Strict, so that nothing is cut short, but without NO_ZERO_DATE: old tables have zero dates.
SET @dblock_sql_mode = @@sql_mode, @dblock_client = @@character_set_client, @dblock_collation = @@collation_connection;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_unicode_520_ci;

SET @dblock_recipe_columns = 'id_key,target_type,target_id,lock_date,expire_date,created_by,created_date,updated_by,updated_date',
  -- The table of sql/lock has these already.
  @dblock_lock_columns = '
    ADD token             BIGINT NOT NULL DEFAULT 0 COMMENT "Of the latest grant",
    ADD kind              ENUM("classic", "lease") NOT NULL DEFAULT "classic",
    ADD grant_state       ENUM("none", "current", "released") NOT NULL DEFAULT "none" COMMENT "none: never granted, or forced",
    ADD owner             VARCHAR(255),
    ADD request_id        VARBINARY(255),
    ADD granted_at        DATETIME(6) COMMENT "UTC, as is every column that ends in _at",
    ADD expires_at        DATETIME(6) COMMENT "Others are kept out until then, by the grant or its minimum hold",
    ADD changed_at        DATETIME(6) COMMENT "The last grant, renewal or release",
    ADD pause_reason      VARCHAR(1024) COMMENT "NULL unless paused",',
  @dblock_other_columns = '
    ADD touches           BIGINT NOT NULL DEFAULT 0 COMMENT "Raised by renew and guard, so that they always write" AFTER changed_at,
    ADD last_tick_ms      BIGINT COMMENT "The last tick granted, which the tick_ columns describe",
    ADD tick_attempts     INT NOT NULL DEFAULT 0,
    ADD tick_max_attempts INT NOT NULL DEFAULT 0,
    ADD tick_succeeded    BOOLEAN NOT NULL DEFAULT FALSE,
    ADD last_success_at   DATETIME(6),
    ADD run_no            BIGINT NOT NULL DEFAULT 0 COMMENT "Counts runs. The run_ columns describe the latest",
    ADD run_token         BIGINT,
    ADD run_tick_ms       BIGINT,
    ADD run_attempt       INT,
    ADD run_owner         VARCHAR(255),
    ADD run_started_at    DATETIME(6),
    ADD run_ended_at      DATETIME(6),
    ADD run_outcome       ENUM("running", "succeeded", "failed"),
    ADD run_detail        VARCHAR(1024),',
  -- A row's name as it will compare, and whether it can be a key.
  @dblock_type = 'CONVERT(q.target_type USING utf8mb4) COLLATE utf8mb4_unicode_520_ci',
  @dblock_id = 'CONVERT(q.target_id USING utf8mb4) COLLATE utf8mb4_unicode_520_ci',
  @dblock_usable = '((CHAR_LENGTH(q.target_type) <= 128 AND CHAR_LENGTH(q.target_id) <= 128) IS TRUE)',
  @dblock_refusal = NULL, @dblock_errno = NULL, @dblock_surplus = 0, @dblock_old_text = NULL;

DROP PROCEDURE IF EXISTS dblock_run;
-- +goose StatementBegin
-- dblock_run runs a statement that may have to wait for an open transaction. All callers would queue
-- behind it, so it waits a second at a time, for @dblock_patience seconds in all.
CREATE PROCEDURE dblock_run(p_statement LONGTEXT CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
BEGIN
  DECLARE v_start BIGINT DEFAULT UNIX_TIMESTAMP();
  waiting: LOOP
    BEGIN
      DECLARE EXIT HANDLER FOR 1205, 1213 BEGIN
        ROLLBACK AND NO CHAIN NO RELEASE;
        IF UNIX_TIMESTAMP() - v_start >= @dblock_patience THEN RESIGNAL; END IF;
      END;
      SET @dblock_sql = p_statement;
      PREPARE dblock_run FROM @dblock_sql;
      COMMIT AND NO CHAIN NO RELEASE;
      -- So that copying rows does not lock them.
      IF @@binlog_format <> 'STATEMENT' THEN SET TRANSACTION ISOLATION LEVEL READ COMMITTED; END IF;
      EXECUTE dblock_run;
      DEALLOCATE PREPARE dblock_run;
      COMMIT AND NO CHAIN NO RELEASE;
      LEAVE waiting;
    END;
    -- Writing to the client also ends the loop if it has gone.
    SELECT 'waiting for an open transaction on config_log_quartz' AS dblock;
    DO SLEEP(1);
  END LOOP;
END;
-- +goose StatementEnd

DROP PROCEDURE IF EXISTS dblock_plan;
-- +goose StatementBegin
-- dblock_plan reads a table in the recipe's shape, and leaves in variables the SQL that depends on it.
CREATE PROCEDURE dblock_plan(p_table VARCHAR(64) CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
BEGIN
  DECLARE v_made_up VARCHAR(64) CHARACTER SET utf8mb4;
  DECLARE v_primary, v_unique, v_retyped TEXT CHARACTER SET utf8mb4;

  -- A key that MySQL or this migration made up holds nothing of the user's.
  SELECT MAX(column_name) INTO v_made_up FROM information_schema.columns
   WHERE table_schema = DATABASE() AND table_name = p_table AND column_key = 'PRI'
     AND (column_name = 'dblock_row' OR column_name = 'my_row_id' AND extra LIKE '%INVISIBLE%');

  -- A unique key on a name goes. Any other primary key stays, as a unique key.
  SELECT IFNULL(GROUP_CONCAT(IF(on_name, CONCAT('DROP INDEX ', name, ', '), NULL) SEPARATOR ''), ''),
         IFNULL(MAX(IF(name = '`PRIMARY`' AND NOT on_name, CONCAT('DROP PRIMARY KEY, ',
           IFNULL(CONCAT('DROP COLUMN ', v_made_up), CONCAT('ADD UNIQUE (', parts, ')')), ', '), NULL)), ''),
         IFNULL(GROUP_CONCAT(IF(on_name OR name = '`PRIMARY`', NULL, CONCAT(', UNIQUE (', parts, ')')) SEPARATOR ''), '')
    INTO @dblock_name_keys, v_primary, v_unique
    FROM (SELECT CONCAT('`', REPLACE(index_name, '`', '``'), '`') AS name, IFNULL(MAX(column_name IN ('target_type', 'target_id')), FALSE) AS on_name,
                 GROUP_CONCAT('`', REPLACE(column_name, '`', '``'), '`', IFNULL(CONCAT('(', sub_part, ')'), '') ORDER BY seq_in_index) AS parts
            FROM information_schema.statistics
           WHERE table_schema = DATABASE() AND table_name = p_table AND (non_unique = 0 OR index_name = 'dblock_names')
           GROUP BY index_name) AS its_keys;

  -- The recipe's columns get our types, and keep their comments.
  SELECT GROUP_CONCAT('MODIFY ', LOWER(column_name),
                      CASE WHEN LOWER(column_name) LIKE '%date' THEN ' TIMESTAMP NULL DEFAULT NULL'
                           WHEN LOWER(column_name) LIKE '%by' THEN ' VARCHAR(128)'
                           ELSE ' VARCHAR(128) NOT NULL' END,
                      ' COMMENT ', QUOTE(column_comment), ', ' SEPARATOR '')
    INTO v_retyped FROM information_schema.columns
   WHERE table_schema = DATABASE() AND table_name = p_table AND FIND_IN_SET(LOWER(column_name), CAST(@dblock_recipe_columns AS BINARY));
  SET @dblock_alter = CONCAT(@dblock_name_keys, v_primary, v_retyped, @dblock_new_columns, ' ADD PRIMARY KEY (target_type, target_id), ',
    @dblock_comment, ', ENGINE = InnoDB, ROW_FORMAT = DYNAMIC, DEFAULT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci');

  -- @dblock_plain stands in for LIKE, which fails for a table without a key where the server demands one.
  SELECT GROUP_CONCAT('`', REPLACE(column_name, '`', '``'), '`' ORDER BY ordinal_position),
         GROUP_CONCAT('CAST(`', REPLACE(column_name, '`', '``'), '` AS BINARY)'),
         CONCAT('(dblock_row BIGINT AUTO_INCREMENT PRIMARY KEY, ', GROUP_CONCAT('`', REPLACE(column_name, '`', '``'), '` ', CONVERT(column_type USING utf8mb4),
           IFNULL(CONCAT(' COLLATE ', collation_name), ''), ' NULL' ORDER BY ordinal_position), v_unique, ') ENGINE = InnoDB ROW_FORMAT = DYNAMIC'),
         GREATEST(MAX(IF(column_name IN ('target_type', 'target_id'), IFNULL(character_maximum_length, 0), 0)), 128),
         MAX(IF(extra LIKE '%auto_increment%', CONCAT('`', REPLACE(column_name, '`', '``'), '`'), NULL))
    INTO @dblock_columns, @dblock_bytes, @dblock_plain, @dblock_width, @dblock_counter FROM information_schema.columns
   WHERE table_schema = DATABASE() AND table_name = p_table AND IFNULL(generation_expression, '') = '' AND NOT column_name <=> v_made_up;
END;
-- +goose StatementEnd

DROP PROCEDURE IF EXISTS dblock_find_obstacle;
-- +goose StatementBegin
-- dblock_find_obstacle looks for what a copy of the table would not show, or would show without its cure.
CREATE PROCEDURE dblock_find_obstacle()
SQL SECURITY INVOKER
BEGIN
  SELECT CONCAT('a column has a name of ours. Rename it: ALTER TABLE config_log_quartz ',
           GROUP_CONCAT(IF(VERSION() NOT LIKE '5.%', CONCAT('RENAME COLUMN ', column_name, ' TO my_', column_name),
             CONCAT('CHANGE ', column_name, ' my_', column_name, ' ', CONVERT(column_type USING utf8mb4), IFNULL(CONCAT(' COLLATE ', collation_name), ''),
                    IF(is_nullable = 'NO', ' NOT NULL', ' NULL'),
                    IFNULL(CONCAT(' DEFAULT ', IF(column_default LIKE 'CURRENT\_TIMESTAMP%', CONVERT(column_default USING utf8mb4),
                                                  NULLIF(QUOTE(CONVERT(column_default USING utf8mb4)), 'NULL'))), ''),
                    IF(extra = '', '', CONCAT(' ', extra)))) SEPARATOR ', '), ';')
    INTO @dblock_refusal FROM information_schema.columns
   WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz'
     AND (LOCATE(CONCAT('ADD ', LOWER(column_name), ' '), CAST(@dblock_new_columns AS BINARY)) OR LOWER(column_name) LIKE 'dblock\_%');

  -- A foreign key pins a column's type and its index. Moving a row would fail, or delete the rows that refer to it.
  IF @dblock_refusal IS NULL AND NOT @dblock_lock_only THEN
    SELECT MIN(CONCAT('a foreign key keeps the table from changing. Drop it: ALTER TABLE ',
                      IF(k.table_schema = DATABASE(), '', CONCAT('`', REPLACE(k.table_schema, '`', '``'), '`.')),
                      '`', REPLACE(k.table_name, '`', '``'), '` DROP FOREIGN KEY `', REPLACE(k.constraint_name, '`', '``'), '`;'))
      INTO @dblock_refusal
      FROM (SELECT table_schema, table_name, constraint_name, column_name AS ours, FALSE AS inward FROM information_schema.key_column_usage
             WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND referenced_table_name IS NOT NULL
            UNION ALL
            SELECT table_schema, table_name, constraint_name, referenced_column_name, TRUE FROM information_schema.key_column_usage
             WHERE referenced_table_schema = DATABASE() AND referenced_table_name = 'config_log_quartz') AS k
     WHERE k.inward AND @dblock_surplus > 0
        OR FIND_IN_SET(LOWER(k.ours), CAST(@dblock_recipe_columns AS BINARY))
        OR EXISTS (SELECT 1 FROM information_schema.statistics
                    WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND seq_in_index = 1 AND HEX(column_name) = HEX(k.ours)
                      AND LOCATE(CONCAT('`', index_name, '`'), CAST(@dblock_name_keys AS BINARY)));
  END IF;

  -- An earlier attempt may have left this table, before a column was added or renamed.
  IF @dblock_refusal IS NULL AND @dblock_surplus > 0 THEN
    BEGIN
      DECLARE EXIT HANDLER FOR 1146 BEGIN END;
      DECLARE EXIT HANDLER FOR 1054 SET @dblock_refusal =
        'dblock_set_aside lacks a column of config_log_quartz. Move it away: ALTER TABLE dblock_set_aside RENAME TO old_set_aside;';
      CALL dblock_run(CONCAT('DO EXISTS (SELECT ', @dblock_columns, ' FROM dblock_set_aside)'));
    END;
  END IF;
END;
-- +goose StatementEnd

DROP PROCEDURE IF EXISTS dblock_read_old_lock;
-- +goose StatementBegin
-- dblock_read_old_lock refuses a proc_dm_lock whose callers would get another lock from ours than they do now.
-- It leaves that procedure's text in @dblock_old_text, if this account may read it. It never calls it.
CREATE PROCEDURE dblock_read_old_lock()
SQL SECURITY INVOKER
reading: BEGIN
  DECLARE v_body, v_parameters, v_duration, v_rest, v_code, v_closer, v_assigned, v_amount LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;
  DECLARE v_units TEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT '(microsecond|second|hour|day|week|month|quarter|year)';
  DECLARE v_found, v_as_recipe, v_other_unit BOOLEAN;
  DECLARE v_at INT;

  -- Ours have a stamp or, in schema version 2, this mode and this collation.
  SELECT COUNT(*), NULLIF(MAX(routine_definition), '') INTO v_found, v_body FROM information_schema.routines
   WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE' AND LOWER(routine_name) = 'proc_dm_lock'
     AND routine_comment NOT LIKE 'dblock schema %'
     AND NOT (sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' AND collation_connection = 'utf8mb4_unicode_520_ci');
  IF NOT v_found THEN LEAVE reading; END IF;

  -- Their names and widths are free, unless the names show that the id comes before the type.
  SELECT COUNT(*) = 4 AND MIN(CASE ordinal_position
           WHEN 1 THEN parameter_mode = 'IN' AND character_set_name IS NOT NULL AND RIGHT(LOWER(parameter_name), 3) <> '_id'
           WHEN 2 THEN parameter_mode = 'IN' AND character_set_name IS NOT NULL AND RIGHT(LOWER(parameter_name), 4) <> 'type'
           WHEN 3 THEN parameter_mode = 'IN' AND numeric_precision IS NOT NULL
           ELSE parameter_mode = 'OUT' AND data_type IN ('timestamp', 'datetime') END),
         GROUP_CONCAT(parameter_mode, ' ', parameter_name, ' ', CONVERT(dtd_identifier USING utf8mb4) ORDER BY ordinal_position SEPARATOR ', '),
         MAX(IF(ordinal_position = 3, LOWER(parameter_name), NULL))
    INTO v_as_recipe, v_parameters, v_duration FROM information_schema.parameters
   WHERE specific_schema = DATABASE() AND routine_type = 'PROCEDURE' AND LOWER(specific_name) = 'proc_dm_lock';
  IF NOT v_as_recipe THEN
    SET @dblock_refusal = CONCAT('the old proc_dm_lock has other parameters than ours (type, id, minutes, OUT expiry). ',
                                 'Save its text, change its callers, and DROP PROCEDURE proc_dm_lock;');
    LEAVE reading;
  END IF;

  IF v_body IS NULL THEN
    SET v_other_unit = v_duration REGEXP 'sec|hour|day|milli|_ms$';
  ELSE
    -- information_schema takes the escapes out of strings, so "dblock migrate up" supplies SHOW CREATE PROCEDURE.
    SET @dblock_old_text = CONCAT('CREATE PROCEDURE proc_dm_lock(', v_parameters, ')\n', v_body);
    IF @dblock_shown <> '' THEN SET @dblock_old_text = @dblock_shown; END IF;

    -- The code without its comments and strings. With the escapes gone a quote may lack its partner, so a semicolon ends a string too.
    SET v_rest = LOWER(v_body), v_code = ' ';
    WHILE v_rest <> '' DO
      SET v_at = LEAST(LOCATE('/*', CONCAT(v_rest, '/*')), LOCATE('-- ', CONCAT(v_rest, '-- ')), LOCATE('#', CONCAT(v_rest, '#')),
                       LOCATE('''', CONCAT(v_rest, ''''))),
          v_code = CONCAT(v_code, LEFT(v_rest, v_at - 1), ' '),
          v_closer = CASE MID(v_rest, v_at, 1) WHEN '/' THEN '*/' WHEN '''' THEN '''' ELSE '\n' END,
          v_rest = SUBSTRING(v_rest, v_at + 1);
      IF v_closer = '''' THEN
        SET v_closer = IF(LOCATE(';', SUBSTRING_INDEX(v_rest, '''', 1)), ';', ''''), v_code = CONCAT(v_code, IF(v_closer = ';', ';', '0 '));
      END IF;
      SET v_rest = SUBSTRING(v_rest, LOCATE(v_closer, CONCAT(v_rest, v_closer)) + CHAR_LENGTH(v_closer));
    END WHILE;

    -- One space around each word, and a question mark for the duration.
    SET v_code = REPLACE(REPLACE(REPLACE(REPLACE(v_code, '\n', ' '), '\r', ' '), '\t', ' '), '`', ' '),
        v_code = REPLACE(REPLACE(REPLACE(REPLACE(v_code, '(', ' ( '), ')', ' ) '), ',', ' , '), ';', ' ; '),
        v_code = REPLACE(REPLACE(REPLACE(v_code, 'sql_tsi_', ''), ':=', '='), ' div ', '/'),
        v_code = REPLACE(REPLACE(REPLACE(REPLACE(v_code, '*', ' * '), '/', ' / '), '+', ' + '), '=', ' = ');
    WHILE LOCATE('  ', v_code) DO SET v_code = REPLACE(v_code, '  ', ' '); END WHILE;
    -- A semicolon keeps the patterns below within one interval.
    SET v_code = REPLACE(REPLACE(v_code, ' minute ', ' minute ; '), ' interval ', ' ; interval '),
        v_code = REPLACE(v_code, CONCAT(' ', v_duration, ' '), ' ? ');

    -- A variable that is set from the duration is the duration too.
    SET v_rest = REPLACE(v_code, ' declare ', ' set ');
    WHILE LOCATE(' set ', v_rest) DO
      SET v_rest = SUBSTRING(v_rest, LOCATE(' set ', v_rest) + 5);
      IF LOCATE(' ? ', SUBSTRING_INDEX(v_rest, ';', 1)) THEN
        SET v_assigned = CONCAT(' ', SUBSTRING_INDEX(v_rest, ' ', 1), ' '),
            v_code = REPLACE(v_code, v_assigned, ' ? '), v_rest = REPLACE(v_rest, v_assigned, ' ? ');
      END IF;
    END WHILE;

    -- Sixty seconds are a minute.
    SET v_code = REPLACE(v_code, ' 60 * ? ', ' ? * 60 '),
        v_code = REPLACE(REPLACE(v_code, ' * 60 second ', ' minute ; '), ' * 60 ) second ', ' ) minute ; ');

    -- An interval of another unit may be a clean-up's. It counts if it has the duration, or, where that was lost sight of, any variable.
    SET v_amount = IF(v_code REGEXP ' interval[^;]* [?] [^;]*minute ', '[^;]*[?]', '([^0-9-]|[0-9]+ [*/+])'),
        v_other_unit = v_code REGEXP CONCAT(' interval ', v_amount, '[^;]* ([a-z]+_)?', v_units, ' ')
          OR v_code REGEXP CONCAT(' timestampadd [(] ', v_units, ' , ', v_amount)
          -- The minutes are scaled.
          OR v_code REGEXP ' [?]( [)])* [*/] | [*]( [(])* [?] | interval [^;]* [*/] [^;]* minute '
          -- It adds times, and none in minutes.
          OR v_code REGEXP ' (interval|timestampadd|adddate|addtime|from_unixtime|[+] [?]) ' AND NOT LOCATE(' minute ', v_code);
  END IF;
  IF v_other_unit THEN
    SET @dblock_refusal = CONCAT('the old proc_dm_lock counts in another unit than ours, which takes minutes. ',
                                 'Save its text, change its callers, and DROP PROCEDURE proc_dm_lock;');
  END IF;
END;
-- +goose StatementEnd

DROP PROCEDURE IF EXISTS dblock_try_triggers;
-- +goose StatementBegin
-- dblock_try_triggers finds a trigger that the new collation or the new columns would break. SQL cannot
-- put a trigger on the copy. So each stretch of its text that parses is prepared against the copy, and not run.
CREATE PROCEDURE dblock_try_triggers()
SQL SECURITY INVOKER
BEGIN
  DECLARE v_name, v_rest, v_piece LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE its_triggers CURSOR FOR SELECT trigger_name, action_statement FROM information_schema.triggers
    WHERE event_object_schema = DATABASE() AND event_object_table = 'config_log_quartz';
  DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
  OPEN its_triggers;
  LOOP
    FETCH its_triggers INTO v_name, v_rest;
    SET v_rest = REPLACE(REPLACE(REPLACE(REPLACE(v_rest, '`', ''), '\n', ' \n '), '\t', ' '), 'config_log_quartz', 'dblock_try_config_log_quartz'),
        v_rest = REPLACE(REPLACE(REPLACE(REPLACE(v_rest, 'NEW.', '@dblock.'), 'new.', '@dblock.'), 'OLD.', '@dblock.'), 'old.', '@dblock.'),
        v_rest = REPLACE(v_rest, '@dblock.target_type', '(SELECT target_type FROM dblock_try_config_log_quartz)'),
        v_rest = REPLACE(v_rest, '@dblock.target_id', '(SELECT target_id FROM dblock_try_config_log_quartz)');
    WHILE v_rest <> '' DO
      BEGIN
        DECLARE CONTINUE HANDLER FOR 1136, 1267, 1270, 1271 SET @dblock_refusal = CONCAT('the trigger ', v_name,
          ' would fail. Have it compare names with COLLATE utf8mb4_unicode_520_ci, and list the columns that it copies');
        DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;
        SET v_piece = SUBSTRING_INDEX(v_rest, ';', 1), @dblock_sql = v_piece;
        PREPARE dblock_step FROM @dblock_sql;
        SET @dblock_sql = CONCAT('DO ', LEFT(v_piece, LOCATE(' THEN', v_piece)));
        PREPARE dblock_step FROM @dblock_sql;
      END;
      SET v_rest = LTRIM(SUBSTRING(v_rest, LOCATE(' ', CONCAT(v_rest, ' ')) + 1));
    END WHILE;
  END LOOP;
END;
-- +goose StatementEnd

DROP PROCEDURE IF EXISTS dblock_try_writes;
-- +goose StatementBegin
-- dblock_try_writes writes as a first lock and the setting aside will, and rolls that back.
CREATE PROCEDURE dblock_try_writes(p_table VARCHAR(64) CHARACTER SET utf8mb4)
SQL SECURITY INVOKER
BEGIN
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
  SET sql_mode = CONCAT(@@sql_mode, ',NO_AUTO_VALUE_ON_ZERO'); -- A counter is not rolled back, so it is given 0.
  START TRANSACTION;
  -- Rows are locked in the order of the old procedure's scan, so as not to deadlock with it.
  SET @dblock_sql = CONCAT('SELECT IFNULL(MAX(target_type), "sys"), CONV(LEFT(UUID(), 6), 16, 10), COUNT(lock_date)
    INTO @dblock.target_type, @dblock.target_id, @dblock_sql FROM ', p_table, ' FOR UPDATE');
  PREPARE dblock_step FROM @dblock_sql; EXECUTE dblock_step;

  -- The id is digits, since its column may have held numbers so far.
  SET @dblock_sql = CONCAT('INSERT INTO ', p_table, ' SET id_key = @dblock.target_id,
    target_type = @dblock.target_type, target_id = @dblock.target_id, expire_date = NOW(), lock_date = NOW(),
    created_by = "dblock", created_date = NOW(), updated_by = "dblock", updated_date = NOW()',
    IFNULL(CONCAT(', ', NULLIF(@dblock_counter, '`id_key`'), ' = 0'), ''), ' ON DUPLICATE KEY UPDATE id_key = id_key');
  PREPARE dblock_step FROM @dblock_sql; EXECUTE dblock_step;

  SET @dblock_sql = CONCAT('UPDATE ', p_table, ' q SET lock_date = NOW(), expire_date = NOW() + INTERVAL 1 MINUTE, updated_by = "dblock"
    WHERE ', @dblock_id, ' = CONVERT(@dblock.target_id USING utf8mb4)');
  PREPARE dblock_step FROM @dblock_sql; EXECUTE dblock_step;

  SET @dblock_sql = CONCAT('DELETE q FROM ', p_table, ' q WHERE @dblock_surplus > 0 AND (NOT ', @dblock_usable, ' OR (', @dblock_type, ', ', @dblock_id, ') IN
    (SELECT t, i FROM (SELECT ', @dblock_type, ' t, ', @dblock_id, ' i FROM ', p_table, ' q WHERE ', @dblock_usable, ' GROUP BY t, i HAVING COUNT(*) > 1 LIMIT 100) twins))');
  PREPARE dblock_step FROM @dblock_sql; EXECUTE dblock_step;
  DEALLOCATE PREPARE dblock_step;
  ROLLBACK AND NO CHAIN NO RELEASE;
END;
-- +goose StatementEnd

DROP PROCEDURE IF EXISTS dblock_rehearse;
-- +goose StatementBegin
-- dblock_rehearse leaves in @dblock_refusal what would stop the change, or else makes ready for it.
-- With @dblock_check set, it changes nothing, and leaves the adopted copy for "dblock migrate check".
CREATE PROCEDURE dblock_rehearse()
SQL SECURITY INVOKER
BEGIN
  DECLARE v_table_wait BIGINT DEFAULT @@lock_wait_timeout;
  DECLARE v_row_wait BIGINT DEFAULT @@innodb_lock_wait_timeout;
  DECLARE v_concat BIGINT UNSIGNED DEFAULT @@group_concat_max_len;
  DECLARE v_safe BOOLEAN DEFAULT @@sql_safe_updates;
  DECLARE v_shown BOOLEAN /*!80030 DEFAULT @@show_gipk_in_create_table_and_information_schema */;
  DECLARE v_engine, v_comment, v_step TEXT CHARACTER SET utf8mb4;
  DECLARE v_copied BOOLEAN DEFAULT FALSE;
  DECLARE v_condition INT;
  SET @dblock_patience = v_table_wait, lock_wait_timeout = 1, innodb_lock_wait_timeout = 1, group_concat_max_len = 1000000, sql_safe_updates = FALSE
    /*!80030 , show_gipk_in_create_table_and_information_schema = TRUE */;

  rehearsal: BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
      -- Warnings can come before the error, and MariaDB's notes of the line after it.
      GET DIAGNOSTICS v_condition = NUMBER;
      REPEAT
        GET DIAGNOSTICS CONDITION v_condition @dblock_errno = MYSQL_ERRNO, @dblock_refusal = MESSAGE_TEXT;
        SET v_condition = v_condition - 1;
      UNTIL @dblock_errno <> 4094 OR v_condition = 0 END REPEAT;
      SET @dblock_refusal = CONCAT(v_step, ': ', REPLACE(CONVERT(@dblock_refusal USING utf8mb4), 'dblock_try_', ''));
    END;

    SET v_step = 'checking the server';
    CALL dblock_run('/*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */ DO 0');

    SET v_step = 'reading the old proc_dm_lock';
    CALL dblock_read_old_lock();
    IF @dblock_refusal IS NOT NULL THEN LEAVE rehearsal; END IF;

    SET v_step = 'reading config_log_quartz';
    SELECT MAX(IFNULL(engine, table_type)), IFNULL(MAX(table_comment), '') INTO v_engine, v_comment FROM information_schema.tables
     WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz';
    SELECT COUNT(*) = 3 INTO @dblock_adopted FROM information_schema.columns
     WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND column_name IN ('grant_state', 'tick_max_attempts', 'run_detail');
    SELECT COUNT(*) = 3 AND NOT @dblock_adopted INTO @dblock_lock_only FROM information_schema.columns
     WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND column_name IN ('grant_state', 'granted_at', 'pause_reason');
    SET @dblock_new_columns = CONCAT(IF(@dblock_lock_only, '', @dblock_lock_columns), @dblock_other_columns),
        @dblock_comment = CONCAT('COMMENT ', QUOTE(IF(v_comment = '' OR v_comment LIKE 'dblock:%',
                                                      'dblock: one row for each lock. Read it with proc_dm_status', v_comment)));

    IF v_engine IS NULL THEN
      IF @dblock_check THEN LEAVE rehearsal; END IF;
      -- A new database starts from the recipe's columns too, so that there is one way to the final table.
      SET v_step = 'creating config_log_quartz';
      CREATE TABLE IF NOT EXISTS config_log_quartz (
        id_key       VARCHAR(128) NOT NULL,
        target_type  VARCHAR(128) NOT NULL,
        target_id    VARCHAR(128) NOT NULL,
        lock_date    TIMESTAMP NULL,
        expire_date  TIMESTAMP NULL,
        created_by   VARCHAR(128),
        created_date TIMESTAMP NULL,
        updated_by   VARCHAR(128),
        updated_date TIMESTAMP NULL,
        PRIMARY KEY (target_type, target_id)
      ) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
      CALL dblock_plan('config_log_quartz');
      LEAVE rehearsal;
    ELSEIF v_engine = 'VIEW' THEN
      SET @dblock_refusal = 'config_log_quartz is a view. Give that name to the table behind it, or install dblock where that table is';
      LEAVE rehearsal;
    END IF;

    IF @dblock_lock_only THEN
      -- The pair works on the table before and after, so this needs no rehearsal.
      CALL dblock_find_obstacle();
      IF @dblock_refusal IS NOT NULL OR @dblock_check THEN LEAVE rehearsal; END IF;
      SET v_step = 'adding columns to config_log_quartz';
      BEGIN
        -- An online ALTER can meet a caller's passing duplicate.
        DECLARE EXIT HANDLER FOR 1062 CALL dblock_run(CONCAT('ALTER TABLE config_log_quartz ', @dblock_new_columns, @dblock_comment, ', LOCK = SHARED'));
        CALL dblock_run(CONCAT('ALTER TABLE config_log_quartz ', @dblock_new_columns, @dblock_comment));
      END;
      LEAVE rehearsal;
    ELSEIF NOT @dblock_adopted THEN
      CALL dblock_plan('config_log_quartz');
      CALL dblock_run(CONCAT('SELECT COUNT(*) - COUNT(DISTINCT ', @dblock_type, ', ', @dblock_id, ', NULLIF(', @dblock_usable, ', FALSE))
        INTO @dblock_surplus FROM config_log_quartz q'));
      CALL dblock_find_obstacle();
      IF @dblock_refusal IS NOT NULL THEN LEAVE rehearsal; END IF;

      SET v_step = 'changing a copy of config_log_quartz';
      DROP TABLE IF EXISTS dblock_try_config_log_quartz, dblock_try_set_aside, dblock_try_twins;
      SET v_copied = TRUE;
      BEGIN
        DECLARE EXIT HANDLER FOR 1173, 3750 BEGIN
          CALL dblock_run(CONCAT('CREATE TABLE dblock_try_config_log_quartz ', @dblock_plain));
          IF EXISTS (SELECT 1 FROM information_schema.partitions
                      WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND partition_name IS NOT NULL) THEN
            SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 1503;
          END IF;
        END;
        CALL dblock_run('CREATE TABLE dblock_try_config_log_quartz LIKE config_log_quartz');
      END;
      CALL dblock_plan('dblock_try_config_log_quartz');
      CALL dblock_run(CONCAT('ALTER TABLE dblock_try_config_log_quartz ', @dblock_alter));
      CALL dblock_plan('config_log_quartz');

      -- A duplicate name is expected. A clash in another unique key must fail, which a token out of range sees to.
      SET v_step = 'converting the rows of config_log_quartz';
      CALL dblock_run(CONCAT('INSERT INTO dblock_try_config_log_quartz (', @dblock_columns, ') SELECT ', @dblock_columns, '
        FROM config_log_quartz q WHERE ', @dblock_usable, '
        ON DUPLICATE KEY UPDATE token = IF(dblock_try_config_log_quartz.target_type = VALUES(target_type)
                                       AND dblock_try_config_log_quartz.target_id = VALUES(target_id), 0, 1e19)'));
      CALL dblock_try_triggers();
      IF @dblock_refusal IS NOT NULL THEN LEAVE rehearsal; END IF;

      -- Only the table itself has its triggers and foreign keys, and only InnoDB can roll back.
      SET v_step = 'trying a first lock, and moving duplicate rows';
      CALL dblock_run(CONCAT('CALL dblock_try_writes("', IF(v_engine = 'InnoDB', '', 'dblock_try_'), 'config_log_quartz")'));
    END IF;
    IF @dblock_check OR @dblock_adopted AND v_engine = 'InnoDB' THEN LEAVE rehearsal; END IF;

    -- This waits for open transactions, while the old procedure still works.
    -- Changing the engine makes it a copy: altering a busy MyISAM table in place can hang it for good.
    SET v_step = 'altering config_log_quartz';
    BEGIN
      -- The server lets no ALTER leave a table without a key. This waits as well, and changes nothing.
      DECLARE EXIT HANDLER FOR 1173, 3750
        CALL dblock_run('RENAME TABLE config_log_quartz TO dblock_try_name, dblock_try_name TO config_log_quartz');
      CALL dblock_run(CONCAT('ALTER TABLE config_log_quartz COMMENT ', QUOTE(v_comment),
                             IF(v_engine = 'InnoDB', '', ', ENGINE = InnoDB, ROW_FORMAT = DYNAMIC')));
      IF v_engine <> 'InnoDB' AND NOT @dblock_adopted THEN
        SET v_step = 'trying a first lock, and moving duplicate rows';
        CALL dblock_run('CALL dblock_try_writes("config_log_quartz")');
      END IF;
    END;
  END;

  IF @dblock_errno = 1193 THEN
    SET @dblock_refusal = 'this MariaDB has no innodb_snapshot_isolation, which the procedures set. Upgrade it to 11.4.2 or later';
  ELSEIF @dblock_errno = 1503 THEN
    SET @dblock_refusal = 'the names cannot be the primary key of these partitions. Merge them: ALTER TABLE config_log_quartz REMOVE PARTITIONING;';
  ELSEIF @dblock_errno = 1264 AND LOCATE('token', @dblock_refusal) THEN
    SET @dblock_refusal = 'two rows would clash in a unique key of yours, once case and accents do not matter. Change one, or drop the key';
  ELSEIF @dblock_errno = 1364 THEN
    SELECT IFNULL(CONCAT('a new lock has no value for the column ', GROUP_CONCAT(column_name SEPARATOR ', '), '. Give it one: ALTER TABLE config_log_quartz ',
             GROUP_CONCAT(IF(numeric_precision IS NOT NULL OR data_type IN ('char', 'varchar'), 'ALTER `', 'MODIFY `'), REPLACE(column_name, '`', '``'), '` ',
               CASE WHEN numeric_precision IS NOT NULL THEN 'SET DEFAULT 0' WHEN data_type IN ('char', 'varchar') THEN "SET DEFAULT ''"
                    ELSE CONCAT(CONVERT(column_type USING utf8mb4), IFNULL(CONCAT(' COLLATE ', collation_name), ''), ' NULL') END SEPARATOR ', '), ';'), @dblock_refusal)
      INTO @dblock_refusal FROM information_schema.columns
     WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND is_nullable = 'NO' AND column_default IS NULL
       AND extra IN ('', 'INVISIBLE') AND data_type <> 'enum' AND NOT FIND_IN_SET(LOWER(column_name), CAST(@dblock_recipe_columns AS BINARY));
  END IF;
  -- A server's default mode refuses to alter a table whose columns default to a zero date.
  IF @dblock_refusal IS NOT NULL AND EXISTS (SELECT 1 FROM information_schema.columns
       WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND column_default LIKE '%0000-00-00%') THEN
    SET @dblock_refusal = REPLACE(CONVERT(@dblock_refusal USING utf8mb4), ': ALTER TABLE', ": SET sql_mode = ''; ALTER TABLE");
  END IF;

  SET lock_wait_timeout = v_table_wait, innodb_lock_wait_timeout = v_row_wait, group_concat_max_len = v_concat, sql_safe_updates = v_safe
    /*!80030 , show_gipk_in_create_table_and_information_schema = v_shown */;
  IF v_copied AND @dblock_check IS NULL THEN DROP TABLE IF EXISTS dblock_try_config_log_quartz; END IF;
  IF @dblock_refusal IS NOT NULL THEN
    SELECT @dblock_refusal AS refused;
  ELSEIF @dblock_old_text IS NOT NULL AND @dblock_check IS NULL THEN
    CREATE TABLE IF NOT EXISTS dblock_old_procedure (
      digest           BINARY(32) NOT NULL PRIMARY KEY COMMENT 'So that a rerun keeps it once',
      kept_at          DATETIME NOT NULL COMMENT 'UTC',
      create_statement LONGTEXT NOT NULL
    ) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci COMMENT 'dblock: the proc_dm_lock that it replaced';
    INSERT IGNORE INTO dblock_old_procedure VALUES (UNHEX(SHA2(@dblock_old_text, 256)), UTC_TIMESTAMP(), @dblock_old_text);
    COMMIT AND NO CHAIN NO RELEASE;
  END IF;
  SET @dblock_old_text = NULL, @dblock_shown = NULL;
END;
-- +goose StatementEnd

CALL dblock_rehearse();
DROP PROCEDURE dblock_rehearse;
DROP PROCEDURE dblock_try_writes;
DROP PROCEDURE dblock_try_triggers;
DROP PROCEDURE dblock_read_old_lock;
DROP PROCEDURE dblock_find_obstacle;
DROP PROCEDURE dblock_plan;
DROP PROCEDURE dblock_run;

-- Outside a procedure SQL has no IF, and an unknown column is an error whose text we can choose, up to 192 bytes.
SET @dblock_sql = IFNULL(CONCAT('SELECT `dblock: ', REPLACE(CONVERT(@dblock_refusal USING utf8mb4), '`', '``'), '`'), 'DO 0');
SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
PREPARE dblock_verdict FROM @dblock_sql;
DEALLOCATE PREPARE dblock_verdict;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_unicode_520_ci;

-- Callers get error 1305 from here until the next migration, rather than a grant from a table in flux.
-- It comes first, since only trying shows whether this account may drop the procedure.
DROP PROCEDURE IF EXISTS proc_dm_lock;

CREATE TABLE IF NOT EXISTS dblock_runs (
  target_type VARCHAR(128) NOT NULL,
  target_id   VARCHAR(128) NOT NULL,
  slot        SMALLINT NOT NULL COMMENT 'run_no modulo 1000: a new run overwrites the oldest',
  run_no      BIGINT NOT NULL,
  token       BIGINT NOT NULL,
  tick_ms     BIGINT,
  attempt     INT NOT NULL,
  owner       VARCHAR(255) NOT NULL,
  started_at  DATETIME(6) NOT NULL COMMENT 'UTC',
  ended_at    DATETIME(6) COMMENT 'UTC',
  outcome     VARCHAR(16) NOT NULL,
  detail      VARCHAR(1024),
  PRIMARY KEY (target_type, target_id, slot)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
  COMMENT 'dblock: earlier runs. Read them with proc_dm_history';

DROP PROCEDURE IF EXISTS dblock_adopt;
-- +goose StatementBegin
CREATE PROCEDURE dblock_adopt()
SQL SECURITY INVOKER
BEGIN
  DECLARE v_safe BOOLEAN DEFAULT @@sql_safe_updates;
  DECLARE v_clashes INT DEFAULT 0;
  DECLARE v_innodb BOOLEAN DEFAULT (SELECT engine = 'InnoDB' FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz');
  DECLARE v_rank, v_rows TEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; SET sql_safe_updates = v_safe; RESIGNAL; END;
  SET sql_safe_updates = FALSE;

  -- Of each name's rows, the one that holds the lock longest ranks highest, and stays.
  SET v_rank = 'CAST(CONCAT(IFNULL(1 + (UNIX_TIMESTAMP(q.expire_date) > IFNULL(UNIX_TIMESTAMP(q.updated_date), 0)), 0),
                            LPAD(IFNULL(FLOOR(UNIX_TIMESTAMP(q.expire_date)), 0), 11, "0"), LEFT(IFNULL(HEX(q.id_key), ""), 120)) AS BINARY)';

  adopting: WHILE NOT @dblock_lock_only DO
    BEGIN
      -- There is no old procedure to go back to, so a lock is waited for however long it takes.
      DECLARE EXIT HANDLER FOR 1205, 1213 ROLLBACK AND NO CHAIN NO RELEASE;
      -- A call of the old procedure that was under way can still add a duplicate, and fail the ALTER.
      DECLARE EXIT HANDLER FOR 1062, 1138, 1265 BEGIN
        ROLLBACK AND NO CHAIN NO RELEASE;
        SET v_clashes = v_clashes + 1;
        IF v_clashes = 5 THEN RESIGNAL; END IF;
      END;

      IF @dblock_adopted THEN
        -- If the old procedure was put back for a while, its grants on rows that were leases count as classic.
        UPDATE config_log_quartz SET kind = 'classic', grant_state = 'none', request_id = NULL, expires_at = NULL
         WHERE kind = 'lease' AND updated_by <> 'dblock' AND UNIX_TIMESTAMP(expire_date) > UNIX_TIMESTAMP(updated_date)
           AND (expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE;
        LEAVE adopting;
      END IF;

      IF @dblock_surplus > 0 OR v_clashes > 0 THEN
        DROP TABLE IF EXISTS dblock_try_set_aside, dblock_try_twins;
        IF NOT EXISTS (SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'dblock_set_aside') THEN
          BEGIN
            DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
              DROP TABLE IF EXISTS dblock_try_set_aside;
              SET @dblock_sql = CONCAT('CREATE TABLE dblock_try_set_aside ', @dblock_plain);
              PREPARE dblock_step FROM @dblock_sql; EXECUTE dblock_step;
            END;
            CREATE TABLE dblock_try_set_aside LIKE config_log_quartz;
            SET @dblock_sql = CONCAT('ALTER TABLE dblock_try_set_aside ', @dblock_name_keys,
              'MODIFY target_type VARCHAR(', @dblock_width, ') CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci NULL, ',
              'MODIFY target_id VARCHAR(', @dblock_width, ') CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci NULL, ',
              'ADD INDEX dblock_names (target_type(128), target_id(128)), ROW_FORMAT = DYNAMIC, ', @dblock_comment);
            PREPARE dblock_step FROM @dblock_sql; EXECUTE dblock_step;
          END;
          RENAME TABLE dblock_try_set_aside TO dblock_set_aside;
        END IF;
        CREATE TABLE dblock_try_twins (t VARCHAR(128) NOT NULL, i VARCHAR(128) NOT NULL, best VARBINARY(255), PRIMARY KEY (t, i))
          ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;

        START TRANSACTION;
        SELECT COUNT(*) INTO @dblock_sql FROM config_log_quartz FOR UPDATE;
        SET @dblock_sql = CONCAT('INSERT INTO dblock_try_twins SELECT ', @dblock_type, ' t, ', @dblock_id, ' i, MAX(', v_rank, ')
          FROM config_log_quartz q WHERE ', @dblock_usable, ' GROUP BY t, i HAVING COUNT(*) > 1');
        PREPARE dblock_step FROM @dblock_sql; EXECUTE dblock_step;

        -- One pass moves nearly all. Rows of equal rank can only be told apart by LIMIT, a name at a time.
        SET v_rows = CONCAT('NOT ', @dblock_usable, ' OR ', v_rank, ' < (SELECT best FROM dblock_try_twins w WHERE w.t = ', @dblock_type, ' AND w.i = ', @dblock_id, ')');
        BEGIN
          DECLARE v_spare BIGINT;
          DECLARE v_type, v_id VARCHAR(128) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
          DECLARE tied CURSOR FOR
            SELECT CONVERT(target_type USING utf8mb4) COLLATE utf8mb4_unicode_520_ci t, CONVERT(target_id USING utf8mb4) COLLATE utf8mb4_unicode_520_ci i,
                   COUNT(*) - 1 FROM config_log_quartz GROUP BY t, i HAVING COUNT(*) > 1;
          DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
          LOOP
            SET v_rows = CONCAT(' FROM config_log_quartz WHERE ', REPLACE(v_rows, 'q.', 'config_log_quartz.')),
                @dblock_sql = CONCAT('INSERT INTO dblock_set_aside (', @dblock_columns, ') SELECT ', @dblock_columns, v_rows);
            PREPARE dblock_step FROM @dblock_sql; EXECUTE dblock_step;
            IF NOT v_innodb THEN COMMIT AND NO CHAIN NO RELEASE; END IF; -- With GTIDs, one transaction may not write to both kinds.
            SET @dblock_sql = CONCAT('DELETE', v_rows);
            PREPARE dblock_step FROM @dblock_sql; EXECUTE dblock_step;

            IF v_spare IS NULL THEN OPEN tied; END IF;
            FETCH tied INTO v_type, v_id, v_spare;
            SET @dblock.target_type = v_type, @dblock.target_id = v_id,
                v_rows = CONCAT(@dblock_type, ' = @dblock.target_type AND ', @dblock_id, ' = @dblock.target_id
                  ORDER BY CAST(target_type AS BINARY), CAST(target_id AS BINARY), lock_date, UNHEX(SHA2(CONCAT_WS(",", ', @dblock_bytes, '), 256)) LIMIT ', v_spare);
          END LOOP;
        END;
        COMMIT AND NO CHAIN NO RELEASE;
        DROP TABLE dblock_try_twins;
      END IF;

      SET @dblock_sql = CONCAT('ALTER TABLE config_log_quartz ', @dblock_alter);
      PREPARE dblock_step FROM @dblock_sql; EXECUTE dblock_step;
      DEALLOCATE PREPARE dblock_step;
      LEAVE adopting;
    END;
  END WHILE;
  SET sql_safe_updates = v_safe;
END;
-- +goose StatementEnd

CALL dblock_adopt();
DROP PROCEDURE dblock_adopt;

SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
SET @dblock_sql_mode = NULL, @dblock_client = NULL, @dblock_collation = NULL;

-- +goose Down
-- The tables stay, with their rows. Only "dblock migrate down --drop-data" drops them.
DROP PROCEDURE IF EXISTS dblock_adopt;
-- goose deletes this version's row without a key.
SET sql_safe_updates = FALSE;

-- Code generated from procedures/ by "make generate". DO NOT EDIT.
-- A procedure stands only in the migration that last changed it, so run them all.
-- The Down half drops the procedures that this version introduced, and restores nothing.
-- MariaDB skips a comment for MySQL 5.7, and runs one that starts with M!.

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

-- A procedure keeps the mode and the character set of the session that created it.
SET @dblock_sql_mode = @@sql_mode, @dblock_client = @@character_set_client, @dblock_collation = @@collation_connection;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_unicode_520_ci;

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_acquire */;
-- +goose StatementBegin
-- proc_dm_acquire takes a lease for p_ttl_ms milliseconds.
--
-- Returns one row: status ('acquired', 'held' or 'paused'), token (NULL unless acquired),
-- expires_ms and owner (the holder's, NULL if there is none), now_ms.
-- The caller has expires_ms - now_ms, counted from when it sent the call.
-- The same p_request_id again returns the same grant, unextended, while that is current.
-- One that was handed back is answered 'held'.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_acquire(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_ttl_ms      BIGINT,
  IN p_owner       LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_request_id  LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_status, v_owner VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_previous, v_token BIGINT;
  DECLARE v_now, v_until DATETIME(6);

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF (p_ttl_ms BETWEEN 1 AND 31536000000) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad ttl_ms: give 1 to 31536000000 milliseconds (a year)';
  END IF;
  IF CHAR_LENGTH(p_owner) > 255 OR LENGTH(p_request_id) > 255 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad owner or request_id: give an owner of at most 255 characters and a request_id of at most 255 bytes';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_previous = NULL;
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_acquire was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- A caller that loses the UPDATE decides again: the lock may be free once more.
    REPEAT
      -- A plain read, so that a refusal writes nothing and waits for no row lock.
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      SELECT CASE WHEN request_id = p_request_id AND kind = 'lease' AND grant_state = 'current' THEN 'acquired'
                  WHEN pause_reason IS NOT NULL THEN 'paused'
                  WHEN (dblock_void IS NOT NULL AND LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void)) IS TRUE THEN 'held' END,
             token, UTC_TIMESTAMP(6), IF((kind = 'lease' OR updated_by = 'dblock'), owner, updated_by),
             CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                  -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                  WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                  THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END
        INTO v_status, v_previous, v_now, v_owner, v_until
        FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;

      IF v_previous IS NULL THEN
        -- The new row is free: the UPDATE alone picks the winner, of a first use too.
        BEGIN
          DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
          /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
          INSERT INTO config_log_quartz (id_key, target_type, target_id,
                                         token, changed_at, expire_date, created_by, created_date, updated_by, updated_date)
          VALUES (v_id_key, p_target_type, p_target_id,
                  TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1, UTC_TIMESTAMP(6),
                  NOW(), 'dblock', NOW(), 'dblock', NOW())
          ON DUPLICATE KEY UPDATE token = token;
        END;
      ELSEIF v_status IS NOT NULL OR v_until > v_now THEN
        SET v_status = IFNULL(v_status, 'held'), v_token = v_previous;
      ELSE
        SET v_token = GREATEST(v_previous + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
            v_until = v_now + INTERVAL p_ttl_ms * 1000 MICROSECOND,
            v_owner = IFNULL(p_owner, LEFT(USER(), 255));
        /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
        UPDATE config_log_quartz
           SET token = v_token,
               kind = 'lease', grant_state = 'current', owner = v_owner, request_id = NULLIF(p_request_id, ''),
               granted_at = v_now, changed_at = v_now, expires_at = v_until,
               expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_until) + 1, 2147483647)),
               lock_date = NOW(), updated_by = 'dblock', updated_date = NOW()
         WHERE target_type = p_target_type AND target_id = p_target_id
           AND token = v_previous AND pause_reason IS NULL
               AND NOT ((dblock_void IS NOT NULL AND LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void)) IS TRUE)
               AND NOT ((CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                              -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                              WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                              THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > v_now) IS TRUE);
        SET v_status = IF(ROW_COUNT() = 1, 'acquired', NULL);
      END IF;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    UNTIL v_status IS NOT NULL END REPEAT;
  END;

  SELECT v_status AS status,
         IF(v_status = 'acquired', v_token, NULL) AS token,
         IF(v_status = 'acquired' OR v_until > v_now, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_until) DIV 1000, NULL) AS expires_ms,
         IF(v_status = 'acquired' OR v_until > v_now, v_owner, NULL) AS owner,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_begin_rerun */;
-- +goose StatementBegin
-- proc_dm_begin_rerun takes a lease to run once more a tick that failed, was abandoned or was skipped.
--
-- Returns one row, as proc_dm_begin_run does. status is 'done' for a tick that proc_dm_judge_rerun refuses,
-- and tick_outcome is then its reason. Raises 31001 if the tick was begun under another spelling of the name.
-- The caller must check that a time inside a skip is one of its ticks. A tick after the last one becomes it.
-- With p_triggered it takes a waiting trigger instead, whose tick may be NULL, and is 'done' if there is none.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_begin_rerun(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tick_ms     BIGINT,
  IN p_ttl_ms      BIGINT,
  IN p_owner       LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_request_id  LONGBLOB,
  IN p_triggered   BOOLEAN
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_status, v_owner, v_outcome, v_tick_outcome VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_run_name, v_begun_as VARCHAR(256) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_entry VARBINARY(20) DEFAULT IFNULL(p_tick_ms, 'now');
  DECLARE v_previous, v_token, v_attempt, v_revision BIGINT;
  DECLARE v_now, v_until DATETIME(6);
  DECLARE v_overtakes BOOLEAN;
  -- The latest run.
  DECLARE v_run_type, v_run_id, v_run_owner, v_run_outcome VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_run_detail VARCHAR(1024) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_run_slot, v_run_no, v_run_token, v_run_tick, v_run_attempt BIGINT;
  DECLARE v_run_started, v_run_ended DATETIME(6);

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF (p_ttl_ms BETWEEN 1 AND 31536000000) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad ttl_ms: give 1 to 31536000000 milliseconds (a year)';
  END IF;
  IF CHAR_LENGTH(p_owner) > 255 OR LENGTH(p_request_id) > 255 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad owner or request_id: give an owner of at most 255 characters and a request_id of at most 255 bytes';
  END IF;
  IF p_tick_ms < 0 OR (p_tick_ms IS NULL AND p_triggered IS NOT TRUE) THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad tick_ms: give the scheduled time in epoch milliseconds';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_status = 'done', v_tick_outcome = IF(p_triggered, NULL, 'unknown'), v_until = NULL;
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_begin_rerun was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- The row is read before the history, and the UPDATE needs it unchanged: so no run came between the verdict and the grant.
    decide: LOOP
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      SELECT CASE WHEN request_id = p_request_id AND kind = 'lease' AND grant_state = 'current' THEN 'acquired'
                  WHEN p_triggered AND NOT (FIND_IN_SET(v_entry, IFNULL(dblock_triggers, '')) > 0) THEN 'done'
                  WHEN pause_reason IS NOT NULL THEN 'paused'
                  WHEN (dblock_void IS NOT NULL AND LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void)) IS TRUE THEN 'held' END,
             token, dblock_revision, UTC_TIMESTAMP(6), run_outcome, dblock_run_name,
             tick_attempts = 0 AND tick_max_attempts > 0 AND p_tick_ms > last_tick_ms AND dblock_skip_no > 0,
             IF((kind = 'lease' OR updated_by = 'dblock'), owner, updated_by),
             CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                  -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                  WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                  THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END,
             IFNULL(RTRIM(LEFT(dblock_run_name, 128)), l.target_type), IFNULL(MID(dblock_run_name, 129), l.target_id),
             l.run_no % 1000, l.run_no, run_token, run_tick_ms, run_attempt, run_owner, run_started_at, run_ended_at,
             REPLACE(run_outcome, 'running', 'abandoned'), run_detail
        INTO v_status, v_previous, v_revision, v_now, v_outcome, v_run_name, v_overtakes, v_owner, v_until,
             v_run_type, v_run_id, v_run_slot, v_run_no, v_run_token, v_run_tick, v_run_attempt,
             v_run_owner, v_run_started, v_run_ended, v_run_outcome, v_run_detail
        FROM config_log_quartz AS l WHERE target_type = p_target_type AND target_id = p_target_id;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      SET v_token = v_previous, v_attempt = v_run_attempt, v_status = IFNULL(v_status, IF(v_until > v_now, 'held', NULL));

      -- A trigger is for the job as its node spells it now.
      IF p_triggered IS NOT TRUE AND NOT v_status <=> 'acquired' THEN
        IF v_run_tick = p_tick_ms THEN
          SET v_begun_as = v_run_name;
        ELSE
          SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
          SELECT MAX(name) INTO v_begun_as
            FROM (SELECT CONCAT(RPAD(target_type, 128, ' '), RTRIM(target_id)) AS name FROM dblock_runs
                   WHERE target_type = p_target_type AND target_id = p_target_id AND tick_ms = p_tick_ms AND run_no < v_run_no
                   ORDER BY token DESC LIMIT 1) AS latest;
          IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        END IF;
        IF CAST(v_begun_as AS BINARY) = CAST(CONCAT(RPAD(p_target_type, 128, ' '), RTRIM(p_target_id)) AS BINARY) THEN
          SET v_begun_as = NULL;
        END IF;
        IF v_begun_as IS NOT NULL THEN
          BEGIN
            DECLARE v_theirs, v_ours, v_message VARCHAR(257) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
            SET v_theirs = CONCAT(RTRIM(LEFT(v_begun_as, 128)), '/', MID(v_begun_as, 129)),
                v_ours = CONCAT(p_target_type, '/', p_target_id);
            WHILE GREATEST(CHAR_LENGTH(v_theirs), CHAR_LENGTH(v_ours)) > 46 AND HEX(LEFT(v_theirs, 30)) = HEX(LEFT(v_ours, 30)) DO
              SET v_theirs = CONCAT('...', MID(v_theirs, 5)), v_ours = CONCAT('...', MID(v_ours, 5));
            END WHILE;
            SET v_message = CONCAT('dblock: the tick was begun as ', LEFT(v_theirs, 46), ', not ', LEFT(v_ours, 46));
            IF CHAR_LENGTH(v_message) <= 91 THEN
              SET v_message = CONCAT(v_message, ': the two are one lock, so rename one');
            END IF;
            SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001, MESSAGE_TEXT = v_message;
          END;
        END IF;
      END IF;
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;

      SET v_attempt = 1;
      IF p_tick_ms IS NOT NULL THEN
        CALL proc_dm_judge_rerun(p_target_type, p_target_id, p_tick_ms, v_tick_outcome, v_attempt);
      END IF;
      IF v_tick_outcome IS NOT NULL THEN
        SET v_status = 'done';
        LEAVE decide;
      END IF;

      -- A tick that was handed back waits only as the last one, so it is skipped before a later one takes its place.
      IF v_overtakes THEN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        INSERT INTO dblock_skips (target_type, target_id, slot, skip_no, first_ms, last_ms, ticks, reason, timetable)
        SELECT l.target_type, l.target_id, dblock_skip_no % 1000, dblock_skip_no, dblock_skip_first_ms, dblock_skip_last_ms,
               dblock_skip_ticks, dblock_skip_reason, dblock_skip_timetable
          FROM config_log_quartz AS l
               WHERE l.target_type = p_target_type AND l.target_id = p_target_id AND dblock_revision = v_revision
        ON DUPLICATE KEY UPDATE skip_no = VALUES(skip_no), first_ms = VALUES(first_ms), last_ms = VALUES(last_ms),
                                ticks = VALUES(ticks), reason = VALUES(reason), timetable = VALUES(timetable);
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        UPDATE config_log_quartz
           SET dblock_skip_no = dblock_skip_no + 1, dblock_skip_first_ms = last_tick_ms, dblock_skip_last_ms = last_tick_ms,
               dblock_skip_ticks = 1, dblock_skip_reason = 'late', dblock_skip_timetable = '', tick_max_attempts = 0, dblock_wake_ms = LEAST(dblock_wake_ms, 0), dblock_revision = dblock_revision + 1
         WHERE target_type = p_target_type AND target_id = p_target_id AND token = v_previous AND dblock_revision = v_revision;
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        ITERATE decide;
      END IF;

      -- The grant overwrites the latest run, so that is copied first.
      IF v_run_outcome IS NOT NULL THEN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        INSERT INTO dblock_runs (target_type, target_id, slot, run_no, token, tick_ms, attempt, owner, started_at, ended_at, outcome, detail)
        VALUES (v_run_type, v_run_id, v_run_slot, v_run_no, v_run_token, v_run_tick, v_run_attempt,
                v_run_owner, v_run_started, v_run_ended, v_run_outcome, v_run_detail)
        -- A slow caller's copy must not replace a later run, or an outcome that is final.
        -- The slot remembers the latest tick that it has lost. One with the same run_no was handed back, and is no loss.
        -- Assignments see those before them: the old tick_ms and run_no are read first, and token is written last.
        ON DUPLICATE KEY UPDATE
          evicted_tick_ms = IF(VALUES(token) > dblock_runs.token AND VALUES(run_no) <> dblock_runs.run_no
                                 AND dblock_runs.tick_ms > IFNULL(dblock_runs.evicted_tick_ms, -1),
                               dblock_runs.tick_ms, dblock_runs.evicted_tick_ms),
          target_type = IF(VALUES(token) > dblock_runs.token, VALUES(target_type), dblock_runs.target_type),
          target_id = IF(VALUES(token) > dblock_runs.token, VALUES(target_id), dblock_runs.target_id),
          run_no = IF(VALUES(token) > dblock_runs.token, VALUES(run_no), dblock_runs.run_no),
          tick_ms = IF(VALUES(token) > dblock_runs.token, VALUES(tick_ms), dblock_runs.tick_ms),
          attempt = IF(VALUES(token) > dblock_runs.token, VALUES(attempt), dblock_runs.attempt),
          owner = IF(VALUES(token) > dblock_runs.token, VALUES(owner), dblock_runs.owner),
          started_at = IF(VALUES(token) > dblock_runs.token, VALUES(started_at), dblock_runs.started_at),
          ended_at = IF(VALUES(token) > dblock_runs.token OR (VALUES(token) = dblock_runs.token AND dblock_runs.outcome = 'abandoned'), VALUES(ended_at), dblock_runs.ended_at),
          detail = IF(VALUES(token) > dblock_runs.token OR (VALUES(token) = dblock_runs.token AND dblock_runs.outcome = 'abandoned'), VALUES(detail), dblock_runs.detail),
          outcome = IF(VALUES(token) > dblock_runs.token OR (VALUES(token) = dblock_runs.token AND dblock_runs.outcome = 'abandoned'), VALUES(outcome), dblock_runs.outcome),
          token = IF(VALUES(token) > dblock_runs.token, VALUES(token), dblock_runs.token);
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      END IF;

      SET v_token = GREATEST(v_previous + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
          v_until = v_now + INTERVAL p_ttl_ms * 1000 MICROSECOND,
          v_owner = IFNULL(p_owner, LEFT(USER(), 255));
      -- An expired holder can end its run while this waits, leaving the token as it was: hence run_outcome.
      -- A tick that becomes the last one gets no further attempts.
      -- Assignments see those before them: the tick_ columns read the old last_tick_ms.
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      UPDATE config_log_quartz
         SET token = v_token,
             kind = 'lease', grant_state = 'current', owner = v_owner, request_id = NULLIF(p_request_id, ''),
             granted_at = v_now, changed_at = v_now, expires_at = v_until,
             expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_until) + 1, 2147483647)),
             lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
             run_no = run_no + 1, run_token = v_token,
             run_tick_ms = p_tick_ms, run_attempt = v_attempt,
             run_owner = v_owner, run_started_at = v_now, run_ended_at = NULL, run_outcome = 'running', run_detail = NULL,
             dblock_run_name = CONCAT(RPAD(p_target_type, 128, ' '), RTRIM(p_target_id)),
             tick_attempts = CASE WHEN p_tick_ms > IFNULL(last_tick_ms, -1) THEN v_attempt
                                  WHEN p_tick_ms = last_tick_ms THEN GREATEST(tick_attempts, v_attempt) ELSE tick_attempts END,
             tick_max_attempts = IF(p_tick_ms > IFNULL(last_tick_ms, -1), 0, tick_max_attempts),
             tick_succeeded = IF(p_tick_ms > IFNULL(last_tick_ms, -1), FALSE, tick_succeeded),
             last_tick_ms = IF(p_tick_ms > IFNULL(last_tick_ms, -1), p_tick_ms, last_tick_ms),
             dblock_triggers = IF(p_triggered, NULLIF(MID(REPLACE(CONCAT(',', dblock_triggers), CONCAT(',', v_entry, ','), ','), 2), ''),
                                  dblock_triggers),
             dblock_triggered = IF(p_triggered, RIGHT(CONCAT(IFNULL(dblock_triggered, ''), v_token, ','), 64 * 17), dblock_triggered),
             dblock_revision = dblock_revision + 1
       WHERE target_type = p_target_type AND target_id = p_target_id
         AND run_outcome <=> v_outcome AND dblock_revision = v_revision
         AND token = v_previous AND pause_reason IS NULL
             AND NOT ((dblock_void IS NOT NULL AND LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void)) IS TRUE)
             AND NOT ((CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                            -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                            WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                            THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > v_now) IS TRUE);
      IF ROW_COUNT() = 1 THEN SET v_status = 'acquired'; END IF;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;
    END LOOP;
  END;

  SELECT v_status AS status,
         IF(v_status = 'acquired', v_token, NULL) AS token,
         IF(v_status = 'acquired' OR v_until > v_now, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_until) DIV 1000, NULL) AS expires_ms,
         IF(v_status = 'acquired' OR v_until > v_now, v_owner, NULL) AS owner,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms,
         IF(v_status = 'acquired', v_attempt, NULL) AS attempt,
         IF(v_status = 'acquired', p_tick_ms, NULL) AS tick_ms,
         v_tick_outcome AS tick_outcome;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_begin_run */;
-- +goose StatementBegin
-- proc_dm_begin_run takes a lease to run the tick p_tick_ms (NULL: a run outside the schedule).
--
-- Returns one row: the columns of proc_dm_acquire, then attempt and tick_ms (NULL unless acquired), and tick_outcome.
-- status is also 'done' (this tick succeeded, or a later one began) or 'exhausted' (no attempts left).
-- tick_outcome is NULL unless it is done, and then 'succeeded', 'unfinished' (it failed, was abandoned or was skipped),
-- 'unknown' or 'too-old': see proc_dm_judge_rerun.
-- Run the tick_ms that comes back: an earlier tick that is unfinished and has attempts left goes first.
-- Raises 31001 if the tick was begun under another spelling of the name.
-- Raises 31005 if the tick, or the last one granted, is more than five minutes ahead.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_begin_run(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tick_ms     BIGINT,
  IN p_ttl_ms      BIGINT,
  IN p_owner       LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_request_id  LONGBLOB,
  IN p_max_attempts BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_status, v_owner, v_outcome, v_tick_outcome VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_run_name, v_begun_as VARCHAR(256) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_previous, v_token, v_last, v_tick, v_attempt, v_used, v_allowed BIGINT;
  DECLARE v_repeated, v_void, v_paused, v_succeeded, v_retry BOOLEAN;
  DECLARE v_now, v_until DATETIME(6);
  -- The latest run.
  DECLARE v_run_type, v_run_id, v_run_owner, v_run_outcome VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_run_detail VARCHAR(1024) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_run_slot, v_run_no, v_run_token, v_run_tick, v_run_attempt BIGINT;
  DECLARE v_run_started, v_run_ended DATETIME(6);

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF (p_ttl_ms BETWEEN 1 AND 31536000000) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad ttl_ms: give 1 to 31536000000 milliseconds (a year)';
  END IF;
  IF CHAR_LENGTH(p_owner) > 255 OR LENGTH(p_request_id) > 255 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad owner or request_id: give an owner of at most 255 characters and a request_id of at most 255 bytes';
  END IF;
  IF p_tick_ms < 0 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad tick_ms: give the scheduled time in epoch milliseconds, or NULL';
  END IF;
  IF p_max_attempts NOT BETWEEN 1 AND 2147483647 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad max_attempts: give 1 to 2147483647, or NULL for 1';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;
  IF p_tick_ms > TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 + 300000 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31005,
      MESSAGE_TEXT = 'dblock: the tick is more than five minutes ahead of the database''s clock: set the clock that is wrong';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_previous = NULL;
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_begin_run was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- A caller that loses the UPDATE decides again: the tick may have succeeded meanwhile.
    decide: LOOP
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      SELECT token, UTC_TIMESTAMP(6), request_id = p_request_id AND kind = 'lease' AND grant_state = 'current',
             (dblock_void IS NOT NULL AND LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void)) IS TRUE, pause_reason IS NOT NULL,
             last_tick_ms, tick_succeeded, tick_attempts, IF(p_tick_ms = last_tick_ms, IFNULL(p_max_attempts, 1), tick_max_attempts),
             run_outcome, dblock_run_name, IF((kind = 'lease' OR updated_by = 'dblock'), owner, updated_by),
             CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                  -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                  WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                  THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END,
             IFNULL(RTRIM(LEFT(dblock_run_name, 128)), l.target_type), IFNULL(MID(dblock_run_name, 129), l.target_id),
             l.run_no % 1000, l.run_no, run_token, run_tick_ms, run_attempt, run_owner, run_started_at, run_ended_at,
             REPLACE(run_outcome, 'running', 'abandoned'), run_detail
        INTO v_previous, v_now, v_repeated, v_void, v_paused, v_last, v_succeeded, v_used, v_allowed,
             v_outcome, v_run_name, v_owner, v_until,
             v_run_type, v_run_id, v_run_slot, v_run_no, v_run_token, v_run_tick, v_run_attempt,
             v_run_owner, v_run_started, v_run_ended, v_run_outcome, v_run_detail
        FROM config_log_quartz AS l WHERE target_type = p_target_type AND target_id = p_target_id;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

      IF v_previous IS NULL THEN
        -- The new row is free: the UPDATE alone picks the winner, of a first use too.
        BEGIN
          DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
          /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
          INSERT INTO config_log_quartz (id_key, target_type, target_id,
                                         token, changed_at, expire_date, created_by, created_date, updated_by, updated_date)
          VALUES (v_id_key, p_target_type, p_target_id,
                  TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1, UTC_TIMESTAMP(6),
                  NOW(), 'dblock', NOW(), 'dblock', NOW())
          ON DUPLICATE KEY UPDATE token = token;
        END;
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        ITERATE decide;
      ELSEIF v_repeated THEN
        SET v_status = 'acquired', v_token = v_previous,
            v_tick = IF(v_run_token = v_token, v_run_tick, NULL), v_attempt = IF(v_run_token = v_token, v_run_attempt, NULL);
        LEAVE decide;
      END IF;

      -- A NULL tick fails every comparison with the last one, and so skips the rules about ticks.
      -- A tick that another spelling began is another job's: asking for it is an error, and its retries are not this caller's.
      SET v_retry = p_tick_ms >= v_last AND NOT v_succeeded AND v_used < v_allowed;
      IF p_tick_ms <= v_last OR v_retry THEN
        IF v_run_tick = LEAST(p_tick_ms, v_last) THEN
          SET v_begun_as = v_run_name;
        ELSE
          SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
          SELECT MAX(name) INTO v_begun_as
            FROM (SELECT CONCAT(RPAD(target_type, 128, ' '), RTRIM(target_id)) AS name FROM dblock_runs
                   WHERE target_type = p_target_type AND target_id = p_target_id AND tick_ms = LEAST(p_tick_ms, v_last) AND run_no < v_run_no
                   ORDER BY token DESC LIMIT 1) AS latest;
          IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        END IF;
        IF CAST(v_begun_as AS BINARY) = CAST(CONCAT(RPAD(p_target_type, 128, ' '), RTRIM(p_target_id)) AS BINARY) THEN
          SET v_begun_as = NULL;
        END IF;
        IF v_begun_as IS NOT NULL AND p_tick_ms <= v_last THEN
          BEGIN
            DECLARE v_theirs, v_ours, v_message VARCHAR(257) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
            SET v_theirs = CONCAT(RTRIM(LEFT(v_begun_as, 128)), '/', MID(v_begun_as, 129)),
                v_ours = CONCAT(p_target_type, '/', p_target_id);
            WHILE GREATEST(CHAR_LENGTH(v_theirs), CHAR_LENGTH(v_ours)) > 46 AND HEX(LEFT(v_theirs, 30)) = HEX(LEFT(v_ours, 30)) DO
              SET v_theirs = CONCAT('...', MID(v_theirs, 5)), v_ours = CONCAT('...', MID(v_ours, 5));
            END WHILE;
            SET v_message = CONCAT('dblock: the tick was begun as ', LEFT(v_theirs, 46), ', not ', LEFT(v_ours, 46));
            IF CHAR_LENGTH(v_message) <= 91 THEN
              SET v_message = CONCAT(v_message, ': the two are one lock, so rename one');
            END IF;
            SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001, MESSAGE_TEXT = v_message;
          END;
        END IF;
        SET v_retry = v_retry AND v_begun_as IS NULL;
      END IF;

      IF p_tick_ms IS NOT NULL AND v_last > TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now) DIV 1000 + 300000 THEN
        SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31005,
          MESSAGE_TEXT = 'dblock: the last tick is more than five minutes ahead of the database''s clock: set that clock, or force-unlock';
      ELSEIF p_tick_ms = v_last AND v_succeeded THEN
        SET v_status = 'done', v_tick_outcome = 'succeeded';
      ELSEIF p_tick_ms < v_last THEN
        CALL proc_dm_judge_rerun(p_target_type, p_target_id, p_tick_ms, v_tick_outcome, v_attempt);
        SET v_status = 'done', v_tick_outcome = IFNULL(v_tick_outcome, 'unfinished');
      ELSEIF v_paused THEN
        SET v_status = 'paused';
      ELSEIF v_until > v_now OR v_void THEN
        SET v_status = 'held';
      ELSEIF v_retry THEN
        SET v_tick = v_last, v_attempt = v_used + 1;
      ELSEIF p_tick_ms = v_last THEN
        SET v_status = 'exhausted';
      ELSE
        SET v_tick = p_tick_ms, v_attempt = 1, v_allowed = IFNULL(p_max_attempts, 1);
      END IF;
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;

      -- The grant overwrites the latest run, so that is copied first.
      IF v_run_outcome IS NOT NULL THEN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        INSERT INTO dblock_runs (target_type, target_id, slot, run_no, token, tick_ms, attempt, owner, started_at, ended_at, outcome, detail)
        VALUES (v_run_type, v_run_id, v_run_slot, v_run_no, v_run_token, v_run_tick, v_run_attempt,
                v_run_owner, v_run_started, v_run_ended, v_run_outcome, v_run_detail)
        -- A slow caller's copy must not replace a later run, or an outcome that is final.
        -- The slot remembers the latest tick that it has lost. One with the same run_no was handed back, and is no loss.
        -- Assignments see those before them: the old tick_ms and run_no are read first, and token is written last.
        ON DUPLICATE KEY UPDATE
          evicted_tick_ms = IF(VALUES(token) > dblock_runs.token AND VALUES(run_no) <> dblock_runs.run_no
                                 AND dblock_runs.tick_ms > IFNULL(dblock_runs.evicted_tick_ms, -1),
                               dblock_runs.tick_ms, dblock_runs.evicted_tick_ms),
          target_type = IF(VALUES(token) > dblock_runs.token, VALUES(target_type), dblock_runs.target_type),
          target_id = IF(VALUES(token) > dblock_runs.token, VALUES(target_id), dblock_runs.target_id),
          run_no = IF(VALUES(token) > dblock_runs.token, VALUES(run_no), dblock_runs.run_no),
          tick_ms = IF(VALUES(token) > dblock_runs.token, VALUES(tick_ms), dblock_runs.tick_ms),
          attempt = IF(VALUES(token) > dblock_runs.token, VALUES(attempt), dblock_runs.attempt),
          owner = IF(VALUES(token) > dblock_runs.token, VALUES(owner), dblock_runs.owner),
          started_at = IF(VALUES(token) > dblock_runs.token, VALUES(started_at), dblock_runs.started_at),
          ended_at = IF(VALUES(token) > dblock_runs.token OR (VALUES(token) = dblock_runs.token AND dblock_runs.outcome = 'abandoned'), VALUES(ended_at), dblock_runs.ended_at),
          detail = IF(VALUES(token) > dblock_runs.token OR (VALUES(token) = dblock_runs.token AND dblock_runs.outcome = 'abandoned'), VALUES(detail), dblock_runs.detail),
          outcome = IF(VALUES(token) > dblock_runs.token OR (VALUES(token) = dblock_runs.token AND dblock_runs.outcome = 'abandoned'), VALUES(outcome), dblock_runs.outcome),
          token = IF(VALUES(token) > dblock_runs.token, VALUES(token), dblock_runs.token);
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      END IF;

      SET v_token = GREATEST(v_previous + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
          v_until = v_now + INTERVAL p_ttl_ms * 1000 MICROSECOND,
          v_owner = IFNULL(p_owner, LEFT(USER(), 255));
      -- An expired holder can end its run while this waits, leaving the token as it was: hence run_outcome.
      -- A cancel leaves it too, and uses up tick_attempts.
      UPDATE config_log_quartz
         SET token = v_token,
             kind = 'lease', grant_state = 'current', owner = v_owner, request_id = NULLIF(p_request_id, ''),
             granted_at = v_now, changed_at = v_now, expires_at = v_until,
             expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_until) + 1, 2147483647)),
             lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
             run_no = run_no + 1, run_token = v_token,
             run_tick_ms = v_tick, run_attempt = v_attempt,
             run_owner = v_owner, run_started_at = v_now, run_ended_at = NULL, run_outcome = 'running', run_detail = NULL,
             dblock_run_name = CONCAT(RPAD(p_target_type, 128, ' '), RTRIM(p_target_id)),
             last_tick_ms = IFNULL(v_tick, last_tick_ms),
             tick_attempts = IF(v_tick IS NULL, tick_attempts, v_attempt),
             tick_max_attempts = IF(v_tick IS NULL, tick_max_attempts, v_allowed),
             tick_succeeded = v_tick IS NULL AND tick_succeeded
       WHERE target_type = p_target_type AND target_id = p_target_id
         AND run_outcome <=> v_outcome AND last_tick_ms <=> v_last AND tick_attempts = v_used
         AND token = v_previous AND pause_reason IS NULL
             AND NOT ((dblock_void IS NOT NULL AND LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void)) IS TRUE)
             AND NOT ((CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                            -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                            WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                            THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > v_now) IS TRUE);
      IF ROW_COUNT() = 1 THEN SET v_status = 'acquired'; END IF;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      IF v_status IS NOT NULL THEN LEAVE decide; END IF;
    END LOOP;
  END;

  SELECT v_status AS status,
         IF(v_status = 'acquired', v_token, NULL) AS token,
         IF(v_status = 'acquired' OR v_until > v_now, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_until) DIV 1000, NULL) AS expires_ms,
         IF(v_status = 'acquired' OR v_until > v_now, v_owner, NULL) AS owner,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms,
         IF(v_status = 'acquired', v_attempt, NULL) AS attempt,
         IF(v_status = 'acquired', v_tick, NULL) AS tick_ms,
         v_tick_outcome AS tick_outcome;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_cancel */;
-- +goose StatementBegin
-- proc_dm_cancel asks the holder of a lease to stop its job. p_who is for the history (NULL: the account).
--
-- Returns one row: status ('cancelled', or 'idle' if no job is running).
-- The holder learns of it from proc_dm_renew, and keeps the lock until it has stopped.
-- The run's tick gets no further attempt.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_cancel(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_who         LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_who VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT LEFT(IFNULL(NULLIF(p_who, ''), USER()), 255);
  DECLARE v_changed BOOLEAN;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF CHAR_LENGTH(p_who) > 255 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad who: give at most 255 characters, or NULL for the account';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_cancel was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    REPEAT
      UPDATE config_log_quartz
         SET dblock_cancel_token = token, dblock_cancelled_by = v_who,
             run_detail = IF(run_token = token, CONCAT('cancelled by ', v_who), run_detail),
             -- No caller can allow more attempts than this.
             tick_attempts = IF(run_token = token AND run_tick_ms = last_tick_ms, 2147483647, tick_attempts),
             dblock_wake_ms = LEAST(dblock_wake_ms, 0), dblock_revision = dblock_revision + 1
       WHERE target_type = p_target_type AND target_id = p_target_id
             AND kind = 'lease' AND grant_state = 'current' AND expires_at > UTC_TIMESTAMP(6);
      IF ROW_COUNT() > 0 THEN
        SET v_changed = TRUE;
      ELSE
        -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
        /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
        SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
         WHERE target_type = p_target_type AND target_id = p_target_id
               AND kind = 'lease' AND grant_state = 'current' AND expires_at > UTC_TIMESTAMP(6)
           FOR UPDATE;
      END IF;
    UNTIL v_changed IS NOT NULL END REPEAT;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT IF(v_changed, 'cancelled', 'idle') AS status;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_end_run */;
-- +goose StatementBegin
-- proc_dm_end_run ends a run's lease and records p_outcome, 'succeeded' or 'failed'.
--
-- Returns one row, as proc_dm_release does, and like it guards an open transaction:
-- the job's writes and the record of them then commit together or not at all.
-- p_detail is cut to 1,024 characters. p_min_hold_ms is how a retry is delayed.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_end_run(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_token       BIGINT,
  IN p_outcome     LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_detail      LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_min_hold_ms BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_changed BOOLEAN;
  DECLARE v_succeeded BOOLEAN DEFAULT p_outcome = 'succeeded';
  DECLARE v_detail VARCHAR(1024) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT LEFT(p_detail, 1024);

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF p_token IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: token is NULL: give the token that came with status ''acquired''';
  END IF;
  IF (p_outcome IN ('succeeded', 'failed')) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad outcome: give ''succeeded'' or ''failed''';
  END IF;
  IF p_min_hold_ms NOT BETWEEN 0 AND 31536000000 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad min_hold_ms: give NULL, or 0 to 31536000000 milliseconds (a year)';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE v_joined, v_lost, v_xa BOOLEAN DEFAULT FALSE;
    DECLARE CONTINUE HANDLER FOR 1568 SET v_joined = TRUE; -- SET TRANSACTION raises 1568 inside a transaction
    DECLARE EXIT HANDLER FOR SQLEXCEPTION
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1399 SET v_xa = TRUE; -- only its caller can roll an XA transaction back
      ROLLBACK AND NO CHAIN NO RELEASE;
      IF v_xa AND v_lost THEN
        RESIGNAL SET MESSAGE_TEXT = 'dblock: the lease is lost: send XA END and XA ROLLBACK, since this XA transaction is still open';
      END IF;
      RESIGNAL;
    END;

    -- A running run has a detail only if it was cancelled, and that stays unless it succeeds.
    -- The rerun of an earlier tick says nothing of the last one.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    REPEAT
      /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
      UPDATE config_log_quartz
         SET grant_state = 'released', changed_at = UTC_TIMESTAMP(6),
             expires_at = IF(p_min_hold_ms > 0, granted_at + INTERVAL p_min_hold_ms * 1000 MICROSECOND, DATE '1970-01-01'),
             -- Assignments see those before them: from here on, changed_at and expires_at are the new ones.
             expire_date = IF(expires_at > changed_at,
                              FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', expires_at) + 1, 2147483647)), NOW()),
             updated_by = 'dblock', updated_date = NOW(),
             run_outcome = IF(run_token = token, IF(v_succeeded, 'succeeded', 'failed'), run_outcome),
             run_ended_at = IF(run_token = token, changed_at, run_ended_at),
             run_detail = CASE WHEN (run_token = token) IS NOT TRUE THEN run_detail
                               WHEN v_succeeded OR run_detail IS NULL OR LOCATE(run_detail, v_detail) THEN v_detail
                               ELSE LEFT(CONCAT_WS(': ', run_detail, v_detail), 1024) END,
             last_success_at = IF(run_token = token AND v_succeeded, changed_at, last_success_at),
             tick_succeeded = IF(run_token = token AND run_tick_ms = last_tick_ms, v_succeeded, tick_succeeded),
             dblock_wake_ms = CASE WHEN dblock_schedule IS NULL THEN dblock_wake_ms
                                   WHEN dblock_wake_ms = 0 OR dblock_triggers IS NOT NULL OR dblock_next_ms <= TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 THEN 0
                                   WHEN NOT (tick_succeeded) AND tick_attempts < tick_max_attempts THEN 0
                                   ELSE IFNULL(dblock_next_ms, 9223372036854775807) END,
             dblock_revision = dblock_revision + 1
       WHERE target_type = p_target_type AND target_id = p_target_id
             AND token = p_token AND kind = 'lease' AND grant_state = 'current';
      IF ROW_COUNT() > 0 THEN
        SET v_changed = TRUE;
      ELSE
        -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
        /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
        SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
         WHERE target_type = p_target_type AND target_id = p_target_id
               AND token = p_token AND kind = 'lease' AND grant_state = 'current'
           FOR UPDATE;
      END IF;
    UNTIL v_changed IS NOT NULL END REPEAT;

    IF v_changed THEN
      IF NOT (v_joined OR @@autocommit) THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      SELECT IF(v_joined, 'pending', 'released') AS status, FALSE AS forced;
    ELSEIF v_joined THEN
      SET v_lost = TRUE;
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31004,
        MESSAGE_TEXT = 'dblock: the lease is lost, so the transaction was rolled back: stop, or acquire the lock again';
    ELSE
      BEGIN
        DECLARE v_repeated, v_forced BOOLEAN;
        -- MAX makes a row where there is none. A lock that is gone counts as forced, since nothing shows that it was not.
        SELECT MAX(token = p_token AND kind = 'lease' AND grant_state = 'released') IS TRUE,
               MAX(IFNULL(dblock_forced_token >= p_token, FALSE)) IS NOT FALSE
          INTO v_repeated, v_forced FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        SELECT IF(v_repeated, 'released', 'lost') AS status, v_forced AND NOT v_repeated AS forced;
      END;
    END IF;
  END;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_failures */;
-- +goose StatementBegin
-- proc_dm_failures is proc_dm_history for the runs that failed or were abandoned.
--
-- It reads every run of the locks that match, since failures may be far apart.
-- It joins an open transaction, and otherwise leaves none.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_failures(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_max_rows    BIGINT
)
READS SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_limit BIGINT DEFAULT LEAST(IFNULL(p_max_rows, 2147483647), 2147483647);
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS FALSE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each, or NULL for all';
  END IF;
  IF p_max_rows < 1 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad max_rows: give 1 or more, or NULL for all';
  END IF;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  -- Both halves sort by name too, since the runs of a batch have one token.
  SELECT target_type, target_id, tick_ms, attempt, owner,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', started_at) DIV 1000 AS started_ms,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', ended_at) DIV 1000 AS ended_ms,
         outcome, detail
    FROM ((SELECT target_type, target_id, run_token AS token, run_tick_ms AS tick_ms, run_attempt AS attempt,
                  run_owner AS owner, run_started_at AS started_at, run_ended_at AS ended_at, run_detail AS detail,
                  IF(run_outcome = 'running' AND (run_token = token AND expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE,
                     'abandoned', run_outcome) AS outcome
             FROM config_log_quartz
            WHERE run_token > 0
              AND IF(run_outcome = 'running' AND (run_token = token AND expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE,
                     'abandoned', run_outcome) IN ('failed', 'abandoned')
              AND (p_target_type IS NULL OR config_log_quartz.target_type = p_target_type)
                  AND (p_target_id IS NULL OR config_log_quartz.target_id = p_target_id)
            ORDER BY run_token DESC, target_type, target_id LIMIT v_limit)
          UNION ALL
          (SELECT l.target_type, l.target_id, r.token, r.tick_ms, r.attempt, r.owner, r.started_at, r.ended_at, r.detail, r.outcome
             FROM dblock_runs AS r
             STRAIGHT_JOIN config_log_quartz AS l ON r.target_type = l.target_type AND r.target_id = l.target_id
            WHERE r.outcome <> 'succeeded' AND r.run_no BETWEEN l.run_no - 999 AND l.run_no - 1
              AND (p_target_type IS NULL OR r.target_type = p_target_type)
                  AND (p_target_id IS NULL OR r.target_id = p_target_id)
            ORDER BY r.token DESC, r.target_type, r.target_id LIMIT v_limit)) AS runs
   ORDER BY token DESC, target_type, target_id LIMIT v_limit;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_force_unlock */;
-- +goose StatementBegin
-- proc_dm_force_unlock ends whatever grant or minimum hold a lock has, expired or not.
--
-- Returns one row: status ('released', or 'free' if there was nothing to end).
-- It also lowers to now a last tick, or a job's last skip, that is more than five minutes ahead.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_force_unlock(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_changed, v_ended BOOLEAN;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_force_unlock was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- 'none', not 'released': the holder's own release must answer 'lost'.
    -- Assignments see those before them: dblock_forced_token reads the old grant_state.
    -- A classic grant from before an upgrade has its receipt only in expire_date, and the next grant must avoid it.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    REPEAT
      UPDATE config_log_quartz
         SET dblock_forced_token = IF(grant_state = 'current', token, dblock_forced_token),
             grant_state = IF(grant_state = 'current', 'none', grant_state),
             request_id = IF(kind = 'classic', IFNULL(request_id, expire_date), request_id),
             expires_at = NULL, changed_at = UTC_TIMESTAMP(6), expire_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
             dblock_wake_ms = LEAST(dblock_wake_ms, 0), dblock_revision = dblock_revision + 1
       WHERE target_type = p_target_type AND target_id = p_target_id
             AND (IF((kind = 'lease' OR updated_by = 'dblock'), grant_state = 'current',
                     UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0))
                  OR (CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                           -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                           WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                           THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > UTC_TIMESTAMP(6)) IS TRUE);
      IF ROW_COUNT() > 0 THEN
        SET v_changed = TRUE;
      ELSE
        -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
        /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
        SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
         WHERE target_type = p_target_type AND target_id = p_target_id
               AND (IF((kind = 'lease' OR updated_by = 'dblock'), grant_state = 'current',
                       UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0))
                    OR (CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                             -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                             WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                             THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > UTC_TIMESTAMP(6)) IS TRUE)
           FOR UPDATE;
      END IF;
    UNTIL v_changed IS NOT NULL END REPEAT;
    SET v_ended = v_changed;

    -- No schedule named the lowered tick, so it gets no attempts. LEAST leaves NULL the columns of a lock that is no job.
    -- Assignments see those before them: tick_max_attempts reads the old last_tick_ms.
    REPEAT
      UPDATE config_log_quartz
         SET tick_max_attempts = IF(last_tick_ms > v_now_ms + 300000, 0, tick_max_attempts),
             last_tick_ms = IF(last_tick_ms > v_now_ms + 300000, v_now_ms, last_tick_ms),
             dblock_accounted_ms = LEAST(dblock_accounted_ms, v_now_ms),
             dblock_wake_ms = LEAST(dblock_wake_ms, 0), dblock_revision = dblock_revision + 1
       WHERE target_type = p_target_type AND target_id = p_target_id
             AND (last_tick_ms > v_now_ms + 300000 OR dblock_accounted_ms > v_now_ms + 300000);
      IF ROW_COUNT() > 0 THEN
        SET v_changed = TRUE;
      ELSE
        -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
        /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
        SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
         WHERE target_type = p_target_type AND target_id = p_target_id
               AND (last_tick_ms > v_now_ms + 300000 OR dblock_accounted_ms > v_now_ms + 300000)
           FOR UPDATE;
      END IF;
    UNTIL v_changed IS NOT NULL END REPEAT;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT IF(v_ended, 'released', 'free') AS status;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_forget */;
-- +goose StatementBegin
-- proc_dm_forget takes a retired job off proc_dm_jobs, or with a NULL id all the jobs of a type.
--
-- Returns one row: status ('forgotten', 'unknown' if no job matches, or 'live' if a live node
-- has one of them, and then none is forgotten), jobs (how many were forgotten, or are live).
-- The locks and their history stay.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_forget(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_id VARCHAR(128) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_decider, v_live, v_forgotten BIGINT DEFAULT 0;
  DECLARE v_changed BOOLEAN;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128) IS NOT TRUE OR (p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS FALSE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each, or a NULL id for the whole type';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE retired CURSOR FOR
      SELECT target_id, dblock_decider FROM config_log_quartz
       WHERE dblock_wake_ms >= 0 AND dblock_schedule IS NOT NULL
         AND target_type = p_target_type AND (p_target_id IS NULL OR target_id = p_target_id);
    DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_forget was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- The jobs are read before their nodes, so a node that comes later either counts as live or changes dblock_decider.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    OPEN retired;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT COUNT(DISTINCT target_id) INTO v_live
      FROM dblock_nodes AS n FORCE INDEX (by_seen) STRAIGHT_JOIN dblock_node_jobs AS d ON d.node = n.node
     WHERE target_type = p_target_type AND (p_target_id IS NULL OR target_id = p_target_id)
       AND left_ms IS NULL AND seen_ms > v_now_ms - 30000;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- One by one: an UPDATE of many that waited for one row would hold all that it had passed.
    -- The largest dblock_wake_ms means never. NULL would hide the job's skips from proc_dm_skips.
    WHILE v_live = 0 DO
      FETCH retired INTO v_id, v_decider;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      REPEAT
        UPDATE config_log_quartz
           SET dblock_schedule = NULL, dblock_zone = NULL, dblock_max_late_ms = NULL, dblock_plan = NULL, dblock_decider = NULL,
               dblock_next_ms = NULL, dblock_wake_ms = 9223372036854775807, dblock_triggers = NULL, dblock_revision = dblock_revision + 1
         WHERE target_type = p_target_type AND target_id = v_id AND dblock_decider = v_decider;
        IF ROW_COUNT() > 0 THEN
          SET v_changed = TRUE;
        ELSE
          -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
          /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
          SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
           WHERE target_type = p_target_type AND target_id = v_id AND dblock_decider = v_decider
             FOR UPDATE;
        END IF;
      UNTIL v_changed IS NOT NULL END REPEAT;
      SET v_forgotten = v_forgotten + v_changed;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END WHILE;
  END;

  SELECT CASE WHEN v_live > 0 THEN 'live' WHEN v_forgotten > 0 THEN 'forgotten' ELSE 'unknown' END AS status,
         v_live + v_forgotten AS jobs;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_guard */;
-- +goose StatementBegin
-- proc_dm_guard ties the caller's transaction to a lease. Call it last before COMMIT.
--
-- Returns nothing. The commit then comes before any successor's grant, or fails.
-- Raises 31004 if the grant is not current, and 31003 outside a transaction.
-- On any error it rolls the transaction back, so a caller that commits regardless commits nothing.
-- It cannot roll back an XA transaction: there the caller must send XA END and XA ROLLBACK.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_guard(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_token       BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_changed BOOLEAN;
  DECLARE v_joined, v_lost, v_xa BOOLEAN DEFAULT FALSE;
  DECLARE CONTINUE HANDLER FOR 1568 SET v_joined = TRUE; -- SET TRANSACTION raises 1568 inside a transaction
  DECLARE EXIT HANDLER FOR SQLEXCEPTION
  BEGIN
    DECLARE CONTINUE HANDLER FOR 1399 SET v_xa = TRUE; -- only its caller can roll an XA transaction back
    ROLLBACK AND NO CHAIN NO RELEASE;
    IF v_xa AND v_lost THEN
      RESIGNAL SET MESSAGE_TEXT = 'dblock: the lease is lost: send XA END and XA ROLLBACK, since this XA transaction is still open';
    END IF;
    RESIGNAL;
  END;
  SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF p_token IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: token is NULL: give the token that came with status ''acquired''';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;
  IF NOT v_joined THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31003,
      MESSAGE_TEXT = 'dblock: proc_dm_guard was called outside a transaction: call it after your writes, just before COMMIT';
  END IF;

  -- A read would pass on a stale snapshot, and Galera certifies only rows that change.
  -- By changed_at, a proc_dm_lock that waits for this transaction sees that its own snapshot is old.
  REPEAT
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    UPDATE config_log_quartz SET touches = touches + 1, changed_at = changed_at + INTERVAL 1 MICROSECOND
     WHERE target_type = p_target_type AND target_id = p_target_id
           AND token = p_token AND kind = 'lease' AND grant_state = 'current';
    IF ROW_COUNT() > 0 THEN
      SET v_changed = TRUE;
    ELSE
      -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
      /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
      SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
       WHERE target_type = p_target_type AND target_id = p_target_id
             AND token = p_token AND kind = 'lease' AND grant_state = 'current'
         FOR UPDATE;
    END IF;
  UNTIL v_changed IS NOT NULL END REPEAT;

  IF NOT v_changed THEN
    SET v_lost = TRUE;
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31004,
      MESSAGE_TEXT = 'dblock: the lease is lost, so the transaction was rolled back: stop, or acquire the lock again';
  END IF;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_hand_back */;
-- +goose StatementBegin
-- proc_dm_hand_back withdraws a request whose job never started, and undoes its grant if it has one.
--
-- Returns one row: status ('returned', or 'none' if the request has no current grant).
-- The run leaves the history and costs no attempt. The last tick stays, and can be begun again.
-- The request id is not granted afterwards, even to a call that is already waiting.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_hand_back(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_request_id  LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
  DECLARE v_digest VARBINARY(16) DEFAULT LEFT(SHA2(p_request_id, 256), 16);
  DECLARE v_token BIGINT;
  DECLARE v_is_run, v_changed BOOLEAN DEFAULT FALSE;
  -- The run before the one that is undone.
  DECLARE v_run_type, v_run_id, v_run_owner, v_run_outcome VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_run_detail VARCHAR(1024) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_run_slot, v_run_no, v_run_token, v_run_tick, v_run_attempt BIGINT;
  DECLARE v_run_started, v_run_ended DATETIME(6);

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF (LENGTH(p_request_id) BETWEEN 1 AND 255) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad request_id: give the one that the lock was asked for with, of 1 to 255 bytes';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_hand_back was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- This waits for a grant that is under way, and stops any that comes later.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    INSERT INTO config_log_quartz (id_key, target_type, target_id, dblock_void,
                                   token, changed_at, expire_date, created_by, created_date, updated_by, updated_date)
    VALUES (v_id_key, p_target_type, p_target_id, RIGHT(CONCAT(IFNULL(NULL, ''), v_digest, ','), 64 * 17),
            TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1, UTC_TIMESTAMP(6),
            NOW(), 'dblock', NOW(), 'dblock', NOW())
    ON DUPLICATE KEY UPDATE
      dblock_void = IF(LOCATE(v_digest, dblock_void), dblock_void, RIGHT(CONCAT(IFNULL(dblock_void, ''), v_digest, ','), 64 * 17));
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- The grant copied the run before it into the ring, from where that is put back. A lock's row has no word for
    -- abandoned: it shows such a run as running, under a token that is over.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT l.token, l.run_token <=> l.token, r.target_type, r.target_id, r.slot, l.run_no - 1, r.token, r.tick_ms, r.attempt,
           r.owner, r.started_at, r.ended_at, REPLACE(r.outcome, 'abandoned', 'running'), r.detail
      INTO v_token, v_is_run, v_run_type, v_run_id, v_run_slot, v_run_no, v_run_token, v_run_tick, v_run_attempt,
                              v_run_owner, v_run_started, v_run_ended, v_run_outcome, v_run_detail
      FROM config_log_quartz AS l
      LEFT JOIN dblock_runs AS r ON r.target_type = l.target_type AND r.target_id = l.target_id
                                AND r.slot = (l.run_no - 1) % 1000 AND r.run_no = l.run_no - 1
     WHERE l.target_type = p_target_type AND l.target_id = p_target_id
       AND request_id = p_request_id AND kind = 'lease' AND grant_state = 'current';
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    IF v_token IS NOT NULL THEN
      -- The token changes, so that a rival that has read the undone run decides again.
      -- The last tick gets its attempt back, unless an earlier run's cancel has used them all up.
      -- A trigger that the grant took goes back to the front of the list.
      -- Assignments see those before them: the attempt and the trigger are given back before the token and the run change.
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      REPEAT
        UPDATE config_log_quartz
           SET tick_attempts = IF(v_is_run AND run_tick_ms = last_tick_ms AND (tick_attempts = run_attempt OR dblock_cancel_token = token),
                                  run_attempt - 1, tick_attempts),
               dblock_triggers = IF(FIND_IN_SET(v_token, dblock_triggered) AND NOT (FIND_IN_SET(IFNULL(run_tick_ms, 'now'), IFNULL(dblock_triggers, '')) > 0),
                                    CONCAT(IFNULL(run_tick_ms, 'now'), ',', IFNULL(dblock_triggers, '')), dblock_triggers),
               dblock_wake_ms = LEAST(dblock_wake_ms, 0), dblock_revision = dblock_revision + 1,
               token = v_token + 1, grant_state = 'none', granted_at = NULL, changed_at = UTC_TIMESTAMP(6),
               expires_at = DATE '1970-01-01', expire_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
               run_no = IF(v_is_run, v_run_no, run_no), run_token = IF(v_is_run, v_run_token, run_token),
               run_tick_ms = IF(v_is_run, v_run_tick, run_tick_ms), run_attempt = IF(v_is_run, v_run_attempt, run_attempt),
               run_owner = IF(v_is_run, v_run_owner, run_owner), run_started_at = IF(v_is_run, v_run_started, run_started_at),
               run_ended_at = IF(v_is_run, v_run_ended, run_ended_at), run_outcome = IF(v_is_run, v_run_outcome, run_outcome),
               run_detail = IF(v_is_run, v_run_detail, run_detail),
               dblock_run_name = IF(v_is_run, CONCAT(RPAD(v_run_type, 128, ' '), RTRIM(v_run_id)), dblock_run_name)
         WHERE target_type = p_target_type AND target_id = p_target_id AND token = v_token AND kind = 'lease' AND grant_state = 'current';
        IF ROW_COUNT() > 0 THEN
          SET v_changed = TRUE;
        ELSE
          -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
          /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
          SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
           WHERE target_type = p_target_type AND target_id = p_target_id AND token = v_token AND kind = 'lease' AND grant_state = 'current'
             FOR UPDATE;
        END IF;
      UNTIL v_changed IS NOT NULL END REPEAT;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;
  END;

  SELECT IF(v_changed, 'returned', 'none') AS status;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_history */;
-- +goose StatementBegin
-- proc_dm_history lists runs, newest first. A NULL type, id or max_rows matches all.
--
-- Returns a row for each run: target_type, target_id, tick_ms, attempt, owner, started_ms,
-- ended_ms, outcome ('running', 'succeeded', 'failed' or 'abandoned'), detail.
-- Each lock keeps its last 1,000 runs. A run that is running or abandoned has no ended_ms.
-- It joins an open transaction, and otherwise leaves none.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_history(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_max_rows    BIGINT
)
READS SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_limit BIGINT DEFAULT LEAST(IFNULL(p_max_rows, 2147483647), 2147483647);
  DECLARE v_floor BIGINT DEFAULT 0;
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS FALSE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each, or NULL for all';
  END IF;
  IF p_max_rows < 1 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad max_rows: give 1 or more, or NULL for all';
  END IF;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  -- The floor is a token at or above which there are enough runs, so that older ones need not be read or sorted.
  -- The index on run_token gives one from the locks that ran last, and their earlier runs may raise it.
  IF p_max_rows IS NOT NULL THEN
    SELECT IF(COUNT(*) = v_limit, MIN(run_token), v_floor) INTO v_floor
      FROM (SELECT run_token FROM config_log_quartz
             WHERE run_token >= v_floor
               AND (p_target_type IS NULL OR config_log_quartz.target_type = p_target_type)
                   AND (p_target_id IS NULL OR config_log_quartz.target_id = p_target_id)
             ORDER BY run_token DESC LIMIT v_limit) AS newest;
    SELECT IF(COUNT(*) = v_limit, MIN(token), v_floor) INTO v_floor
      FROM (SELECT r.token
              FROM config_log_quartz AS l
              STRAIGHT_JOIN dblock_runs AS r ON r.target_type = l.target_type AND r.target_id = l.target_id
             WHERE l.run_token >= v_floor AND r.token >= v_floor AND r.run_no BETWEEN l.run_no - 999 AND l.run_no - 1
               AND (p_target_type IS NULL OR l.target_type = p_target_type)
                   AND (p_target_id IS NULL OR l.target_id = p_target_id)
             ORDER BY r.token DESC LIMIT v_limit) AS newest;
  END IF;

  -- The latest run is in the lock's row. A copy of it in dblock_runs may be out of date, and is passed over.
  SELECT target_type, target_id, tick_ms, attempt, owner,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', started_at) DIV 1000 AS started_ms,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', ended_at) DIV 1000 AS ended_ms,
         outcome, detail
    FROM (SELECT target_type, target_id, run_token AS token, run_tick_ms AS tick_ms, run_attempt AS attempt,
                 run_owner AS owner, run_started_at AS started_at, run_ended_at AS ended_at, run_detail AS detail,
                 IF(run_outcome = 'running' AND (run_token = token AND expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE,
                    'abandoned', run_outcome) AS outcome
            FROM config_log_quartz
           WHERE run_token >= v_floor
             AND (p_target_type IS NULL OR config_log_quartz.target_type = p_target_type)
                 AND (p_target_id IS NULL OR config_log_quartz.target_id = p_target_id)
          UNION ALL
          SELECT l.target_type, l.target_id, r.token, r.tick_ms, r.attempt, r.owner, r.started_at, r.ended_at, r.detail, r.outcome
            FROM config_log_quartz AS l
            STRAIGHT_JOIN dblock_runs AS r ON r.target_type = l.target_type AND r.target_id = l.target_id
           WHERE l.run_token >= v_floor AND r.token >= v_floor AND r.run_no BETWEEN l.run_no - 999 AND l.run_no - 1
             AND (p_target_type IS NULL OR l.target_type = p_target_type)
                 AND (p_target_id IS NULL OR l.target_id = p_target_id)) AS runs
   ORDER BY token DESC, target_type, target_id LIMIT v_limit;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_jobs */;
-- +goose StatementBegin
-- proc_dm_jobs lists declared jobs by name. A NULL type or id matches all.
--
-- Returns a row for each job: target_type, target_id, schedule, zone, state, next_tick_ms, last_tick_ms,
-- last_outcome, last_success_ms, nodes, drift, stuck, max_late_ms, now_ms, plan, accounted_ms,
-- run_started_ms, run_owner, paused_ms.
-- state is the first that applies of 'paused', 'overdue', 'skipped', 'running', 'failed' and 'ok'.
-- next_tick_ms is the first tick not yet begun or skipped. It is NULL if the schedule has ended, and
-- from when another caller begins that tick until a node has worked out the next.
-- stuck is 1 while the job's ticks are more than five minutes ahead of the clock, which makes it overdue.
-- run_started_ms and run_owner are NULL unless a run is going on, and paused_ms unless the job is paused.
-- plan and accounted_ms are for dblock's own use.
-- It joins an open transaction, and otherwise leaves none.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_jobs(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
READS SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS FALSE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each, or NULL for all';
  END IF;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  -- Equal digests mean equal declarations.
  SELECT target_type, target_id, dblock_schedule AS `schedule`, dblock_zone AS zone,
         CASE WHEN pause_reason IS NOT NULL THEN 'paused'
              WHEN stuck OR next_tick_ms < v_now_ms - LEAST(IFNULL(dblock_max_late_ms, 60000), 60000) THEN 'overdue'
              WHEN skipped THEN 'skipped'
              WHEN last_outcome = 'running' THEN 'running'
              WHEN last_outcome <> 'succeeded' THEN 'failed'
              ELSE 'ok' END AS state,
         next_tick_ms, last_tick_ms, last_outcome, last_success_ms,
         (SELECT COUNT(*)
            FROM dblock_nodes AS n FORCE INDEX (by_seen) STRAIGHT_JOIN dblock_node_jobs AS d FORCE INDEX (PRIMARY) ON d.node = n.node
                 WHERE d.target_type = jobs.target_type AND d.target_id = jobs.target_id
                   AND left_ms IS NULL AND seen_ms > v_now_ms - 30000) AS nodes,
         (SELECT IFNULL(MIN(digest) <> MAX(digest), FALSE)
            FROM dblock_nodes AS n FORCE INDEX (by_seen) STRAIGHT_JOIN dblock_node_jobs AS d FORCE INDEX (PRIMARY) ON d.node = n.node
                 WHERE d.target_type = jobs.target_type AND d.target_id = jobs.target_id
                   AND left_ms IS NULL AND seen_ms > v_now_ms - 30000) AS drift,
         stuck, dblock_max_late_ms AS max_late_ms, v_now_ms AS now_ms, dblock_plan AS plan, dblock_accounted_ms AS accounted_ms,
         IF(last_outcome = 'running', TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', run_started_at) DIV 1000, NULL) AS run_started_ms,
         IF(last_outcome = 'running', run_owner, NULL) AS run_owner, paused_ms
    FROM (SELECT target_type, target_id, dblock_schedule, dblock_zone, dblock_max_late_ms, dblock_plan, dblock_accounted_ms,
                 pause_reason, last_tick_ms, run_started_at, run_owner,
                 -- Schema version 2 did not record when a pause began.
                 IF(pause_reason IS NULL, NULL, IFNULL(dblock_paused_ms, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', changed_at) DIV 1000)) AS paused_ms,
                 CASE WHEN tick_attempts = 0 AND tick_max_attempts > 0 THEN last_tick_ms
                      WHEN dblock_next_ms > IFNULL(last_tick_ms, -1) THEN dblock_next_ms END AS next_tick_ms,
                 GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms) > v_now_ms + 300000 AS stuck,
                 -- The last skip is after the last tick, or is that tick if it was handed back, and no forced unlock has undone it.
                 dblock_skip_last_ms BETWEEN IFNULL(last_tick_ms + (tick_attempts > 0), 0) AND dblock_accounted_ms AS skipped,
                 IF(run_outcome = 'running' AND (run_token = token AND expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE,
                    'abandoned', run_outcome) AS last_outcome,
                 TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', last_success_at) DIV 1000 AS last_success_ms
            FROM config_log_quartz
           WHERE dblock_wake_ms >= 0 AND dblock_schedule IS NOT NULL
             AND (p_target_type IS NULL OR config_log_quartz.target_type = p_target_type)
                 AND (p_target_id IS NULL OR config_log_quartz.target_id = p_target_id)) AS jobs
   ORDER BY target_type, target_id;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;
-- +goose StatementEnd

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

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_node_account */;
-- +goose StatementBegin
-- proc_dm_node_account writes the state of a batch of jobs: their plans, their skips and what comes next.
--
-- The batch is as for proc_dm_node_declare. A number of -1 stands for NULL.
-- A row is written only if it is as the node saw it, so that no tick is skipped twice, or skipped after it began.
-- It then has p_revision, a large random number. A row that a transaction has locked is passed over, or on MySQL 5.7 waited for.
-- Returns a row for each job that was written: n, its place in the batch.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_node_account(
  IN p_count           BIGINT,
  IN p_types           LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_ids             LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  -- What the node saw.
  IN p_revisions       LONGBLOB,
  IN p_last_ticks      LONGBLOB,
  IN p_tick_attempts   LONGBLOB,
  -- What it writes.
  IN p_revision        BIGINT,
  IN p_schedules       LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_zones           LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_max_late_ms     LONGBLOB,
  IN p_plans           LONGBLOB,
  IN p_deciders        LONGBLOB,
  IN p_accounted_ms    LONGBLOB,
  IN p_next_ms         LONGBLOB,
  IN p_wake_ms         LONGBLOB,
  IN p_max_attempts    LONGBLOB,
  IN p_triggers        LONGBLOB,
  IN p_skip_nos        LONGBLOB,
  IN p_skip_first_ms   LONGBLOB,
  IN p_skip_last_ms    LONGBLOB,
  IN p_skip_ticks      LONGBLOB,
  IN p_skip_reasons    LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_skip_timetables LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_type BIGINT DEFAULT CHAR_LENGTH(p_types) DIV NULLIF(p_count, 0);
  DECLARE v_id BIGINT DEFAULT CHAR_LENGTH(p_ids) DIV NULLIF(p_count, 0);
  DECLARE v_schedule BIGINT DEFAULT CHAR_LENGTH(p_schedules) DIV NULLIF(p_count, 0);
  DECLARE v_zone BIGINT DEFAULT CHAR_LENGTH(p_zones) DIV NULLIF(p_count, 0);
  DECLARE v_plan BIGINT DEFAULT CHAR_LENGTH(p_plans) DIV NULLIF(p_count, 0);
  DECLARE v_triggers BIGINT DEFAULT CHAR_LENGTH(p_triggers) DIV NULLIF(p_count, 0);
  DECLARE v_reason BIGINT DEFAULT CHAR_LENGTH(p_skip_reasons) DIV NULLIF(p_count, 0);
  DECLARE v_timetable BIGINT DEFAULT CHAR_LENGTH(p_skip_timetables) DIV NULLIF(p_count, 0);
  DECLARE v_open, v_new_skips BIGINT UNSIGNED; -- a bit for each job

  IF (p_count BETWEEN 1 AND 64 AND v_type BETWEEN 1 AND 128 AND v_id BETWEEN 1 AND 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad batch: give a count of 1 to 64, and that many names of 1 to 128 characters a part';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_node_account was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- The second set is of the jobs that start a new record of skips, and had one before.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    SELECT BIT_OR((TRUE) << dblock_n),
           BIT_OR((dblock_skip_no > 0 AND dblock_skip_no < CAST(MID(p_skip_nos, dblock_n * 20 + 1, 20) AS SIGNED)) << dblock_n)
      INTO v_open, v_new_skips
      FROM (SELECT DISTINCT dblock_n FROM dblock_cells WHERE dblock_n < p_count) AS batch -- a copy, which FOR UPDATE does not lock
      STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
         ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
      WHERE dblock_revision = CAST(MID(p_revisions, dblock_n * 20 + 1, 20) AS SIGNED)
      /*!80001 FOR UPDATE SKIP LOCKED */ /*M!100600 FOR UPDATE SKIP LOCKED */;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- A new record of skips overwrites the latest, so that is copied first.
    IF v_new_skips > 0 THEN
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      INSERT INTO dblock_skips (target_type, target_id, slot, skip_no, first_ms, last_ms, ticks, reason, timetable)
      SELECT l.target_type, l.target_id, dblock_skip_no % 1000, dblock_skip_no, dblock_skip_first_ms, dblock_skip_last_ms,
             dblock_skip_ticks, dblock_skip_reason, dblock_skip_timetable
        FROM dblock_cells
             STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
                ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
             WHERE dblock_n < p_count AND v_new_skips >> dblock_n & 1
      ON DUPLICATE KEY UPDATE skip_no = VALUES(skip_no), first_ms = VALUES(first_ms), last_ms = VALUES(last_ms),
                              ticks = VALUES(ticks), reason = VALUES(reason), timetable = VALUES(timetable);
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;

    IF v_open > 0 THEN
      IF VERSION() NOT LIKE '5.%' THEN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        /*M!100102 SET STATEMENT sql_safe_updates = OFF FOR */ -- MariaDB takes the walk through the batch for a full scan
        UPDATE dblock_cells FORCE INDEX (PRIMARY)
          STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
             ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
           SET dblock_revision = p_revision,
               dblock_schedule = RTRIM(MID(p_schedules, dblock_n * v_schedule + 1, v_schedule)),
               dblock_zone = RTRIM(MID(p_zones, dblock_n * v_zone + 1, v_zone)),
               dblock_max_late_ms = NULLIF(CAST(MID(p_max_late_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
               dblock_plan = RTRIM(MID(p_plans, dblock_n * v_plan + 1, v_plan)),
               dblock_decider = CAST(MID(p_deciders, dblock_n * 20 + 1, 20) AS SIGNED),
               dblock_accounted_ms = CAST(MID(p_accounted_ms, dblock_n * 20 + 1, 20) AS SIGNED),
               dblock_next_ms = NULLIF(CAST(MID(p_next_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
               dblock_wake_ms = CAST(MID(p_wake_ms, dblock_n * 20 + 1, 20) AS SIGNED),
               tick_max_attempts = CAST(MID(p_max_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
               dblock_triggers = NULLIF(RTRIM(MID(p_triggers, dblock_n * v_triggers + 1, v_triggers)), ''),
               dblock_skip_no = CAST(MID(p_skip_nos, dblock_n * 20 + 1, 20) AS SIGNED),
               dblock_skip_first_ms = NULLIF(CAST(MID(p_skip_first_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
               dblock_skip_last_ms = NULLIF(CAST(MID(p_skip_last_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
               dblock_skip_ticks = CAST(MID(p_skip_ticks, dblock_n * 20 + 1, 20) AS SIGNED),
               dblock_skip_reason = RTRIM(MID(p_skip_reasons, dblock_n * v_reason + 1, v_reason)),
               dblock_skip_timetable = RTRIM(MID(p_skip_timetables, dblock_n * v_timetable + 1, v_timetable))
         WHERE dblock_n < p_count AND v_open >> dblock_n & 1
           AND dblock_revision = CAST(MID(p_revisions, dblock_n * 20 + 1, 20) AS SIGNED)
               AND IFNULL(last_tick_ms, -1) = CAST(MID(p_last_ticks, dblock_n * 20 + 1, 20) AS SIGNED)
               AND tick_attempts = CAST(MID(p_tick_attempts, dblock_n * 20 + 1, 20) AS SIGNED);
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      ELSE
        -- The same, row by row: in MySQL 5.7, a join's UPDATE writes garbage to a table whose key is this long.
        BEGIN
          DECLARE dblock_n INT DEFAULT 0;
          WHILE dblock_n < p_count DO
            IF dblock_n < p_count AND v_open >> dblock_n & 1 THEN
              SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
              UPDATE config_log_quartz AS l
                 SET dblock_revision = p_revision,
                     dblock_schedule = RTRIM(MID(p_schedules, dblock_n * v_schedule + 1, v_schedule)),
                     dblock_zone = RTRIM(MID(p_zones, dblock_n * v_zone + 1, v_zone)),
                     dblock_max_late_ms = NULLIF(CAST(MID(p_max_late_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
                     dblock_plan = RTRIM(MID(p_plans, dblock_n * v_plan + 1, v_plan)),
                     dblock_decider = CAST(MID(p_deciders, dblock_n * 20 + 1, 20) AS SIGNED),
                     dblock_accounted_ms = CAST(MID(p_accounted_ms, dblock_n * 20 + 1, 20) AS SIGNED),
                     dblock_next_ms = NULLIF(CAST(MID(p_next_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
                     dblock_wake_ms = CAST(MID(p_wake_ms, dblock_n * 20 + 1, 20) AS SIGNED),
                     tick_max_attempts = CAST(MID(p_max_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
                     dblock_triggers = NULLIF(RTRIM(MID(p_triggers, dblock_n * v_triggers + 1, v_triggers)), ''),
                     dblock_skip_no = CAST(MID(p_skip_nos, dblock_n * 20 + 1, 20) AS SIGNED),
                     dblock_skip_first_ms = NULLIF(CAST(MID(p_skip_first_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
                     dblock_skip_last_ms = NULLIF(CAST(MID(p_skip_last_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
                     dblock_skip_ticks = CAST(MID(p_skip_ticks, dblock_n * 20 + 1, 20) AS SIGNED),
                     dblock_skip_reason = RTRIM(MID(p_skip_reasons, dblock_n * v_reason + 1, v_reason)),
                     dblock_skip_timetable = RTRIM(MID(p_skip_timetables, dblock_n * v_timetable + 1, v_timetable))
               WHERE l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
                 AND dblock_revision = CAST(MID(p_revisions, dblock_n * 20 + 1, 20) AS SIGNED)
                     AND IFNULL(last_tick_ms, -1) = CAST(MID(p_last_ticks, dblock_n * 20 + 1, 20) AS SIGNED)
                     AND tick_attempts = CAST(MID(p_tick_attempts, dblock_n * 20 + 1, 20) AS SIGNED);
              IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
            END IF;
            SET dblock_n = dblock_n + 1;
          END WHILE;
        END;
      END IF;
    END IF;

    -- Other procedures may have counted the revision on since.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT dblock_n AS n FROM dblock_cells
      STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
         ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
     WHERE dblock_n < p_count AND dblock_revision BETWEEN p_revision AND p_revision + 1000;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_node_claim */;
-- +goose StatementBegin
-- proc_dm_node_claim is proc_dm_begin_run for a batch of jobs whose ticks are due.
--
-- The batch is as for proc_dm_node_declare. p_tokens, p_outcomes and p_revisions are what the node saw:
-- a row that has changed since is not granted. A row that a transaction has locked is passed over, or on
-- MySQL 5.7 waited for. p_next_ms is the first tick that waits afterwards, or -1.
-- Returns a row for each grant: n (its place in the batch), token, expires_ms, now_ms.
-- The same p_request_id again returns the same grants, while they are current.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_node_claim(
  IN p_count        BIGINT,
  IN p_types        LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_ids          LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tokens       LONGBLOB,
  IN p_outcomes     LONGBLOB,
  IN p_revisions    LONGBLOB,
  IN p_ticks        LONGBLOB,
  IN p_attempts     LONGBLOB,
  IN p_max_attempts LONGBLOB,
  IN p_ttl_ms       LONGBLOB,
  IN p_next_ms      LONGBLOB,
  IN p_wake_ms      LONGBLOB,
  IN p_owner        LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_request_id   LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_type BIGINT DEFAULT CHAR_LENGTH(p_types) DIV NULLIF(p_count, 0);
  DECLARE v_id BIGINT DEFAULT CHAR_LENGTH(p_ids) DIV NULLIF(p_count, 0);
  DECLARE v_now DATETIME(6) DEFAULT UTC_TIMESTAMP(6);
  DECLARE v_owner VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT LEFT(p_owner, 255);
  DECLARE v_request VARBINARY(255) DEFAULT LEFT(p_request_id, 255);
  DECLARE v_open BIGINT UNSIGNED; -- a bit for each job

  IF (p_count BETWEEN 1 AND 64 AND v_type BETWEEN 1 AND 128 AND v_id BETWEEN 1 AND 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad batch: give a count of 1 to 64, and that many names of 1 to 128 characters a part';
  END IF;
  IF (CHAR_LENGTH(p_owner) <= 255 AND LENGTH(p_request_id) BETWEEN 1 AND 255) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad owner or request_id: give an owner of at most 255 characters and a request_id of 1 to 255 bytes';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_node_claim was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    SELECT BIT_OR((TRUE) << dblock_n) INTO v_open
      FROM (SELECT DISTINCT dblock_n FROM dblock_cells WHERE dblock_n < p_count) AS batch -- a copy, which FOR UPDATE does not lock
      STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
         ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
      WHERE token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED)
            AND dblock_revision = CAST(MID(p_revisions, dblock_n * 20 + 1, 20) AS SIGNED)
      /*!80001 FOR UPDATE SKIP LOCKED */ /*M!100600 FOR UPDATE SKIP LOCKED */;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- The grant overwrites the latest run, so that is copied first.
    IF v_open > 0 THEN
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      INSERT INTO dblock_runs (target_type, target_id, slot, run_no, token, tick_ms, attempt, owner, started_at, ended_at, outcome, detail)
      SELECT IFNULL(RTRIM(LEFT(dblock_run_name, 128)), l.target_type), IFNULL(MID(dblock_run_name, 129), l.target_id),
             l.run_no % 1000, l.run_no, run_token, run_tick_ms, run_attempt, run_owner, run_started_at, run_ended_at,
             REPLACE(run_outcome, 'running', 'abandoned'), run_detail
        FROM dblock_cells
        STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
           ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
       WHERE dblock_n < p_count AND v_open >> dblock_n & 1 AND l.token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND run_outcome IS NOT NULL
      -- A slow caller's copy must not replace a later run, or an outcome that is final.
      -- The slot remembers the latest tick that it has lost. One with the same run_no was handed back, and is no loss.
      -- Assignments see those before them: the old tick_ms and run_no are read first, and token is written last.
      ON DUPLICATE KEY UPDATE
        evicted_tick_ms = IF(VALUES(token) > dblock_runs.token AND VALUES(run_no) <> dblock_runs.run_no
                               AND dblock_runs.tick_ms > IFNULL(dblock_runs.evicted_tick_ms, -1),
                             dblock_runs.tick_ms, dblock_runs.evicted_tick_ms),
        target_type = IF(VALUES(token) > dblock_runs.token, VALUES(target_type), dblock_runs.target_type),
        target_id = IF(VALUES(token) > dblock_runs.token, VALUES(target_id), dblock_runs.target_id),
        run_no = IF(VALUES(token) > dblock_runs.token, VALUES(run_no), dblock_runs.run_no),
        tick_ms = IF(VALUES(token) > dblock_runs.token, VALUES(tick_ms), dblock_runs.tick_ms),
        attempt = IF(VALUES(token) > dblock_runs.token, VALUES(attempt), dblock_runs.attempt),
        owner = IF(VALUES(token) > dblock_runs.token, VALUES(owner), dblock_runs.owner),
        started_at = IF(VALUES(token) > dblock_runs.token, VALUES(started_at), dblock_runs.started_at),
        ended_at = IF(VALUES(token) > dblock_runs.token OR (VALUES(token) = dblock_runs.token AND dblock_runs.outcome = 'abandoned'), VALUES(ended_at), dblock_runs.ended_at),
        detail = IF(VALUES(token) > dblock_runs.token OR (VALUES(token) = dblock_runs.token AND dblock_runs.outcome = 'abandoned'), VALUES(detail), dblock_runs.detail),
        outcome = IF(VALUES(token) > dblock_runs.token OR (VALUES(token) = dblock_runs.token AND dblock_runs.outcome = 'abandoned'), VALUES(outcome), dblock_runs.outcome),
        token = IF(VALUES(token) > dblock_runs.token, VALUES(token), dblock_runs.token);
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;

    -- A call that sat through a stall grants nothing: its caller may be gone, and what is due may have changed.
    IF v_open > 0 AND UTC_TIMESTAMP(6) < v_now + INTERVAL 3 SECOND THEN
      IF VERSION() NOT LIKE '5.%' THEN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        /*M!100102 SET STATEMENT sql_safe_updates = OFF FOR */ -- MariaDB takes the walk through the batch for a full scan
        UPDATE dblock_cells FORCE INDEX (PRIMARY)
          STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
             ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
           SET token = GREATEST(CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
               kind = 'lease', grant_state = 'current', owner = v_owner, request_id = NULLIF(v_request, ''),
               granted_at = v_now, changed_at = v_now, expires_at = v_now + INTERVAL CAST(MID(p_ttl_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND,
               expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_now + INTERVAL CAST(MID(p_ttl_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND) + 1, 2147483647)),
               lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
               run_no = run_no + 1, run_token = GREATEST(CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
               run_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED), run_attempt = CAST(MID(p_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
               run_owner = v_owner, run_started_at = v_now, run_ended_at = NULL, run_outcome = 'running', run_detail = NULL,
               dblock_run_name = CONCAT(RPAD(MID(p_types, dblock_n * v_type + 1, v_type), 128, ' '), RTRIM(MID(p_ids, dblock_n * v_id + 1, v_id))),
               last_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED), tick_succeeded = FALSE,
               tick_attempts = CAST(MID(p_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
               tick_max_attempts = CAST(MID(p_max_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
               dblock_accounted_ms = GREATEST(dblock_accounted_ms, CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED)),
               dblock_next_ms = NULLIF(CAST(MID(p_next_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
               dblock_wake_ms = CAST(MID(p_wake_ms, dblock_n * 20 + 1, 20) AS SIGNED),
               dblock_revision = dblock_revision + 1
         WHERE dblock_n < p_count AND v_open >> dblock_n & 1
           AND token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND pause_reason IS NULL
               AND NOT ((dblock_void IS NOT NULL AND LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void)) IS TRUE)
               AND NOT ((CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                              -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                              WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                              THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > v_now) IS TRUE)
               AND dblock_revision = CAST(MID(p_revisions, dblock_n * 20 + 1, 20) AS SIGNED)
               -- run_outcome + 0 is its number in the ENUM.
               AND IFNULL(run_outcome + 0, -1) = CAST(MID(p_outcomes, dblock_n * 20 + 1, 20) AS SIGNED)
               -- The tick is the last one, with attempts left, or a later one that is due and not skipped.
               AND IF(last_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED),
                      NOT tick_succeeded AND tick_attempts < CAST(MID(p_max_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
                      CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED) BETWEEN GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms) + 1
                        AND TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now) DIV 1000);
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      ELSE
        -- The same, row by row: in MySQL 5.7, a join's UPDATE writes garbage to a table whose key is this long.
        BEGIN
          DECLARE dblock_n INT DEFAULT 0;
          WHILE dblock_n < p_count DO
            IF dblock_n < p_count AND v_open >> dblock_n & 1 THEN
              SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
              UPDATE config_log_quartz AS l
                 SET token = GREATEST(CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
                     kind = 'lease', grant_state = 'current', owner = v_owner, request_id = NULLIF(v_request, ''),
                     granted_at = v_now, changed_at = v_now, expires_at = v_now + INTERVAL CAST(MID(p_ttl_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND,
                     expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_now + INTERVAL CAST(MID(p_ttl_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND) + 1, 2147483647)),
                     lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
                     run_no = run_no + 1, run_token = GREATEST(CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
                     run_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED), run_attempt = CAST(MID(p_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
                     run_owner = v_owner, run_started_at = v_now, run_ended_at = NULL, run_outcome = 'running', run_detail = NULL,
                     dblock_run_name = CONCAT(RPAD(MID(p_types, dblock_n * v_type + 1, v_type), 128, ' '), RTRIM(MID(p_ids, dblock_n * v_id + 1, v_id))),
                     last_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED), tick_succeeded = FALSE,
                     tick_attempts = CAST(MID(p_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
                     tick_max_attempts = CAST(MID(p_max_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
                     dblock_accounted_ms = GREATEST(dblock_accounted_ms, CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED)),
                     dblock_next_ms = NULLIF(CAST(MID(p_next_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
                     dblock_wake_ms = CAST(MID(p_wake_ms, dblock_n * 20 + 1, 20) AS SIGNED),
                     dblock_revision = dblock_revision + 1
               WHERE l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
                 AND token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND pause_reason IS NULL
                     AND NOT ((dblock_void IS NOT NULL AND LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void)) IS TRUE)
                     AND NOT ((CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                                    -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                                    WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                                    THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > v_now) IS TRUE)
                     AND dblock_revision = CAST(MID(p_revisions, dblock_n * 20 + 1, 20) AS SIGNED)
                     -- run_outcome + 0 is its number in the ENUM.
                     AND IFNULL(run_outcome + 0, -1) = CAST(MID(p_outcomes, dblock_n * 20 + 1, 20) AS SIGNED)
                     -- The tick is the last one, with attempts left, or a later one that is due and not skipped.
                     AND IF(last_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED),
                            NOT tick_succeeded AND tick_attempts < CAST(MID(p_max_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
                            CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED) BETWEEN GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms) + 1
                              AND TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now) DIV 1000);
              IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
            END IF;
            SET dblock_n = dblock_n + 1;
          END WHILE;
        END;
      END IF;
    END IF;

    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT dblock_n AS n, token, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', expires_at) DIV 1000 AS expires_ms,
           TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms
      FROM dblock_cells
      STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
         ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
     WHERE dblock_n < p_count AND request_id = p_request_id AND kind = 'lease' AND grant_state = 'current';
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_node_declare */;
-- +goose StatementBegin
-- proc_dm_node_declare says that a node has a batch of jobs, and gives each a lock row if it has none.
--
-- A batch is p_count cells in each list. Names are padded with spaces to one width, and numbers have 20 digits.
-- The last batch of a declaration, which may be empty, gives p_oldest_ms and p_latest_ms, the range of the
-- node's declared_ms: jobs that it declared earlier are withdrawn. With a NULL node, only the rows are made.
-- Returns one row: jobs (after the last batch, how many the node has).
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_node_declare(
  IN p_count       BIGINT,
  IN p_types       LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_ids         LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_jobs        LONGBLOB,
  IN p_since_ms    LONGBLOB,
  IN p_declared_ms LONGBLOB,
  IN p_digests     LONGBLOB,
  IN p_node        BIGINT,
  IN p_oldest_ms   BIGINT,
  IN p_latest_ms   BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_type BIGINT DEFAULT CHAR_LENGTH(p_types) DIV NULLIF(p_count, 0);
  DECLARE v_id BIGINT DEFAULT CHAR_LENGTH(p_ids) DIV NULLIF(p_count, 0);
  DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
  DECLARE v_cells, v_jobs, v_rank, v_node_rank, v_oldest_ms BIGINT;
  DECLARE v_missing BIGINT UNSIGNED;
  DECLARE v_named BOOLEAN;

  IF NOT p_count <=> 0 THEN
    IF (p_count BETWEEN 1 AND 64 AND v_type BETWEEN 1 AND 128 AND v_id BETWEEN 1 AND 128) IS NOT TRUE THEN
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
        MESSAGE_TEXT = 'dblock: bad batch: give a count of 1 to 64, and that many names of 1 to 128 characters a part';
    END IF;
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_node_declare was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- The numbers are put in here, before any batch needs them, so that a copy of the schema without rows works too.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT COUNT(*) INTO v_cells FROM dblock_cells;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    WHILE v_cells < 64 DO
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      INSERT INTO dblock_cells (dblock_n) VALUES (v_cells), (v_cells + 1), (v_cells + 2), (v_cells + 3)
      ON DUPLICATE KEY UPDATE dblock_n = dblock_n;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      SET v_cells = v_cells + 4;
    END WHILE;

    -- A plain read finds the missing rows, a bit for each: inserting one that exists would wait for it.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT BIT_OR((l.target_id IS NULL) << dblock_n),
           MIN(MID(p_types, dblock_n * v_type + 1, v_type) <> '' AND MID(p_ids, dblock_n * v_id + 1, v_id) <> ''),
           MAX(CAST(MID(p_declared_ms, dblock_n * 20 + 1, 20) AS SIGNED))
      INTO v_missing, v_named, v_rank
      FROM dblock_cells
      LEFT JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
        ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
     WHERE dblock_n < p_count;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    IF NOT v_named THEN
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
        MESSAGE_TEXT = 'dblock: bad batch: give a count of 1 to 64, and that many names of 1 to 128 characters a part';
    ELSEIF v_missing > 0 THEN
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      INSERT INTO config_log_quartz (id_key, target_type, target_id,
                                     token, changed_at, expire_date, created_by, created_date, updated_by, updated_date)
      SELECT CONCAT(LEFT(v_id_key, 34), LPAD(dblock_n, 2, '0')),
             RTRIM(MID(p_types, dblock_n * v_type + 1, v_type)), RTRIM(MID(p_ids, dblock_n * v_id + 1, v_id)),
             TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1, UTC_TIMESTAMP(6),
             NOW(), 'dblock', NOW(), 'dblock', NOW()
        FROM dblock_cells WHERE dblock_n < p_count AND v_missing >> dblock_n & 1
      ON DUPLICATE KEY UPDATE token = token;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;

    IF p_node IS NOT NULL THEN
      -- Until its last batch, the node's declared_ms is just below that of its jobs. So the others know that it may
      -- outrank them, and should it die, that there is something to clear away. Only the first batch locks its row.
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      SELECT MAX(declared_ms) INTO v_node_rank FROM dblock_nodes WHERE node = p_node;
      IF v_node_rank < v_rank - 1 THEN
        UPDATE dblock_nodes SET declared_ms = v_rank - 1 WHERE node = p_node;
      END IF;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      INSERT INTO dblock_node_jobs (target_type, target_id, node, job, since_ms, declared_ms, digest)
      SELECT RTRIM(MID(p_types, dblock_n * v_type + 1, v_type)), RTRIM(MID(p_ids, dblock_n * v_id + 1, v_id)), p_node,
             CAST(MID(p_jobs, dblock_n * 20 + 1, 20) AS SIGNED), CAST(MID(p_since_ms, dblock_n * 20 + 1, 20) AS SIGNED),
             CAST(MID(p_declared_ms, dblock_n * 20 + 1, 20) AS SIGNED), CAST(MID(p_digests, dblock_n * 20 + 1, 20) AS SIGNED)
        FROM dblock_cells WHERE dblock_n < p_count
      ON DUPLICATE KEY UPDATE job = VALUES(job), since_ms = VALUES(since_ms), declared_ms = VALUES(declared_ms), digest = VALUES(digest);
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;

    -- MariaDB can skip a statement that is killed. The DELETE is checked here, and the node's next report checks the rest.
    IF p_latest_ms IS NOT NULL THEN
      REPEAT
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        SELECT COUNT(*), MIN(declared_ms) INTO v_jobs, v_oldest_ms FROM dblock_node_jobs FORCE INDEX (by_node) WHERE node = p_node;
        IF v_oldest_ms < p_oldest_ms THEN
          DELETE FROM dblock_node_jobs WHERE node = p_node AND declared_ms < p_oldest_ms;
        END IF;
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      UNTIL (v_oldest_ms < p_oldest_ms) IS NOT TRUE END REPEAT;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      UPDATE dblock_nodes SET declared_ms = p_latest_ms WHERE node = p_node;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;
  END;

  SELECT v_jobs AS jobs;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_node_end */;
-- +goose StatementBegin
-- proc_dm_node_end is proc_dm_end_run for a batch of runs that succeeded.
--
-- The batch is as for proc_dm_node_declare. p_ended_ms is when each job returned, so that the ticks
-- of a stall that this call sits through do not count as passing while the lock was held.
-- A row that a transaction has locked is passed over, unless the batch has one run or the server is MySQL 5.7.
-- Returns a row for each run that is recorded so: n, its place in the batch. Send the others again, one by one.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_node_end(
  IN p_count    BIGINT,
  IN p_types    LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_ids      LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tokens   LONGBLOB,
  IN p_ended_ms LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_type BIGINT DEFAULT CHAR_LENGTH(p_types) DIV NULLIF(p_count, 0);
  DECLARE v_id BIGINT DEFAULT CHAR_LENGTH(p_ids) DIV NULLIF(p_count, 0);
  DECLARE v_open BIGINT UNSIGNED; -- a bit for each run

  IF (p_count BETWEEN 1 AND 64 AND v_type BETWEEN 1 AND 128 AND v_id BETWEEN 1 AND 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad batch: give a count of 1 to 64, and that many names of 1 to 128 characters a part';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_node_end was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- A single run waits for its row, since that keeps no other locked.
    IF p_count = 1 THEN
      SET v_open = 1;
    ELSE
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
      SELECT BIT_OR((TRUE) << dblock_n) INTO v_open
        FROM (SELECT DISTINCT dblock_n FROM dblock_cells WHERE dblock_n < p_count) AS batch -- a copy, which FOR UPDATE does not lock
        STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
           ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
        WHERE token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED)
        /*!80001 FOR UPDATE SKIP LOCKED */ /*M!100600 FOR UPDATE SKIP LOCKED */;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;

    IF VERSION() NOT LIKE '5.%' THEN
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      /*M!100102 SET STATEMENT sql_safe_updates = OFF FOR */ -- MariaDB takes the walk through the batch for a full scan
      UPDATE dblock_cells FORCE INDEX (PRIMARY)
        STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
           ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
         SET grant_state = 'released', expires_at = DATE '1970-01-01', expire_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
             changed_at = GREATEST(granted_at, LEAST(UTC_TIMESTAMP(6),
                            TIMESTAMP '1970-01-01 00:00:00' + INTERVAL CAST(MID(p_ended_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND)),
             run_ended_at = GREATEST(granted_at, LEAST(UTC_TIMESTAMP(6),
                              TIMESTAMP '1970-01-01 00:00:00' + INTERVAL CAST(MID(p_ended_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND)),
             last_success_at = GREATEST(granted_at, LEAST(UTC_TIMESTAMP(6),
                                 TIMESTAMP '1970-01-01 00:00:00' + INTERVAL CAST(MID(p_ended_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND)),
             run_outcome = 'succeeded', run_detail = NULL, tick_succeeded = tick_succeeded OR (run_tick_ms = last_tick_ms) IS TRUE,
             dblock_wake_ms = CASE WHEN dblock_schedule IS NULL THEN dblock_wake_ms
                                   WHEN dblock_wake_ms = 0 OR dblock_triggers IS NOT NULL OR dblock_next_ms <= TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 THEN 0
                                   WHEN NOT (tick_succeeded OR (run_tick_ms = last_tick_ms) IS TRUE) AND tick_attempts < tick_max_attempts THEN 0
                                   ELSE IFNULL(dblock_next_ms, 9223372036854775807) END,
             dblock_revision = dblock_revision + 1
       WHERE dblock_n < p_count AND v_open >> dblock_n & 1
         AND token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED)
             AND run_token = token AND kind = 'lease' AND grant_state = 'current';
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    ELSE
      -- The same, row by row: in MySQL 5.7, a join's UPDATE writes garbage to a table whose key is this long.
      BEGIN
        DECLARE dblock_n INT DEFAULT 0;
        WHILE dblock_n < p_count DO
          IF dblock_n < p_count AND v_open >> dblock_n & 1 THEN
            SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
            UPDATE config_log_quartz AS l
               SET grant_state = 'released', expires_at = DATE '1970-01-01', expire_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
                   changed_at = GREATEST(granted_at, LEAST(UTC_TIMESTAMP(6),
                                  TIMESTAMP '1970-01-01 00:00:00' + INTERVAL CAST(MID(p_ended_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND)),
                   run_ended_at = GREATEST(granted_at, LEAST(UTC_TIMESTAMP(6),
                                    TIMESTAMP '1970-01-01 00:00:00' + INTERVAL CAST(MID(p_ended_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND)),
                   last_success_at = GREATEST(granted_at, LEAST(UTC_TIMESTAMP(6),
                                       TIMESTAMP '1970-01-01 00:00:00' + INTERVAL CAST(MID(p_ended_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND)),
                   run_outcome = 'succeeded', run_detail = NULL, tick_succeeded = tick_succeeded OR (run_tick_ms = last_tick_ms) IS TRUE,
                   dblock_wake_ms = CASE WHEN dblock_schedule IS NULL THEN dblock_wake_ms
                                         WHEN dblock_wake_ms = 0 OR dblock_triggers IS NOT NULL OR dblock_next_ms <= TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 THEN 0
                                         WHEN NOT (tick_succeeded OR (run_tick_ms = last_tick_ms) IS TRUE) AND tick_attempts < tick_max_attempts THEN 0
                                         ELSE IFNULL(dblock_next_ms, 9223372036854775807) END,
                   dblock_revision = dblock_revision + 1
             WHERE l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
               AND token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED)
                   AND run_token = token AND kind = 'lease' AND grant_state = 'current';
            IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
          END IF;
          SET dblock_n = dblock_n + 1;
        END WHILE;
      END;
    END IF;

    -- The history is asked, and not the grant, since a rival may have taken the lock already.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT dblock_n AS n FROM dblock_cells
      STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
         ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
     WHERE dblock_n < p_count
       AND IF(run_token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED), run_outcome = 'succeeded',
              EXISTS (SELECT 1 FROM dblock_runs AS r
                       WHERE r.target_type = l.target_type AND r.target_id = l.target_id
                         AND r.token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND r.outcome = 'succeeded'));
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_node_look */;
-- +goose StatementBegin
-- proc_dm_node_look gives a scheduler the rows of those of its jobs that need it now, and of the next that will.
--
-- With p_review it adds the jobs that this node should decide, and whose plan is not yet its own.
-- p_silence_ms is as for proc_dm_node_report. Given a name and no node, it gives that one row.
-- Given a node and no type, p_target_id is NULL for all those rows, or limits them to a page by these numbers of 16 characters:
--   1, 2  how many rows that need the node, and how many that it should decide
--   3, 4  the earliest and the latest dblock_wake_ms of the former. One of 0 is never too early
--   5, 6  the dblock_wake_ms and the job after which the page begins
--   7, 8  into how many shares the former fall, by chance, and which of them to give
-- The columns are for dblock's scheduler alone.
-- It joins an open transaction, and otherwise leaves none.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_node_look(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_node        BIGINT,
  IN p_review      BOOLEAN,
  IN p_silence_ms  BIGINT
)
READS SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_page VARBINARY(128) DEFAULT IF(p_node IS NOT NULL AND p_target_type IS NULL, LEFT(p_target_id, 128), NULL);
  DECLARE v_due_rows BIGINT DEFAULT IFNULL(CAST(MID(v_page, 1 * 16 - 15, 16) AS SIGNED), 2147483647);
  DECLARE v_review_rows BIGINT DEFAULT IFNULL(CAST(MID(v_page, 2 * 16 - 15, 16) AS SIGNED), 2147483647);
  DECLARE v_from_ms BIGINT DEFAULT IFNULL(CAST(MID(v_page, 3 * 16 - 15, 16) AS SIGNED), 0);
  DECLARE v_until_ms BIGINT DEFAULT IFNULL(CAST(MID(v_page, 4 * 16 - 15, 16) AS SIGNED), 9223372036854775807);
  DECLARE v_after_ms BIGINT DEFAULT IFNULL(CAST(MID(v_page, 5 * 16 - 15, 16) AS SIGNED), -1);
  DECLARE v_after_job BIGINT DEFAULT IFNULL(CAST(MID(v_page, 6 * 16 - 15, 16) AS SIGNED), -1);
  DECLARE v_shares BIGINT DEFAULT IFNULL(CAST(MID(v_page, 7 * 16 - 15, 16) AS SIGNED), 1);
  DECLARE v_share BIGINT DEFAULT IFNULL(CAST(MID(v_page, 8 * 16 - 15, 16) AS SIGNED), 0);
  DECLARE v_after_type, v_after_id VARCHAR(128) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_now_ms, v_rival, v_rival_ms BIGINT;
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS FALSE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each, or NULL for all';
  END IF;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  -- The clock is read after any wait for the table.
  SELECT COUNT(*) INTO v_now_ms FROM config_log_quartz WHERE FALSE;
  SET v_now_ms = TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000, v_until_ms = LEAST(v_until_ms, v_now_ms);
  IF v_after_job > 0 THEN
    SELECT MAX(target_type), MAX(target_id) INTO v_after_type, v_after_id
      FROM dblock_node_jobs FORCE INDEX (by_node) WHERE node = p_node AND job = v_after_job;
  END IF;
  -- Of the other nodes that count, the one that declared last.
  IF p_review THEN
    SELECT MAX(node), IFNULL(MAX(declared_ms), 0) INTO v_rival, v_rival_ms
      FROM (SELECT node, declared_ms FROM dblock_nodes FORCE INDEX (by_seen)
             WHERE node <> p_node AND left_ms IS NULL AND seen_ms > v_now_ms - p_silence_ms
             ORDER BY declared_ms DESC LIMIT 1) AS latest;
  END IF;

  SELECT j.job,
         IF(p_review AND j.node IS NOT NULL,
            -- v_rival settles most jobs, so that few need all their nodes to be read.
            CASE WHEN l.dblock_decider <=> j.node ^ j.declared_ms THEN FALSE
                 WHEN j.declared_ms > v_rival_ms + 1 THEN TRUE
                 WHEN (SELECT (d.declared_ms, d.node) > (j.declared_ms, j.node) FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                        WHERE d.target_type = j.target_type AND d.target_id = j.target_id AND d.node = v_rival) THEN FALSE
                 ELSE NOT EXISTS (SELECT 1
                                    FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                                         STRAIGHT_JOIN dblock_nodes AS n FORCE INDEX (PRIMARY) ON n.node = d.node
                                   WHERE d.target_type = j.target_type AND d.target_id = j.target_id AND (d.declared_ms, d.node) > (j.declared_ms, j.node)
                                     AND left_ms IS NULL AND seen_ms > v_now_ms - p_silence_ms) END, FALSE) AS decides,
         v_now_ms AS now_ms, l.dblock_revision, l.dblock_plan, l.dblock_decider,
         l.dblock_accounted_ms, l.dblock_next_ms, l.dblock_wake_ms, l.token, l.run_outcome + 0 AS run_outcome,
         l.last_tick_ms, l.tick_attempts, l.tick_max_attempts, l.tick_succeeded,
         -- When the latest grant kept others out. One of dblock's own did so until it was released.
         IF((kind = 'lease' OR updated_by = 'dblock'), TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', granted_at) DIV 1000,
            NULLIF(UNIX_TIMESTAMP(lock_date), 0) * 1000) AS held_from_ms,
         IF((kind = 'lease' OR updated_by = 'dblock'),
            TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', GREATEST(IFNULL(expires_at, changed_at), changed_at)) DIV 1000,
            TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                                                               -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                                                               WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                                                               THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END) DIV 1000) AS held_until_ms,
         (CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
               -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
               WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
               THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > UTC_TIMESTAMP(6)) IS TRUE AS held,
         IF(pause_reason IS NULL, NULL, IFNULL(l.dblock_paused_ms, 0)) AS paused_ms, l.dblock_pauses, l.dblock_triggers,
         IF(dblock_cancel_token = token AND grant_state = 'current', CAST(l.dblock_cancelled_by AS BINARY), NULL) AS cancelled_by,
         l.dblock_skip_no, l.dblock_skip_first_ms, l.dblock_skip_last_ms, l.dblock_skip_ticks, l.dblock_skip_reason,
         l.dblock_skip_timetable,
         -- The subqueries are made only for the few rows whose decision can depend on them. None is NULL unless it was killed.
         IF(j.node IS NULL OR (NOT (tick_succeeded) AND tick_attempts < tick_max_attempts),
            (SELECT COUNT(*)
               FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                    STRAIGHT_JOIN dblock_nodes AS n FORCE INDEX (PRIMARY) ON n.node = d.node
              WHERE d.target_type = l.target_type AND d.target_id = l.target_id AND left_ms IS NULL AND seen_ms > v_now_ms - 30000), 0) AS nodes,
         IF(j.node IS NULL OR IFNULL(l.dblock_next_ms, 0) < j.since_ms OR (l.tick_attempts = 0 AND l.last_tick_ms < j.since_ms)
            OR IF(p_review AND j.node IS NOT NULL,
                  -- v_rival settles most jobs, so that few need all their nodes to be read.
                  CASE WHEN l.dblock_decider <=> j.node ^ j.declared_ms THEN FALSE
                       WHEN j.declared_ms > v_rival_ms + 1 THEN TRUE
                       WHEN (SELECT (d.declared_ms, d.node) > (j.declared_ms, j.node) FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                              WHERE d.target_type = j.target_type AND d.target_id = j.target_id AND d.node = v_rival) THEN FALSE
                       ELSE NOT EXISTS (SELECT 1
                                          FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                                               STRAIGHT_JOIN dblock_nodes AS n FORCE INDEX (PRIMARY) ON n.node = d.node
                                         WHERE d.target_type = j.target_type AND d.target_id = j.target_id AND (d.declared_ms, d.node) > (j.declared_ms, j.node)
                                           AND left_ms IS NULL AND seen_ms > v_now_ms - p_silence_ms) END, FALSE),
            (SELECT IFNULL(LEFT(GROUP_CONCAT(d.since_ms, ' ', IFNULL(left_ms, seen_ms) ORDER BY seen_ms DESC SEPARATOR ' '), 840), '')
               FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                    STRAIGHT_JOIN dblock_nodes AS n FORCE INDEX (PRIMARY) ON n.node = d.node
              WHERE d.target_type = l.target_type AND d.target_id = l.target_id
                AND IFNULL(left_ms, seen_ms) >= IFNULL(l.last_tick_ms, 0)), '') AS covered,
         l.kind = 'lease' AS leased,
         -- When the plan's node left or last reported, or -1, and when a recent node first declared what this one has.
         IF(IF(p_review AND j.node IS NOT NULL,
               -- v_rival settles most jobs, so that few need all their nodes to be read.
               CASE WHEN l.dblock_decider <=> j.node ^ j.declared_ms THEN FALSE
                    WHEN j.declared_ms > v_rival_ms + 1 THEN TRUE
                    WHEN (SELECT (d.declared_ms, d.node) > (j.declared_ms, j.node) FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                           WHERE d.target_type = j.target_type AND d.target_id = j.target_id AND d.node = v_rival) THEN FALSE
                    ELSE NOT EXISTS (SELECT 1
                                       FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                                            STRAIGHT_JOIN dblock_nodes AS n FORCE INDEX (PRIMARY) ON n.node = d.node
                                      WHERE d.target_type = j.target_type AND d.target_id = j.target_id AND (d.declared_ms, d.node) > (j.declared_ms, j.node)
                                        AND left_ms IS NULL AND seen_ms > v_now_ms - p_silence_ms) END, FALSE),
            (SELECT CONCAT_WS(' ', IFNULL(MAX(IF(d.node ^ l.dblock_decider <= d.declared_ms, IFNULL(left_ms, seen_ms), NULL)), -1),
                              MIN(IF(d.digest = j.digest AND seen_ms > v_now_ms - 60000, d.declared_ms, j.declared_ms)))
               FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                    STRAIGHT_JOIN dblock_nodes AS n FORCE INDEX (PRIMARY) ON n.node = d.node
              WHERE d.target_type = l.target_type AND d.target_id = l.target_id), '') AS takeover
    FROM (-- The jobs that need the node. The index gives their order, and their shares without reading their rows.
          (SELECT l.dblock_wake_ms AS wake_ms, l.target_type, l.target_id
             FROM config_log_quartz AS l FORCE INDEX (dblock_by_wake)
                  STRAIGHT_JOIN dblock_node_jobs AS j FORCE INDEX (PRIMARY) ON j.target_type = l.target_type AND j.target_id = l.target_id AND j.node = p_node
            WHERE (dblock_wake_ms = 0 OR dblock_wake_ms BETWEEN v_from_ms AND v_until_ms)
              AND (dblock_wake_ms > v_after_ms
                   OR (dblock_wake_ms = v_after_ms AND l.target_type > v_after_type)
                   OR (dblock_wake_ms = v_after_ms AND l.target_type = v_after_type AND l.target_id > v_after_id))
              AND CRC32(CONCAT(dblock_wake_ms, l.target_type, l.target_id)) % v_shares = v_share
            ORDER BY l.dblock_wake_ms, l.target_type, l.target_id LIMIT v_due_rows)
          UNION
          -- The next that will.
          (SELECT l.dblock_wake_ms, l.target_type, l.target_id
             FROM config_log_quartz AS l FORCE INDEX (dblock_by_wake)
                  STRAIGHT_JOIN dblock_node_jobs AS j FORCE INDEX (PRIMARY) ON j.target_type = l.target_type AND j.target_id = l.target_id AND j.node = p_node
            WHERE v_due_rows > 0 AND dblock_wake_ms BETWEEN v_now_ms + 1 AND v_now_ms + 6000
            ORDER BY l.dblock_wake_ms LIMIT 1)
          UNION
          -- Those that it should decide.
          (SELECT l.dblock_wake_ms, l.target_type, l.target_id
             FROM dblock_node_jobs AS j FORCE INDEX (by_node)
             STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY) ON l.target_type = j.target_type AND l.target_id = j.target_id
            WHERE p_review AND j.node = p_node AND j.job > v_after_job
              AND (SELECT (d.declared_ms, d.node) > (j.declared_ms, j.node) FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                    WHERE d.target_type = j.target_type AND d.target_id = j.target_id AND d.node = v_rival) IS NOT TRUE -- which spares reading the lock
              AND -- v_rival settles most jobs, so that few need all their nodes to be read.
                  CASE WHEN l.dblock_decider <=> j.node ^ j.declared_ms THEN FALSE
                       WHEN j.declared_ms > v_rival_ms + 1 THEN TRUE
                       WHEN (SELECT (d.declared_ms, d.node) > (j.declared_ms, j.node) FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                              WHERE d.target_type = j.target_type AND d.target_id = j.target_id AND d.node = v_rival) THEN FALSE
                       ELSE NOT EXISTS (SELECT 1
                                          FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
                                               STRAIGHT_JOIN dblock_nodes AS n FORCE INDEX (PRIMARY) ON n.node = d.node
                                         WHERE d.target_type = j.target_type AND d.target_id = j.target_id AND (d.declared_ms, d.node) > (j.declared_ms, j.node)
                                           AND left_ms IS NULL AND seen_ms > v_now_ms - p_silence_ms) END
            ORDER BY j.job LIMIT v_review_rows)
          UNION
          (SELECT dblock_wake_ms, target_type, target_id FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id)) AS wanted
    LEFT JOIN dblock_node_jobs AS j FORCE INDEX (PRIMARY) ON j.target_type = wanted.target_type AND j.target_id = wanted.target_id AND j.node = p_node
    STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY) ON l.target_type = wanted.target_type AND l.target_id = wanted.target_id
   ORDER BY wanted.wake_ms, wanted.target_type, wanted.target_id;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_node_report */;
-- +goose StatementBegin
-- proc_dm_node_report is how a scheduler says that it is up, or with p_leaving that it has begun to shut down.
--
-- Returns one row:
--   now_ms
--   declared_ms     its own last declaration, or less than that if it is new or its declarations were cleared away
--   latest_ms       anyone's
--   live            how many live nodes have as many jobs as it has, which are taken to be the same jobs
--   fleet           a checksum that changes whenever who decides a job may have
--   checked         the last of its next 100 declarations after p_checked, or 0 if those were the last
--   missing         how many of these have no lock row
--   place           how many of the nodes in live have a lower number
--   found           how many of these declarations have a lock row
--   oldest_wake_ms  the earliest time at which one of them needed a node
-- p_silence_ms is how long another node may have gone without a report, and still count.
-- It also clears away after a node that is gone.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_node_report(
  IN p_node       BIGINT,
  IN p_owner      LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_version    LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_uptime_ms  BIGINT,
  IN p_jobs       BIGINT,
  IN p_running    BIGINT,
  IN p_leaving    BOOLEAN,
  IN p_silence_ms BIGINT,
  IN p_checked    BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  -- A node that is gone keeps its declarations for a minute, to show until when its jobs had it.
  DECLARE v_gone_ms BIGINT DEFAULT v_now_ms - p_silence_ms - 60000;
  DECLARE v_declared_ms, v_latest_ms, v_live, v_fleet, v_checked, v_missing, v_place, v_found, v_oldest_wake_ms BIGINT;
  DECLARE v_first_node, v_gone, v_first_job BIGINT;
  DECLARE v_was_away BOOLEAN;

  IF (p_node > 0 AND CHAR_LENGTH(p_owner) <= 255 AND CHAR_LENGTH(p_version) <= 255
      AND LEAST(p_uptime_ms, p_jobs, p_running, p_silence_ms) >= 0) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad report: give a node above 0, an owner and a version of at most 255 characters, and no negative number';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_node_report was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT COUNT(*) INTO v_was_away FROM dblock_nodes WHERE node = p_node AND seen_ms <= v_now_ms - 10000;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    INSERT INTO dblock_nodes (node, owner, version, started_ms, seen_ms, left_ms, jobs, running)
    VALUES (p_node, p_owner, p_version, v_now_ms - p_uptime_ms, v_now_ms, IF(p_leaving, v_now_ms, NULL), p_jobs, p_running)
    ON DUPLICATE KEY UPDATE seen_ms = v_now_ms, left_ms = IFNULL(left_ms, IF(p_leaving, v_now_ms, NULL)), jobs = p_jobs, running = p_running;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- The checksum has the nodes that have just gone too, so that one that came and went between two reports shows.
    -- It changes again five seconds after each went, by when that node's last writes have landed.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT IFNULL(MAX(IF(node = p_node, declared_ms, 0)), 0), IFNULL(MAX(declared_ms), 0),
           COUNT(IF(left_ms IS NULL AND seen_ms > v_now_ms - 30000 AND jobs = p_jobs, 1, NULL)),
           COUNT(IF(left_ms IS NULL AND seen_ms > v_now_ms - 30000 AND jobs = p_jobs AND node < p_node, 1, NULL)),
           MIN(IF(left_ms IS NULL AND seen_ms > v_now_ms - 30000, node, NULL)),
           BIT_XOR(CRC32(CONCAT_WS(' ', node, declared_ms, left_ms IS NULL AND seen_ms > v_now_ms - p_silence_ms,
                                   IFNULL(left_ms, seen_ms + p_silence_ms) > v_now_ms - 5000)))
      INTO v_declared_ms, v_latest_ms, v_live, v_place, v_first_node, v_fleet
      FROM dblock_nodes FORCE INDEX (by_seen) WHERE seen_ms > v_gone_ms;
    SELECT IF(COUNT(*) = 100, MAX(j.job), 0), COUNT(*) - COUNT(l.target_id), COUNT(l.target_id), MIN(NULLIF(l.dblock_wake_ms, 0))
      INTO v_checked, v_missing, v_found, v_oldest_wake_ms
      FROM (SELECT job, target_type, target_id FROM dblock_node_jobs FORCE INDEX (by_node)
             WHERE node = p_node AND job > p_checked ORDER BY job LIMIT 100) AS j
      LEFT JOIN config_log_quartz AS l FORCE INDEX (PRIMARY) ON l.target_type = j.target_type AND l.target_id = j.target_id;

    -- Without these numbers no batch works. A declaration puts them back.
    SELECT v_found * COUNT(*) INTO v_found FROM dblock_cells WHERE dblock_n = 63;

    -- One node clears away. Not one that has just been away itself: the others may be about to come back too.
    IF v_first_node = p_node AND NOT v_was_away THEN
      SELECT MIN(node) INTO v_gone FROM dblock_nodes
       WHERE seen_ms <= v_gone_ms AND (declared_ms <> 0 OR NOT (seen_ms > v_now_ms - 86400000));
      SELECT MIN(job) INTO v_first_job FROM dblock_node_jobs WHERE node = v_gone;
    END IF;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- A few thousand declarations at a time, so that the report is quick. declared_ms is -1 until all are gone.
    -- If the node comes back meanwhile, that tells it to declare its jobs again.
    IF v_gone IS NOT NULL THEN
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      DELETE FROM dblock_node_jobs WHERE node = v_gone AND job < v_first_job + 5000;
      SELECT MIN(job) INTO v_first_job FROM dblock_node_jobs WHERE node = v_gone;
      UPDATE dblock_nodes SET declared_ms = IF(v_first_job IS NULL, 0, -1) WHERE node = v_gone;
      DELETE FROM dblock_nodes WHERE node = v_gone AND declared_ms = 0 AND NOT (seen_ms > v_now_ms - 86400000);
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;
  END;

  SELECT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms,
         v_declared_ms AS declared_ms, v_latest_ms AS latest_ms, v_live AS live, v_fleet AS fleet,
         v_checked AS checked, v_missing AS missing, v_place AS place, v_found AS found, v_oldest_wake_ms AS oldest_wake_ms;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_nodes */;
-- +goose StatementBegin
-- proc_dm_nodes lists the schedulers that have reported in the last day.
--
-- Returns a row for each: owner, version, started_ms, seen_ms, live, jobs, running, now_ms, state.
-- state is 'stopped' once it has begun to shut down, 'silent' after 30 seconds without a report, and otherwise 'live'.
-- It joins an open transaction, and otherwise leaves none.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_nodes()
READS SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  SELECT owner, version, started_ms, seen_ms, left_ms IS NULL AND seen_ms > v_now_ms - 30000 AS live, jobs, running, v_now_ms AS now_ms,
         CASE WHEN left_ms IS NULL AND seen_ms > v_now_ms - 30000 THEN 'live' WHEN left_ms IS NULL THEN 'silent' ELSE 'stopped' END AS state
    FROM dblock_nodes WHERE seen_ms > v_now_ms - 86400000 ORDER BY owner, started_ms;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_pause */;
-- +goose StatementBegin
-- proc_dm_pause refuses new grants of every kind until proc_dm_resume. The holder is left alone.
--
-- Returns one row: status ('paused'). The lock need not have been used yet.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_pause(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_reason      LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF CHAR_LENGTH(p_reason) > 1024 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad reason: give at most 1024 characters';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_pause was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- An existing row keeps its updated_by, which says whose rule a classic lock is held under.
    -- Assignments see those before them: a second pause keeps the start of the first.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    INSERT INTO config_log_quartz (id_key, target_type, target_id, pause_reason, dblock_paused_ms,
                                   token, changed_at, expire_date, created_by, created_date, updated_by, updated_date)
    VALUES (v_id_key, p_target_type, p_target_id, IFNULL(p_reason, ''), v_now_ms,
            TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1, UTC_TIMESTAMP(6),
            NOW(), 'dblock', NOW(), 'dblock', NOW())
    ON DUPLICATE KEY UPDATE dblock_paused_ms = IF(pause_reason IS NULL, v_now_ms, dblock_paused_ms),
                            pause_reason = IFNULL(p_reason, ''), dblock_revision = dblock_revision + 1;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT 'paused' AS status;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_prune */;
-- +goose StatementBegin
-- proc_dm_prune deletes locks that have been free for p_idle_ms milliseconds, with their history.
--
-- Returns one row: deleted, at most 1,000. Call it again until that is 0.
-- It keeps jobs, locks that are paused or have had a tick, and expired leases, which can still be renewed.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_prune(IN p_idle_ms BIGINT)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_type, v_id, v_from_type, v_from_id VARCHAR(128) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_cutoff DATETIME(6);
  DECLARE v_deleted BIGINT DEFAULT 0;
  DECLARE v_changed BOOLEAN;

  IF (p_idle_ms BETWEEN 0 AND 31536000000) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad idle_ms: give 0 to 31536000000 milliseconds (a year)';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;
  SET v_cutoff = UTC_TIMESTAMP(6) - INTERVAL p_idle_ms * 1000 MICROSECOND;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_prune was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- Each call goes on where the last one stopped, or it would read again all the locks that are kept.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT MAX(target_type), MAX(target_id) INTO v_from_type, v_from_id FROM dblock_bookmarks WHERE task = 'prune';
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    pass: LOOP
      -- Rows are found by a plain read and deleted one by one: a DELETE of many that waited for
      -- one row would hold all that it had passed, and stall their renewals.
      BEGIN
        DECLARE idle CURSOR FOR
          SELECT target_type, target_id FROM config_log_quartz FORCE INDEX (PRIMARY)
           WHERE (v_from_type IS NULL OR target_type > v_from_type OR (target_type = v_from_type AND target_id > v_from_id))
             AND pause_reason IS NULL AND last_tick_ms IS NULL AND dblock_schedule IS NULL AND dblock_skip_no = 0
                 -- A node may have declared a job, and not yet written its schedule.
                 AND NOT EXISTS (SELECT 1 FROM dblock_node_jobs AS j
                                  WHERE j.target_type = config_log_quartz.target_type AND j.target_id = config_log_quartz.target_id)
                 AND NOT (kind = 'lease' AND grant_state = 'current')
                 AND IF((kind = 'lease' OR updated_by = 'dblock'),
                        changed_at <= v_cutoff AND (expires_at > v_cutoff) IS NOT TRUE,
                        GREATEST(IFNULL(UNIX_TIMESTAMP(expire_date), 0), IFNULL(UNIX_TIMESTAMP(updated_date), 0))
                          <= TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_cutoff))
           ORDER BY target_type, target_id LIMIT 1000;
        DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        OPEN idle;
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        WHILE v_deleted < 1000 DO
          FETCH idle INTO v_type, v_id;
          REPEAT
            SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
            DELETE config_log_quartz, dblock_runs
              FROM config_log_quartz LEFT JOIN dblock_runs USING (target_type, target_id)
             WHERE target_type = v_type AND target_id = v_id
                   AND pause_reason IS NULL AND last_tick_ms IS NULL AND dblock_schedule IS NULL AND dblock_skip_no = 0
                       -- A node may have declared a job, and not yet written its schedule.
                       AND NOT EXISTS (SELECT 1 FROM dblock_node_jobs AS j
                                        WHERE j.target_type = config_log_quartz.target_type AND j.target_id = config_log_quartz.target_id)
                       AND NOT (kind = 'lease' AND grant_state = 'current')
                       AND IF((kind = 'lease' OR updated_by = 'dblock'),
                              changed_at <= v_cutoff AND (expires_at > v_cutoff) IS NOT TRUE,
                              GREATEST(IFNULL(UNIX_TIMESTAMP(expire_date), 0), IFNULL(UNIX_TIMESTAMP(updated_date), 0))
                                <= TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_cutoff));
            IF ROW_COUNT() > 0 THEN
              SET v_changed = TRUE;
            ELSE
              -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
              /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
              SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
               WHERE target_type = v_type AND target_id = v_id
                     AND pause_reason IS NULL AND last_tick_ms IS NULL AND dblock_schedule IS NULL AND dblock_skip_no = 0
                         -- A node may have declared a job, and not yet written its schedule.
                         AND NOT EXISTS (SELECT 1 FROM dblock_node_jobs AS j
                                          WHERE j.target_type = config_log_quartz.target_type AND j.target_id = config_log_quartz.target_id)
                         AND NOT (kind = 'lease' AND grant_state = 'current')
                         AND IF((kind = 'lease' OR updated_by = 'dblock'),
                                changed_at <= v_cutoff AND (expires_at > v_cutoff) IS NOT TRUE,
                                GREATEST(IFNULL(UNIX_TIMESTAMP(expire_date), 0), IFNULL(UNIX_TIMESTAMP(updated_date), 0))
                                  <= TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_cutoff))
                 FOR UPDATE;
            END IF;
            IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
          UNTIL v_changed IS NOT NULL END REPEAT;
          SET v_deleted = v_deleted + v_changed;
        END WHILE;
      END;
      -- A call that has room left at the last lock goes round to the first.
      IF v_deleted = 1000 OR v_from_type IS NULL THEN LEAVE pass; END IF;
      SET v_from_type = NULL;
    END LOOP;

    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    IF v_deleted = 1000 THEN
      INSERT INTO dblock_bookmarks (task, target_type, target_id) VALUES ('prune', v_type, v_id)
      ON DUPLICATE KEY UPDATE target_type = v_type, target_id = v_id;
    ELSE
      DELETE FROM dblock_bookmarks WHERE task = 'prune';
    END IF;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT v_deleted AS deleted;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_release */;
-- +goose StatementBegin
-- proc_dm_release ends a lease. p_min_hold_ms keeps others out until that long after the grant.
--
-- Returns one row: status ('released', 'lost' or 'pending'), forced (1 if it is lost, and this grant or a later one was forced).
-- A repeat changes nothing, and answers 'released' until the next grant. A run that is ended this way is recorded as failed.
-- Inside a transaction it acts as proc_dm_guard, and is 'pending' until the caller commits.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_release(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_token       BIGINT,
  IN p_min_hold_ms BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_changed BOOLEAN;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF p_token IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: token is NULL: give the token that came with status ''acquired''';
  END IF;
  IF p_min_hold_ms NOT BETWEEN 0 AND 31536000000 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad min_hold_ms: give NULL, or 0 to 31536000000 milliseconds (a year)';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE v_joined, v_lost, v_xa BOOLEAN DEFAULT FALSE;
    DECLARE CONTINUE HANDLER FOR 1568 SET v_joined = TRUE; -- SET TRANSACTION raises 1568 inside a transaction
    DECLARE EXIT HANDLER FOR SQLEXCEPTION
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1399 SET v_xa = TRUE; -- only its caller can roll an XA transaction back
      ROLLBACK AND NO CHAIN NO RELEASE;
      IF v_xa AND v_lost THEN
        RESIGNAL SET MESSAGE_TEXT = 'dblock: the lease is lost: send XA END and XA ROLLBACK, since this XA transaction is still open';
      END IF;
      RESIGNAL;
    END;

    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    REPEAT
      /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
      UPDATE config_log_quartz
         SET grant_state = 'released', changed_at = UTC_TIMESTAMP(6),
             expires_at = IF(p_min_hold_ms > 0, granted_at + INTERVAL p_min_hold_ms * 1000 MICROSECOND, DATE '1970-01-01'),
             -- Assignments see those before them: from here on, changed_at and expires_at are the new ones.
             expire_date = IF(expires_at > changed_at,
                              FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', expires_at) + 1, 2147483647)), NOW()),
             updated_by = 'dblock', updated_date = NOW(),
             run_outcome = IF(run_token = token, 'failed', run_outcome),
             run_ended_at = IF(run_token = token, changed_at, run_ended_at),
             dblock_wake_ms = CASE WHEN dblock_schedule IS NULL THEN dblock_wake_ms
                                   WHEN dblock_wake_ms = 0 OR dblock_triggers IS NOT NULL OR dblock_next_ms <= TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 THEN 0
                                   WHEN NOT (tick_succeeded) AND tick_attempts < tick_max_attempts THEN 0
                                   ELSE IFNULL(dblock_next_ms, 9223372036854775807) END,
             dblock_revision = dblock_revision + 1
       WHERE target_type = p_target_type AND target_id = p_target_id
             AND token = p_token AND kind = 'lease' AND grant_state = 'current';
      IF ROW_COUNT() > 0 THEN
        SET v_changed = TRUE;
      ELSE
        -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
        /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
        SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
         WHERE target_type = p_target_type AND target_id = p_target_id
               AND token = p_token AND kind = 'lease' AND grant_state = 'current'
           FOR UPDATE;
      END IF;
    UNTIL v_changed IS NOT NULL END REPEAT;

    IF v_changed THEN
      IF NOT (v_joined OR @@autocommit) THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      SELECT IF(v_joined, 'pending', 'released') AS status, FALSE AS forced;
    ELSEIF v_joined THEN
      SET v_lost = TRUE;
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31004,
        MESSAGE_TEXT = 'dblock: the lease is lost, so the transaction was rolled back: stop, or acquire the lock again';
    ELSE
      BEGIN
        DECLARE v_repeated, v_forced BOOLEAN;
        -- MAX makes a row where there is none. A lock that is gone counts as forced, since nothing shows that it was not.
        SELECT MAX(token = p_token AND kind = 'lease' AND grant_state = 'released') IS TRUE,
               MAX(IFNULL(dblock_forced_token >= p_token, FALSE)) IS NOT FALSE
          INTO v_repeated, v_forced FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        SELECT IF(v_repeated, 'released', 'lost') AS status, v_forced AND NOT v_repeated AS forced;
      END;
    END IF;
  END;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_renew */;
-- +goose StatementBegin
-- proc_dm_renew makes a lease last until p_ttl_ms milliseconds from now.
--
-- Returns one row: status ('renewed' or 'lost'), expires_ms (NULL if lost), now_ms,
-- cancelled_by (NULL, or who wants the job to stop: see proc_dm_cancel).
-- Only the token decides, so a lease that has expired is renewed if nobody has taken it.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_renew(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_token       BIGINT,
  IN p_ttl_ms      BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_now DATETIME(6) DEFAULT UTC_TIMESTAMP(6);
  DECLARE v_until DATETIME(6);
  DECLARE v_changed BOOLEAN;
  DECLARE v_cancelled_by VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF p_token IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: token is NULL: give the token that came with status ''acquired''';
  END IF;
  IF (p_ttl_ms BETWEEN 1 AND 31536000000) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad ttl_ms: give 1 to 31536000000 milliseconds (a year)';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_renew was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    SET v_until = v_now + INTERVAL p_ttl_ms * 1000 MICROSECOND;
    -- A renewal that a later one has overtaken must not take back what that one promised.
    -- The counter makes the row change, and so count, even when the expiry does not.
    -- Assignments see those before them: expires_at reads the old changed_at, and expire_date the new expires_at.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    REPEAT
      UPDATE config_log_quartz
         SET expires_at = IF(changed_at > v_now, GREATEST(expires_at, v_until), v_until),
             changed_at = GREATEST(changed_at, v_now), touches = touches + 1,
             expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', expires_at) + 1, 2147483647)),
             updated_by = 'dblock', updated_date = NOW()
       WHERE target_type = p_target_type AND target_id = p_target_id
             AND token = p_token AND kind = 'lease' AND grant_state = 'current';
      IF ROW_COUNT() > 0 THEN
        SET v_changed = TRUE;
      ELSE
        -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
        /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
        SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
         WHERE target_type = p_target_type AND target_id = p_target_id
               AND token = p_token AND kind = 'lease' AND grant_state = 'current'
           FOR UPDATE;
      END IF;
    UNTIL v_changed IS NOT NULL END REPEAT;
    SELECT MAX(dblock_cancelled_by) INTO v_cancelled_by FROM config_log_quartz
     WHERE target_type = p_target_type AND target_id = p_target_id AND dblock_cancel_token = p_token;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT IF(v_changed, 'renewed', 'lost') AS status,
         IF(v_changed, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_until) DIV 1000, NULL) AS expires_ms,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms,
         v_cancelled_by AS cancelled_by;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_resume */;
-- +goose StatementBegin
-- proc_dm_resume ends a pause.
--
-- Returns one row: status ('resumed'), whether or not the lock was paused.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_resume(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_changed BOOLEAN;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_resume was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- The pause is remembered, as two numbers of 16 characters, so that its ticks are skipped even if no node saw it.
    -- Assignments see those before them: dblock_pauses reads the old dblock_paused_ms.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    REPEAT
      UPDATE config_log_quartz
         SET dblock_pauses = CONCAT(IFNULL(-- Only 50 are kept, unless a tick that waits may have passed in one. Past 2,000, the two oldest become one.
                                           CASE WHEN IFNULL(dblock_next_ms, last_tick_ms) < CAST(RIGHT(dblock_pauses, 16) AS SIGNED)
                                                THEN IF(LENGTH(dblock_pauses) < 2000 * 32, dblock_pauses, CONCAT(LEFT(dblock_pauses, 16), MID(dblock_pauses, 49)))
                                                ELSE RIGHT(dblock_pauses, 49 * 32) END, ''),
                                    LPAD(IFNULL(dblock_paused_ms, 0), 16, ' '), LPAD(TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000, 16, ' ')),
             dblock_paused_ms = NULL, pause_reason = NULL, dblock_wake_ms = LEAST(dblock_wake_ms, 0), dblock_revision = dblock_revision + 1
       WHERE target_type = p_target_type AND target_id = p_target_id AND pause_reason IS NOT NULL;
      IF ROW_COUNT() > 0 THEN
        SET v_changed = TRUE;
      ELSE
        -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
        /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
        SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
         WHERE target_type = p_target_type AND target_id = p_target_id AND pause_reason IS NOT NULL
           FOR UPDATE;
      END IF;
    UNTIL v_changed IS NOT NULL END REPEAT;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT 'resumed' AS status;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_skips */;
-- +goose StatementBegin
-- proc_dm_skips lists records of skipped ticks, newest first. A NULL type, id or max_rows matches all.
--
-- Returns a row for each: target_type, target_id, first_tick_ms, tick_ms (the last), count,
-- reason ('no-node', 'held', 'paused' or 'late'), timetable (for dblock's own use).
-- Adjoining ticks with one reason are one record, and each job keeps its last 1,000.
-- It joins an open transaction, and otherwise leaves none.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_skips(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_max_rows    BIGINT
)
READS SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_limit BIGINT DEFAULT LEAST(IFNULL(p_max_rows, 2147483647), 2147483647);
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS FALSE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each, or NULL for all';
  END IF;
  IF p_max_rows < 1 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad max_rows: give 1 or more, or NULL for all';
  END IF;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  -- The latest record is in the lock's row.
  (SELECT target_type, target_id, dblock_skip_first_ms AS first_tick_ms, dblock_skip_last_ms AS tick_ms,
          dblock_skip_ticks AS `count`, dblock_skip_reason AS reason, dblock_skip_timetable AS timetable
     FROM config_log_quartz
    WHERE dblock_wake_ms >= 0 AND dblock_skip_no > 0
      AND (p_target_type IS NULL OR config_log_quartz.target_type = p_target_type)
          AND (p_target_id IS NULL OR config_log_quartz.target_id = p_target_id)
    ORDER BY dblock_skip_last_ms DESC, target_type, target_id LIMIT v_limit)
  UNION ALL
  (SELECT s.target_type, s.target_id, s.first_ms, s.last_ms, s.ticks, s.reason, s.timetable
     FROM config_log_quartz AS l
     STRAIGHT_JOIN dblock_skips AS s ON s.target_type = l.target_type AND s.target_id = l.target_id
    WHERE dblock_wake_ms >= 0 AND s.skip_no BETWEEN l.dblock_skip_no - 999 AND l.dblock_skip_no - 1
      AND (p_target_type IS NULL OR l.target_type = p_target_type)
          AND (p_target_id IS NULL OR l.target_id = p_target_id)
    ORDER BY s.last_ms DESC, s.target_type, s.target_id LIMIT v_limit)
  ORDER BY tick_ms DESC, target_type, target_id LIMIT v_limit;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_status */;
-- +goose StatementBegin
-- proc_dm_status lists locks by name. A NULL type or id matches all.
--
-- Returns a row for each lock: target_type, target_id, state, kind, owner, since_ms, expires_ms,
-- pause_reason, last_tick_ms, last_outcome, last_success_ms, now_ms.
-- state is 'free', 'held', or 'expired': others may take it, but nobody has.
-- kind, owner, since_ms and expires_ms are NULL when it is free. pause_reason is NULL unless paused.
-- It joins an open transaction, and otherwise leaves none.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_status(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
READS SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS FALSE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each, or NULL for all';
  END IF;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  SELECT target_type, target_id,
         CASE WHEN until_at > UTC_TIMESTAMP(6) THEN 'held' WHEN is_current THEN 'expired' ELSE 'free' END AS state,
         IF(is_current OR until_at > UTC_TIMESTAMP(6), kind, NULL) AS kind,
         IF(is_current OR until_at > UTC_TIMESTAMP(6), owner, NULL) AS owner,
         IF(is_current OR until_at > UTC_TIMESTAMP(6), since_ms, NULL) AS since_ms,
         IF(is_current OR until_at > UTC_TIMESTAMP(6), TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', until_at) DIV 1000, NULL) AS expires_ms,
         pause_reason, last_tick_ms, last_outcome, last_success_ms,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms
    FROM (SELECT target_type, target_id, kind, pause_reason, last_tick_ms,
                 CASE WHEN (kind = 'lease' OR updated_by = 'dblock') THEN expires_at
                      -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
                      WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                      THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END AS until_at,
                 IF((kind = 'lease' OR updated_by = 'dblock'), grant_state = 'current',
                    UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)) AS is_current,
                 IF((kind = 'lease' OR updated_by = 'dblock'), owner, updated_by) AS owner,
                 IF((kind = 'lease' OR updated_by = 'dblock'), TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', granted_at) DIV 1000,
                    NULLIF(UNIX_TIMESTAMP(lock_date), 0) * 1000) AS since_ms,
                 IF(run_outcome = 'running' AND (run_token = token AND expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE,
                    'abandoned', run_outcome) AS last_outcome,
                 TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', last_success_at) DIV 1000 AS last_success_ms
            FROM config_log_quartz
           WHERE (p_target_type IS NULL OR config_log_quartz.target_type = p_target_type)
                 AND (p_target_id IS NULL OR config_log_quartz.target_id = p_target_id)) AS locks
   ORDER BY target_type, target_id;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_trigger */;
-- +goose StatementBegin
-- proc_dm_trigger has a live node run a job once: with no tick if p_tick_ms is NULL, or else that tick once more.
--
-- Returns one row: status, and ticket (for proc_dm_triggered; NULL unless triggered).
-- status is 'triggered', 'paused', 'stuck' (see proc_dm_jobs) or 'no-node'. For a tick it is also 'succeeded', 'too-old'
-- or 'unknown': see proc_dm_judge_rerun. A time inside a skip that is none of its ticks is dropped by the node.
-- Equal triggers that are still waiting count as one. A job can have 1,000 different ones waiting.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_trigger(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tick_ms     BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_entry VARBINARY(20) DEFAULT IFNULL(p_tick_ms, 'now');
  DECLARE v_status VARCHAR(16) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_token, v_attempt, v_others, v_nodes BIGINT;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF p_tick_ms < 0 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad tick_ms: give the scheduled time in epoch milliseconds, or NULL';
  END IF;
  IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_status = 'no-node';
    -- SET TRANSACTION raises 1568 inside a transaction.
    DECLARE EXIT HANDLER FOR 1568
      SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
        MESSAGE_TEXT = 'dblock: proc_dm_trigger was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- A caller that loses the UPDATE decides again, so that its ticket is later than any run that has begun.
    REPEAT
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      SELECT COUNT(*) INTO v_nodes
        FROM dblock_nodes AS n FORCE INDEX (by_seen) STRAIGHT_JOIN dblock_node_jobs AS j ON j.node = n.node
       WHERE target_type = p_target_type AND target_id = p_target_id
         AND left_ms IS NULL AND seen_ms > v_now_ms - 30000;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      SELECT CASE WHEN pause_reason IS NOT NULL THEN 'paused'
                  WHEN GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms) > v_now_ms + 300000 THEN 'stuck'
                  WHEN v_nodes = 0 THEN 'no-node' END,
             token, IF(FIND_IN_SET(v_entry, IFNULL(dblock_triggers, '')) > 0, 0, LENGTH(dblock_triggers) - LENGTH(REPLACE(dblock_triggers, ',', '')))
        INTO v_status, v_token, v_others
        FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      IF v_status IS NULL AND p_tick_ms IS NOT NULL THEN
        CALL proc_dm_judge_rerun(p_target_type, p_target_id, p_tick_ms, v_status, v_attempt);
      END IF;

      IF v_status IS NULL AND v_others >= 1000 THEN
        SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
          MESSAGE_TEXT = 'dblock: the job has 1000 triggers waiting: let them run first';
      ELSEIF v_status IS NULL THEN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        UPDATE config_log_quartz
           SET dblock_triggers = IF(FIND_IN_SET(v_entry, IFNULL(dblock_triggers, '')) > 0, dblock_triggers, CONCAT(IFNULL(dblock_triggers, ''), v_entry, ',')),
               dblock_wake_ms = 0, dblock_revision = dblock_revision + 1
         WHERE target_type = p_target_type AND target_id = p_target_id AND token = v_token AND pause_reason IS NULL;
        SET v_status = IF(ROW_COUNT() = 1, 'triggered', NULL);
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      END IF;
    UNTIL v_status IS NOT NULL END REPEAT;
  END;

  SELECT v_status AS status, IF(v_status = 'triggered', v_token, NULL) AS ticket;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_triggered */;
-- +goose StatementBegin
-- proc_dm_triggered says what became of a trigger, given its tick and the ticket from proc_dm_trigger.
--
-- Returns one row: status, owner, detail.
-- status is 'waiting', or 'paused', 'stuck' or 'no-node' if it waits for that reason; 'dropped' if it will not
-- run; or else the outcome of its run, as in proc_dm_history, which owner and detail then describe.
-- It joins an open transaction, and otherwise leaves none.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_triggered(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tick_ms     BIGINT,
  IN p_ticket      BIGINT
)
READS SQL DATA SQL SECURITY DEFINER COMMENT 'dblock schema 6'
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_nodes BIGINT;
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128 AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  END IF;
  IF p_ticket IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: ticket is NULL: give the ticket that came with status ''triggered''';
  END IF;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  SELECT COUNT(*) INTO v_nodes
    FROM dblock_nodes AS n FORCE INDEX (by_seen) STRAIGHT_JOIN dblock_node_jobs AS j ON j.node = n.node
   WHERE target_type = p_target_type AND target_id = p_target_id
     AND left_ms IS NULL AND seen_ms > v_now_ms - 30000;

  -- The best answer is the first run of the tick since the ticket that a trigger began.
  -- Then comes a trigger that still waits, and last one that is gone.
  SELECT status, owner, detail
    FROM (SELECT 1 AS precedence, run_token AS token, run_owner AS owner, run_detail AS detail,
                 IF(run_outcome = 'running' AND (run_token = token AND expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE,
                    'abandoned', run_outcome) AS status
            FROM config_log_quartz
           WHERE target_type = p_target_type AND target_id = p_target_id
             AND run_tick_ms <=> p_tick_ms AND run_token > p_ticket AND FIND_IN_SET(run_token, dblock_triggered)
          UNION ALL
          SELECT 1, r.token, r.owner, r.detail, r.outcome
            FROM config_log_quartz AS l JOIN dblock_runs AS r ON r.target_type = l.target_type AND r.target_id = l.target_id
           WHERE l.target_type = p_target_type AND l.target_id = p_target_id AND r.run_no < l.run_no
             AND r.tick_ms <=> p_tick_ms AND r.token > p_ticket AND FIND_IN_SET(r.token, dblock_triggered)
          UNION ALL
          SELECT 2, NULL, NULL, NULL,
                 CASE WHEN pause_reason IS NOT NULL THEN 'paused'
                      WHEN GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms) > v_now_ms + 300000 THEN 'stuck'
                      WHEN v_nodes > 0 THEN 'waiting'
                      ELSE 'no-node' END
            FROM config_log_quartz
           WHERE target_type = p_target_type AND target_id = p_target_id AND FIND_IN_SET(IFNULL(p_tick_ms, 'now'), IFNULL(dblock_triggers, '')) > 0
          UNION ALL
          SELECT 3, NULL, NULL, NULL, 'dropped') AS answers
   ORDER BY precedence, token LIMIT 1;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;
-- +goose StatementEnd

/*!50700 DROP PROCEDURE IF EXISTS proc_dm_unlock */;
-- +goose StatementBegin
-- proc_dm_unlock frees a classic lock, given the expiry that proc_dm_lock returned.
--
-- p_released is 1 or 0. A receipt that is NULL, has run out or is another grant's frees nothing.
-- Call it in the session zone of the proc_dm_lock call. It never frees the next holder, but a later one can have the same receipt.
-- It joins the caller's transaction and never commits it.
CREATE /*M! OR REPLACE */ PROCEDURE proc_dm_unlock(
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
-- goose deletes this version's row without a key.
SET sql_safe_updates = FALSE;

-- proc_dm_node_account writes the books of a batch of jobs: their plans, their skips and what comes next.
--
-- The batch is as for proc_dm_node_declare. A number of -1 stands for NULL.
-- A row is written only if it is as the node saw it, so that no tick is skipped twice, or skipped after it began.
-- It then has p_revision. A row that a transaction has locked is passed over, or on MySQL 5.7 waited for.
-- Returns a row for each job that was written: n, its place in the batch.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_node_account(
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
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_type BIGINT DEFAULT CHAR_LENGTH(p_types) DIV NULLIF(p_count, 0);
  DECLARE v_id BIGINT DEFAULT CHAR_LENGTH(p_ids) DIV NULLIF(p_count, 0);
  DECLARE v_schedule BIGINT DEFAULT CHAR_LENGTH(p_schedules) DIV NULLIF(p_count, 0);
  DECLARE v_zone BIGINT DEFAULT CHAR_LENGTH(p_zones) DIV NULLIF(p_count, 0);
  DECLARE v_plan BIGINT DEFAULT LENGTH(p_plans) DIV NULLIF(p_count, 0);
  DECLARE v_triggers BIGINT DEFAULT LENGTH(p_triggers) DIV NULLIF(p_count, 0);
  DECLARE v_reason BIGINT DEFAULT CHAR_LENGTH(p_skip_reasons) DIV NULLIF(p_count, 0);
  DECLARE v_timetable BIGINT DEFAULT LENGTH(p_skip_timetables) DIV NULLIF(p_count, 0);
  DECLARE v_open, v_new_skips BIGINT UNSIGNED; -- a bit for each job

  IF (p_count BETWEEN 1 AND 64 AND v_type BETWEEN 1 AND 128 AND v_id BETWEEN 1 AND 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad batch: give a count of 1 to 64, and that many names of 1 to 128 characters a part';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_node_account was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- This finds the rows that nobody has locked. DISTINCT makes the numbers a copy, which keeps FOR UPDATE off dblock_cells.
    -- The second set of bits is for the jobs that start a new record of skips, and had one before.
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    SELECT BIT_OR(1 << dblock_n), BIT_OR((dblock_skip_no > 0 AND dblock_skip_no < CAST(MID(p_skip_nos, dblock_n * 20 + 1, 20) AS SIGNED)) << dblock_n)
      INTO v_open, v_new_skips
      FROM (SELECT DISTINCT dblock_n FROM dblock_cells WHERE dblock_n < p_count) AS batch
      STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
         ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
     WHERE dblock_revision = CAST(MID(p_revisions, dblock_n * 20 + 1, 20) AS SIGNED)
      /*!80001 FOR UPDATE SKIP LOCKED */ /*M!100600 FOR UPDATE SKIP LOCKED */;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- A new record of skips overwrites the latest, so that is copied first, into a ring of 1,000 slots.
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
            IF v_open >> dblock_n & 1 THEN
              SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
              UPDATE config_log_quartz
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
               WHERE target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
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

    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT dblock_n AS n FROM dblock_cells
      STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
         ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
     WHERE dblock_n < p_count AND dblock_revision = p_revision;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;
END;

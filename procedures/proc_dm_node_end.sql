-- proc_dm_node_end is proc_dm_end_run for a batch of runs that succeeded.
--
-- The batch is as for proc_dm_node_declare. p_ended_ms is when each job returned, so that the ticks
-- of a stall that this call sits through do not count as passing while the lock was held.
-- A row that a transaction has locked is passed over, or on MySQL 5.7 waited for.
-- Returns a row for each run that is released: n, its place in the batch. End the others one by one.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_node_end(
  IN p_count    BIGINT,
  IN p_types    LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_ids      LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tokens   LONGBLOB,
  IN p_ended_ms LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_type BIGINT DEFAULT CHAR_LENGTH(p_types) DIV NULLIF(p_count, 0);
  DECLARE v_id BIGINT DEFAULT CHAR_LENGTH(p_ids) DIV NULLIF(p_count, 0);
  DECLARE v_open BIGINT UNSIGNED; -- a bit for each run

  IF (p_count BETWEEN 1 AND 64 AND v_type BETWEEN 1 AND 128 AND v_id BETWEEN 1 AND 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad batch: give a count of 1 to 64, and that many names of 1 to 128 characters a part';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_node_end was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- This finds the rows that nobody has locked. DISTINCT makes the numbers a copy, which keeps FOR UPDATE off dblock_cells.
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    SELECT BIT_OR(1 << dblock_n) INTO v_open
      FROM (SELECT DISTINCT dblock_n FROM dblock_cells WHERE dblock_n < p_count) AS batch
      STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
         ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
      /*!80001 FOR UPDATE SKIP LOCKED */ /*M!100600 FOR UPDATE SKIP LOCKED */;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- A join's assignments have no order, so each works out the time for itself: between the grant and now.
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
             run_outcome = 'succeeded', run_detail = NULL, tick_succeeded = tick_succeeded OR (run_tick_ms = last_tick_ms) IS TRUE
       WHERE dblock_n < p_count AND v_open >> dblock_n & 1
         AND token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND run_token = token AND kind = 'lease' AND grant_state = 'current';
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    ELSE
      -- The same, row by row: in MySQL 5.7, a join's UPDATE writes garbage to a table whose key is this long.
      BEGIN
        DECLARE dblock_n INT DEFAULT 0;
        WHILE dblock_n < p_count DO
          IF v_open >> dblock_n & 1 THEN
            SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
            UPDATE config_log_quartz
               SET grant_state = 'released', expires_at = DATE '1970-01-01', expire_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
                   changed_at = GREATEST(granted_at, LEAST(UTC_TIMESTAMP(6),
                     TIMESTAMP '1970-01-01 00:00:00' + INTERVAL CAST(MID(p_ended_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND)),
                   run_ended_at = GREATEST(granted_at, LEAST(UTC_TIMESTAMP(6),
                     TIMESTAMP '1970-01-01 00:00:00' + INTERVAL CAST(MID(p_ended_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND)),
                   last_success_at = GREATEST(granted_at, LEAST(UTC_TIMESTAMP(6),
                     TIMESTAMP '1970-01-01 00:00:00' + INTERVAL CAST(MID(p_ended_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND)),
                   run_outcome = 'succeeded', run_detail = NULL, tick_succeeded = tick_succeeded OR (run_tick_ms = last_tick_ms) IS TRUE
             WHERE target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
               AND token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND run_token = token AND kind = 'lease' AND grant_state = 'current';
            IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
          END IF;
          SET dblock_n = dblock_n + 1;
        END WHILE;
      END;
    END IF;

    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT dblock_n AS n FROM dblock_cells
      STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
         ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
     WHERE dblock_n < p_count AND token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND kind = 'lease' AND grant_state = 'released';
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;
END;

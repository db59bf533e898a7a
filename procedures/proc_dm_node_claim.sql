-- proc_dm_node_claim is proc_dm_begin_run for a batch of jobs whose ticks are due.
--
-- The batch is as for proc_dm_node_declare. p_tokens, p_outcomes and p_revisions are what the node saw:
-- a row that has changed since is not granted. A row that a transaction has locked is passed over, or on
-- MySQL 5.7 waited for. p_next_ms is the first tick that waits afterwards, or -1.
-- Returns a row for each grant: n (its place in the batch), token, expires_ms, now_ms.
-- The same p_request_id again returns the same grants, while they are current.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_node_claim(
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
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_type BIGINT DEFAULT CHAR_LENGTH(p_types) DIV NULLIF(p_count, 0);
  DECLARE v_id BIGINT DEFAULT CHAR_LENGTH(p_ids) DIV NULLIF(p_count, 0);
  DECLARE v_now DATETIME(6) DEFAULT UTC_TIMESTAMP(6);
  DECLARE v_now_us BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now);
  DECLARE v_owner VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT LEFT(p_owner, 255);
  DECLARE v_request VARBINARY(255) DEFAULT LEFT(p_request_id, 255);
  DECLARE v_digest VARBINARY(16) DEFAULT LEFT(SHA2(p_request_id, 256), 16);
  DECLARE v_open BIGINT UNSIGNED; -- a bit for each job

  IF (p_count BETWEEN 1 AND 64 AND v_type BETWEEN 1 AND 128 AND v_id BETWEEN 1 AND 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad batch: give a count of 1 to 64, and that many names of 1 to 128 characters a part';
  ELSEIF (CHAR_LENGTH(p_owner) <= 255 AND LENGTH(p_request_id) BETWEEN 1 AND 255) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad owner or request_id: give an owner of at most 255 characters and a request_id of 1 to 255 bytes';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_node_claim was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- This finds the rows that nobody has locked. DISTINCT makes the numbers a copy, which keeps FOR UPDATE off dblock_cells.
    /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
    SELECT BIT_OR(1 << dblock_n) INTO v_open
      FROM (SELECT DISTINCT dblock_n FROM dblock_cells WHERE dblock_n < p_count) AS batch
      STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
         ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
     WHERE token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND dblock_revision = CAST(MID(p_revisions, dblock_n * 20 + 1, 20) AS SIGNED)
      /*!80001 FOR UPDATE SKIP LOCKED */ /*M!100600 FOR UPDATE SKIP LOCKED */;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- The grant overwrites the latest run, so that is copied first. This read locks the rows, so it is not stale.
    -- The slot remembers the latest tick that it has lost. One with the same run_no was handed back, and is no loss.
    -- Assignments see those before them: the old tick_ms, run_no and token are read first.
    IF v_open > 0 THEN
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      INSERT INTO dblock_runs (target_type, target_id, slot, run_no, token, tick_ms, attempt, owner, started_at, ended_at, outcome, detail)
      SELECT l.target_type, l.target_id, l.run_no % 1000, l.run_no, run_token, run_tick_ms, run_attempt,
             run_owner, run_started_at, run_ended_at, REPLACE(run_outcome, 'running', 'abandoned'), run_detail
        FROM dblock_cells
        STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
           ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
       WHERE dblock_n < p_count AND v_open >> dblock_n & 1 AND l.token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND run_outcome IS NOT NULL
      ON DUPLICATE KEY UPDATE
        evicted_tick_ms = IF(VALUES(token) > dblock_runs.token AND VALUES(run_no) <> dblock_runs.run_no
                               AND dblock_runs.tick_ms > IFNULL(dblock_runs.evicted_tick_ms, -1), dblock_runs.tick_ms, dblock_runs.evicted_tick_ms),
        run_no = VALUES(run_no), token = VALUES(token), tick_ms = VALUES(tick_ms), attempt = VALUES(attempt), owner = VALUES(owner),
        started_at = VALUES(started_at), ended_at = VALUES(ended_at), outcome = VALUES(outcome), detail = VALUES(detail);
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;

    -- A call that sat through a stall grants nothing: its caller may be gone, and what is due may have changed.
    -- run_outcome + 0 is its number in the ENUM. The tick is the last one with attempts left, or a later one that is due and not skipped.
    -- The last condition is the old recipe's rule, for a row that it wrote last.
    -- A join's assignments have no order, so none of these reads a column that another writes.
    IF v_open > 0 AND UTC_TIMESTAMP(6) < v_now + INTERVAL 3 SECOND THEN
      IF VERSION() NOT LIKE '5.%' THEN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        /*M!100102 SET STATEMENT sql_safe_updates = OFF FOR */ -- MariaDB takes the walk through the batch for a full scan
        UPDATE dblock_cells FORCE INDEX (PRIMARY)
          STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
             ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
           SET token = GREATEST(CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) + 1, v_now_us),
               run_token = GREATEST(CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) + 1, v_now_us),
               kind = 'lease', grant_state = 'current', owner = v_owner, request_id = v_request, granted_at = v_now, changed_at = v_now,
               expires_at = v_now + INTERVAL CAST(MID(p_ttl_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND,
               expire_date = FROM_UNIXTIME(LEAST((v_now_us DIV 1000 + CAST(MID(p_ttl_ms, dblock_n * 20 + 1, 20) AS SIGNED)) DIV 1000 + 1, 2147483647)),
               lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
               run_no = run_no + 1, run_owner = v_owner, run_started_at = v_now, run_ended_at = NULL, run_outcome = 'running', run_detail = NULL,
               run_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED), last_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED),
               run_attempt = CAST(MID(p_attempts, dblock_n * 20 + 1, 20) AS SIGNED), tick_attempts = CAST(MID(p_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
               tick_max_attempts = CAST(MID(p_max_attempts, dblock_n * 20 + 1, 20) AS SIGNED), tick_succeeded = FALSE,
               dblock_accounted_ms = GREATEST(dblock_accounted_ms, CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED)),
               dblock_next_ms = NULLIF(CAST(MID(p_next_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
               dblock_wake_ms = CAST(MID(p_wake_ms, dblock_n * 20 + 1, 20) AS SIGNED), dblock_revision = dblock_revision + 1
         WHERE dblock_n < p_count AND v_open >> dblock_n & 1
           AND token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND dblock_revision = CAST(MID(p_revisions, dblock_n * 20 + 1, 20) AS SIGNED)
           AND IFNULL(run_outcome + 0, -1) = CAST(MID(p_outcomes, dblock_n * 20 + 1, 20) AS SIGNED)
           AND pause_reason IS NULL AND (LOCATE(v_digest, dblock_void) > 0) IS NOT TRUE
           AND IF(last_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED),
                  NOT tick_succeeded AND tick_attempts < CAST(MID(p_max_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
                  CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED) BETWEEN GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms) + 1 AND v_now_us DIV 1000)
           AND IF(kind = 'lease' OR updated_by = 'dblock', expires_at > v_now,
                  UNIX_TIMESTAMP(expire_date) > GREATEST(IFNULL(UNIX_TIMESTAMP(updated_date), 0), v_now_us DIV 1000000)) IS NOT TRUE;
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      ELSE
        -- The same, row by row: in MySQL 5.7, a join's UPDATE writes garbage to a table whose key is this long.
        BEGIN
          DECLARE dblock_n INT DEFAULT 0;
          WHILE dblock_n < p_count DO
            IF v_open >> dblock_n & 1 THEN
              SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
              UPDATE config_log_quartz
                 SET token = GREATEST(CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) + 1, v_now_us),
                     run_token = GREATEST(CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) + 1, v_now_us),
                     kind = 'lease', grant_state = 'current', owner = v_owner, request_id = v_request, granted_at = v_now, changed_at = v_now,
                     expires_at = v_now + INTERVAL CAST(MID(p_ttl_ms, dblock_n * 20 + 1, 20) AS SIGNED) * 1000 MICROSECOND,
                     expire_date = FROM_UNIXTIME(LEAST((v_now_us DIV 1000 + CAST(MID(p_ttl_ms, dblock_n * 20 + 1, 20) AS SIGNED)) DIV 1000 + 1, 2147483647)),
                     lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
                     run_no = run_no + 1, run_owner = v_owner, run_started_at = v_now, run_ended_at = NULL, run_outcome = 'running', run_detail = NULL,
                     run_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED), last_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED),
                     run_attempt = CAST(MID(p_attempts, dblock_n * 20 + 1, 20) AS SIGNED), tick_attempts = CAST(MID(p_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
                     tick_max_attempts = CAST(MID(p_max_attempts, dblock_n * 20 + 1, 20) AS SIGNED), tick_succeeded = FALSE,
                     dblock_accounted_ms = GREATEST(dblock_accounted_ms, CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED)),
                     dblock_next_ms = NULLIF(CAST(MID(p_next_ms, dblock_n * 20 + 1, 20) AS SIGNED), -1),
                     dblock_wake_ms = CAST(MID(p_wake_ms, dblock_n * 20 + 1, 20) AS SIGNED), dblock_revision = dblock_revision + 1
               WHERE target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
                 AND token = CAST(MID(p_tokens, dblock_n * 20 + 1, 20) AS SIGNED) AND dblock_revision = CAST(MID(p_revisions, dblock_n * 20 + 1, 20) AS SIGNED)
                 AND IFNULL(run_outcome + 0, -1) = CAST(MID(p_outcomes, dblock_n * 20 + 1, 20) AS SIGNED)
                 AND pause_reason IS NULL AND (LOCATE(v_digest, dblock_void) > 0) IS NOT TRUE
                 AND IF(last_tick_ms = CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED),
                        NOT tick_succeeded AND tick_attempts < CAST(MID(p_max_attempts, dblock_n * 20 + 1, 20) AS SIGNED),
                        CAST(MID(p_ticks, dblock_n * 20 + 1, 20) AS SIGNED) BETWEEN GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms) + 1 AND v_now_us DIV 1000)
                 AND IF(kind = 'lease' OR updated_by = 'dblock', expires_at > v_now,
                        UNIX_TIMESTAMP(expire_date) > GREATEST(IFNULL(UNIX_TIMESTAMP(updated_date), 0), v_now_us DIV 1000000)) IS NOT TRUE;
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
     WHERE dblock_n < p_count AND request_id = v_request AND grant_state = 'current';
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;
END;

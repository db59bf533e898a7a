-- proc_dm_node_declare says that a node has a batch of jobs, and gives each a lock row if it has none.
--
-- A batch is p_count cells in each list. Names are padded with spaces to one width, and numbers have 20 digits.
-- The last batch of a declaration, which may be empty, gives p_oldest_ms and p_latest_ms, the range of the
-- node's declared_ms: jobs that it declared earlier are withdrawn. With a NULL node, only the rows are made.
-- Returns one row: jobs (after the last batch, how many the node has).
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_node_declare(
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
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_type BIGINT DEFAULT CHAR_LENGTH(p_types) DIV NULLIF(p_count, 0);
  DECLARE v_id BIGINT DEFAULT CHAR_LENGTH(p_ids) DIV NULLIF(p_count, 0);
  DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
  DECLARE v_cells, v_jobs BIGINT;
  DECLARE v_missing BIGINT UNSIGNED;

  IF (p_count = 0 OR (p_count BETWEEN 1 AND 64 AND v_type BETWEEN 1 AND 128 AND v_id BETWEEN 1 AND 128)) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad batch: give a count of 0 to 64, and that many names of 1 to 128 characters a part';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_node_declare was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- The numbers are put in here, before any batch needs them, so that a copy of the schema without rows works too.
    SELECT COUNT(*) INTO v_cells FROM dblock_cells;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    WHILE v_cells < 64 DO
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      INSERT INTO dblock_cells (dblock_n) VALUES (v_cells), (v_cells + 1), (v_cells + 2), (v_cells + 3) ON DUPLICATE KEY UPDATE dblock_n = dblock_n;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      SET v_cells = v_cells + 4;
    END WHILE;

    -- A plain read finds the missing rows, a bit for each: inserting one that exists would wait for it.
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT BIT_OR(1 << dblock_n) INTO v_missing
      FROM dblock_cells
      LEFT JOIN config_log_quartz AS l
        ON l.target_type = MID(p_types, dblock_n * v_type + 1, v_type) AND l.target_id = MID(p_ids, dblock_n * v_id + 1, v_id)
     WHERE dblock_n < p_count AND l.target_id IS NULL;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    IF v_missing > 0 THEN
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      INSERT INTO config_log_quartz (id_key, target_type, target_id, token, changed_at,
                                     expire_date, created_by, created_date, updated_by, updated_date)
      SELECT CONCAT(LEFT(v_id_key, 34), LPAD(dblock_n, 2, '0')),
             RTRIM(MID(p_types, dblock_n * v_type + 1, v_type)), RTRIM(MID(p_ids, dblock_n * v_id + 1, v_id)),
             TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1, UTC_TIMESTAMP(6), NOW(), 'dblock', NOW(), 'dblock', NOW()
        FROM dblock_cells WHERE dblock_n < p_count AND v_missing >> dblock_n & 1
      ON DUPLICATE KEY UPDATE token = token;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;

    IF p_node IS NOT NULL THEN
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      INSERT INTO dblock_node_jobs (target_type, target_id, node, job, since_ms, declared_ms, digest)
      SELECT RTRIM(MID(p_types, dblock_n * v_type + 1, v_type)), RTRIM(MID(p_ids, dblock_n * v_id + 1, v_id)), p_node,
             CAST(MID(p_jobs, dblock_n * 20 + 1, 20) AS SIGNED), CAST(MID(p_since_ms, dblock_n * 20 + 1, 20) AS SIGNED),
             CAST(MID(p_declared_ms, dblock_n * 20 + 1, 20) AS SIGNED), CAST(MID(p_digests, dblock_n * 20 + 1, 20) AS SIGNED)
        FROM dblock_cells WHERE dblock_n < p_count
      ON DUPLICATE KEY UPDATE job = VALUES(job), since_ms = VALUES(since_ms), declared_ms = VALUES(declared_ms), digest = VALUES(digest);
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;

    IF p_latest_ms IS NOT NULL THEN
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      DELETE FROM dblock_node_jobs WHERE node = p_node AND declared_ms < p_oldest_ms;
      UPDATE dblock_nodes SET declared_ms = p_latest_ms WHERE node = p_node;
      SELECT COUNT(*) INTO v_jobs FROM dblock_node_jobs WHERE node = p_node;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END IF;
  END;

  SELECT v_jobs AS jobs;
END;

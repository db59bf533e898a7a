-- proc_dm_node_declare says that a node has a batch of jobs, and gives each a lock row if it has none.
--
-- A batch is p_count cells in each list. Names are padded with spaces to one width, and numbers have 20 digits.
-- The last batch of a declaration, which may be empty, gives p_oldest_ms and p_latest_ms, the range of the
-- node's declared_ms: jobs that it declared earlier are withdrawn. With a NULL node, only the rows are made.
-- Returns one row: jobs (after the last batch, how many the node has).
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_node_declare(
  IN p_count       BIGINT,
  IN p_types       LONGTEXT {{utf8}},
  IN p_ids         LONGTEXT {{utf8}},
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
  {{declare_batch}}
  {{declare_id_key}}
  DECLARE v_cells, v_jobs, v_rank, v_node_rank, v_oldest_ms BIGINT;
  DECLARE v_missing BIGINT UNSIGNED;
  DECLARE v_named BOOLEAN;

  IF NOT p_count <=> 0 THEN
    {{check_batch}}
  END IF;
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    -- The numbers are put in here, before any batch needs them, so that a copy of the schema without rows works too.
    {{begin}}
    SELECT COUNT(*) INTO v_cells FROM dblock_cells;
    {{commit}}
    WHILE v_cells < 64 DO
      {{begin}}
      INSERT INTO dblock_cells (dblock_n) VALUES (v_cells), (v_cells + 1), (v_cells + 2), (v_cells + 3)
      ON DUPLICATE KEY UPDATE dblock_n = dblock_n;
      {{commit}}
      SET v_cells = v_cells + 4;
    END WHILE;

    -- A plain read finds the missing rows, a bit for each: inserting one that exists would wait for it.
    {{begin}}
    SELECT {{set_of "l.target_id IS NULL"}},
           MIN({{job_type}} <> '' AND {{job_id}} <> ''),
           MAX({{number "p_declared_ms"}})
      INTO v_missing, v_named, v_rank
      FROM dblock_cells
      LEFT JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
        ON {{lock_of_job}}
     WHERE {{in_batch}};
    {{commit}}
    IF NOT v_named THEN
      {{bad_batch}}
    ELSEIF v_missing > 0 THEN
      {{begin}}
      INSERT INTO config_log_quartz (id_key, target_type, target_id,
                                     {{new_row_columns}})
      SELECT CONCAT(LEFT(v_id_key, 34), LPAD(dblock_n, 2, '0')),
             RTRIM({{job_type}}), RTRIM({{job_id}}),
             {{new_row_values}}
        FROM dblock_cells WHERE {{in_set "v_missing"}}
      ON DUPLICATE KEY UPDATE token = token;
      {{commit}}
    END IF;

    IF p_node IS NOT NULL THEN
      -- Until its last batch, the node's declared_ms is just below that of its jobs. So the others know that it may
      -- outrank them, and should it die, that there is something to clear away. Only the first batch locks its row.
      {{begin}}
      SELECT MAX(declared_ms) INTO v_node_rank FROM dblock_nodes WHERE node = p_node;
      IF v_node_rank < v_rank - 1 THEN
        UPDATE dblock_nodes SET declared_ms = v_rank - 1 WHERE node = p_node;
      END IF;
      {{commit}}
      {{begin}}
      INSERT INTO dblock_node_jobs (target_type, target_id, node, job, since_ms, declared_ms, digest)
      SELECT RTRIM({{job_type}}), RTRIM({{job_id}}), p_node,
             {{number "p_jobs"}}, {{number "p_since_ms"}},
             {{number "p_declared_ms"}}, {{number "p_digests"}}
        FROM dblock_cells WHERE {{in_batch}}
      ON DUPLICATE KEY UPDATE job = VALUES(job), since_ms = VALUES(since_ms), declared_ms = VALUES(declared_ms), digest = VALUES(digest);
      {{commit}}
    END IF;

    -- MariaDB can skip a statement that is killed. The DELETE is checked here, and the node's next report checks the rest.
    IF p_latest_ms IS NOT NULL THEN
      REPEAT
        {{begin}}
        SELECT COUNT(*), MIN(declared_ms) INTO v_jobs, v_oldest_ms FROM dblock_node_jobs FORCE INDEX (by_node) WHERE node = p_node;
        IF v_oldest_ms < p_oldest_ms THEN
          DELETE FROM dblock_node_jobs WHERE node = p_node AND declared_ms < p_oldest_ms;
        END IF;
        {{commit}}
      UNTIL (v_oldest_ms < p_oldest_ms) IS NOT TRUE END REPEAT;
      {{begin}}
      UPDATE dblock_nodes SET declared_ms = p_latest_ms WHERE node = p_node;
      {{commit}}
    END IF;
  END;

  SELECT v_jobs AS jobs;
END;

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
CREATE PROCEDURE proc_dm_node_report(
  IN p_node       BIGINT,
  IN p_owner      LONGTEXT {{utf8}},
  IN p_version    LONGTEXT {{utf8}},
  IN p_uptime_ms  BIGINT,
  IN p_jobs       BIGINT,
  IN p_running    BIGINT,
  IN p_leaving    BOOLEAN,
  IN p_silence_ms BIGINT,
  IN p_checked    BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT {{now_ms}};
  -- A node that is gone keeps its declarations for a minute, to show until when its jobs had it.
  DECLARE v_gone_ms BIGINT DEFAULT v_now_ms - p_silence_ms - 60000;
  DECLARE v_declared_ms, v_latest_ms, v_live, v_fleet, v_checked, v_missing, v_place, v_found, v_oldest_wake_ms BIGINT;
  DECLARE v_first_node, v_gone, v_first_job BIGINT;
  DECLARE v_was_away BOOLEAN;

  IF (p_node > 0 AND CHAR_LENGTH(p_owner) <= 255 AND CHAR_LENGTH(p_version) <= 255
      AND LEAST(p_uptime_ms, p_jobs, p_running, p_silence_ms) >= 0) IS NOT TRUE THEN
    {{bad_argument "bad report: give a node above 0, an owner and a version of at most 255 characters, and no negative number"}}
  END IF;
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    {{begin}}
    SELECT COUNT(*) INTO v_was_away FROM dblock_nodes WHERE node = p_node AND seen_ms <= v_now_ms - 10000;
    {{commit}}
    {{begin}}
    INSERT INTO dblock_nodes (node, owner, version, started_ms, seen_ms, left_ms, jobs, running)
    VALUES (p_node, p_owner, p_version, v_now_ms - p_uptime_ms, v_now_ms, IF(p_leaving, v_now_ms, NULL), p_jobs, p_running)
    ON DUPLICATE KEY UPDATE seen_ms = v_now_ms, left_ms = IFNULL(left_ms, IF(p_leaving, v_now_ms, NULL)), jobs = p_jobs, running = p_running;
    {{commit}}

    -- The checksum has the nodes that have just gone too, so that one that came and went between two reports shows.
    -- It changes again five seconds after each went, by when that node's last writes have landed.
    {{begin}}
    SELECT IFNULL(MAX(IF(node = p_node, declared_ms, 0)), 0), IFNULL(MAX(declared_ms), 0),
           COUNT(IF({{is_peer}}, 1, NULL)),
           COUNT(IF({{is_peer}} AND node < p_node, 1, NULL)),
           MIN(IF({{node_is_live}}, node, NULL)),
           BIT_XOR(CRC32(CONCAT_WS(' ', node, declared_ms, {{node_reported_within "p_silence_ms"}},
                                   IFNULL(left_ms, seen_ms + p_silence_ms) > v_now_ms - 5000)))
      INTO v_declared_ms, v_latest_ms, v_live, v_place, v_first_node, v_fleet
      FROM dblock_nodes FORCE INDEX (by_seen) WHERE seen_ms > v_gone_ms;
    SELECT IF(COUNT(*) = 100, MAX(j.job), 0), COUNT(*) - COUNT(l.target_id), COUNT(l.target_id), MIN(NULLIF(l.dblock_wake_ms, 0))
      INTO v_checked, v_missing, v_found, v_oldest_wake_ms
      FROM (SELECT job, target_type, target_id FROM dblock_node_jobs FORCE INDEX (by_node)
             WHERE node = p_node AND job > p_checked ORDER BY job LIMIT 100) AS j
      LEFT JOIN config_log_quartz AS l FORCE INDEX (PRIMARY) ON {{same_lock "l" "j"}};

    -- Without these numbers no batch works. A declaration puts them back.
    SELECT v_found * COUNT(*) INTO v_found FROM dblock_cells WHERE dblock_n = 63;

    -- One node clears away. Not one that has just been away itself: the others may be about to come back too.
    IF v_first_node = p_node AND NOT v_was_away THEN
      SELECT MIN(node) INTO v_gone FROM dblock_nodes
       WHERE seen_ms <= v_gone_ms AND (declared_ms <> 0 OR NOT ({{node_is_remembered}}));
      SELECT MIN(job) INTO v_first_job FROM dblock_node_jobs WHERE node = v_gone;
    END IF;
    {{commit}}

    -- A few thousand declarations at a time, so that the report is quick. declared_ms is -1 until all are gone.
    -- If the node comes back meanwhile, that tells it to declare its jobs again.
    IF v_gone IS NOT NULL THEN
      {{begin}}
      DELETE FROM dblock_node_jobs WHERE node = v_gone AND job < v_first_job + 5000;
      SELECT MIN(job) INTO v_first_job FROM dblock_node_jobs WHERE node = v_gone;
      UPDATE dblock_nodes SET declared_ms = IF(v_first_job IS NULL, 0, -1) WHERE node = v_gone;
      DELETE FROM dblock_nodes WHERE node = v_gone AND declared_ms = 0 AND NOT ({{node_is_remembered}});
      {{commit}}
    END IF;
  END;

  SELECT {{now_ms}} AS now_ms,
         v_declared_ms AS declared_ms, v_latest_ms AS latest_ms, v_live AS live, v_fleet AS fleet,
         v_checked AS checked, v_missing AS missing, v_place AS place, v_found AS found, v_oldest_wake_ms AS oldest_wake_ms;
END;

{{define "is_peer"}}{{node_is_live}} AND jobs = p_jobs{{end}}

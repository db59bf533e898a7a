-- proc_dm_node_report is how a scheduler says that it is up, or with p_leaving that it has begun to shut down.
--
-- Returns one row: now_ms, declared_ms (its own last declaration; 0 if it is new, or was dropped),
-- latest_ms (anyone's), live (how many nodes are), fleet (changes when they or their declarations do),
-- checked and missing: it checks that the node's next 100 jobs after p_checked still have their lock rows,
-- place (how many live nodes have a lower number).
-- p_silence_ms is how long another node may have gone without a report, and still count.
-- It also clears away after one node that is gone.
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
  DECLARE v_gone, v_declared_ms, v_latest_ms, v_live, v_fleet, v_checked, v_missing, v_place BIGINT;

  IF (p_node > 0 AND CHAR_LENGTH(p_owner) <= 255 AND CHAR_LENGTH(p_version) <= 255
      AND LEAST(p_uptime_ms, p_jobs, p_running, p_silence_ms) >= 0) IS NOT TRUE THEN
    {{bad_argument "bad report: give a node above 0, an owner and a version of at most 255 characters, and no negative number"}}
  END IF;
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    {{begin}}
    INSERT INTO dblock_nodes (node, owner, version, started_ms, seen_ms, left_ms, jobs, running)
    VALUES (p_node, p_owner, p_version, v_now_ms - p_uptime_ms, v_now_ms, IF(p_leaving, v_now_ms, NULL), p_jobs, p_running)
    ON DUPLICATE KEY UPDATE seen_ms = v_now_ms, left_ms = IFNULL(left_ms, IF(p_leaving, v_now_ms, NULL)), jobs = p_jobs, running = p_running;
    {{commit}}

    -- A node that has shut down keeps its declarations for a minute, to show that its jobs had a node.
    -- One that fell silent may only be stalled, and keeps them for a day.
    -- The BIT_XOR is a checksum of the nodes that count, and of their declarations.
    {{begin}}
    SELECT MIN(IF(NOT ({{node_is_remembered}}) OR (left_ms IS NOT NULL AND seen_ms <= v_now_ms - 60000 AND declared_ms > 0), node, NULL)),
           MAX(IF(node = p_node, declared_ms, 0)), MAX(declared_ms),
           SUM({{node_is_live}}),
           SUM({{node_is_live}} AND node < p_node),
           BIT_XOR(IF({{node_reported_within "p_silence_ms"}}, node ^ declared_ms, 0))
      INTO v_gone, v_declared_ms, v_latest_ms, v_live, v_place, v_fleet FROM dblock_nodes;
    SELECT IF(COUNT(*) = 100, MAX(j.job), 0), COUNT(*) - COUNT(l.target_id) INTO v_checked, v_missing
      FROM (SELECT job, target_type, target_id FROM dblock_node_jobs FORCE INDEX (by_node)
             WHERE node = p_node AND job > p_checked ORDER BY job LIMIT 100) AS j
      LEFT JOIN config_log_quartz AS l ON {{same_lock "l" "j"}};
    {{commit}}

    -- If it comes back meanwhile, it finds its declared_ms 0 and declares itself again.
    IF v_gone IS NOT NULL THEN
      {{begin}}
      DELETE FROM dblock_node_jobs WHERE node = v_gone;
      UPDATE dblock_nodes SET declared_ms = 0 WHERE node = v_gone;
      DELETE FROM dblock_nodes WHERE node = v_gone AND NOT ({{node_is_remembered}});
      {{commit}}
    END IF;
  END;

  SELECT {{now_ms}} AS now_ms,
         v_declared_ms AS declared_ms, v_latest_ms AS latest_ms, v_live AS live, v_fleet AS fleet,
         v_checked AS checked, v_missing AS missing, v_place AS place;
END;

-- proc_dm_node_look gives a scheduler the rows of those of its jobs that need it now, and of the next that will.
--
-- With p_review it adds the jobs that this node should decide, and whose plan is not yet its own.
-- p_silence_ms is as for proc_dm_node_report. Given a name and no node, it gives that one row.
-- The columns are for dblock's scheduler alone.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_node_look(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_node        BIGINT,
  IN p_review      BOOLEAN,
  IN p_silence_ms  BIGINT
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT;
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF p_target_type = '' OR CHAR_LENGTH(p_target_type) > 128
     OR p_target_id = '' OR CHAR_LENGTH(p_target_id) > 128 THEN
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
  SET v_now_ms = TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;

  -- The UNION finds the jobs that are awake, the next to wake, those that this node should decide, and the one that is named.
  -- dblock_decider is node ^ declared_ms of the declaration that the plan follows.
  SELECT j.job, wanted.decides, v_now_ms AS now_ms, l.dblock_revision, l.dblock_plan, l.dblock_decider,
         l.dblock_accounted_ms, l.dblock_next_ms, l.dblock_wake_ms, l.token, l.run_outcome + 0 AS run_outcome,
         l.last_tick_ms, l.tick_attempts, l.tick_max_attempts, l.tick_succeeded,
         -- When the latest grant kept others out, by the old recipe's rule if that wrote the row last.
         IF(kind = 'lease' OR updated_by = 'dblock', TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', granted_at) DIV 1000,
            UNIX_TIMESTAMP(lock_date) * 1000) AS held_from_ms,
         CASE WHEN kind = 'lease' OR updated_by = 'dblock'
              THEN TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', GREATEST(IFNULL(expires_at, changed_at), changed_at)) DIV 1000
              WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
              THEN UNIX_TIMESTAMP(expire_date) * 1000 END AS held_until_ms,
         IF(kind = 'lease' OR updated_by = 'dblock', expires_at > UTC_TIMESTAMP(6),
            UNIX_TIMESTAMP(expire_date) > GREATEST(IFNULL(UNIX_TIMESTAMP(updated_date), 0), UNIX_TIMESTAMP())) IS TRUE AS held,
         IF(pause_reason IS NULL, NULL, IFNULL(l.dblock_paused_ms, 0)) AS paused_ms, l.dblock_pauses, l.dblock_triggers,
         IF(l.dblock_cancel_token = l.token AND grant_state = 'current', CAST(l.dblock_cancelled_by AS BINARY), NULL) AS cancelled_by,
         l.dblock_skip_no, l.dblock_skip_first_ms, l.dblock_skip_last_ms, l.dblock_skip_ticks, l.dblock_skip_reason, l.dblock_skip_timetable,
         -- The two subqueries are made only for the few rows whose decision can depend on them.
         IF(j.node IS NULL OR (l.tick_attempts > 0 AND NOT l.tick_succeeded),
            (SELECT COUNT(*) FROM dblock_node_jobs AS o JOIN dblock_nodes USING (node)
              WHERE o.target_type = l.target_type AND o.target_id = l.target_id AND left_ms IS NULL AND seen_ms > v_now_ms - 30000), 0) AS nodes,
         IF(j.node IS NULL OR IFNULL(l.dblock_next_ms, 0) < j.since_ms OR (l.tick_attempts = 0 AND l.last_tick_ms < j.since_ms),
            (SELECT LEFT(GROUP_CONCAT(o.since_ms, ' ', IFNULL(left_ms, seen_ms) ORDER BY seen_ms DESC SEPARATOR ' '), 840)
               FROM dblock_node_jobs AS o JOIN dblock_nodes USING (node)
              WHERE o.target_type = l.target_type AND o.target_id = l.target_id
                AND IFNULL(left_ms, seen_ms) >= IFNULL(l.last_tick_ms, 0)), NULL) AS attended
    FROM (SELECT target_type, target_id, MAX(decides) AS decides
            FROM ((SELECT target_type, target_id, FALSE AS decides FROM config_log_quartz FORCE INDEX (dblock_by_wake)
                    WHERE p_node IS NOT NULL AND dblock_wake_ms <= v_now_ms)
                  UNION ALL
                  (SELECT l.target_type, l.target_id, FALSE FROM config_log_quartz AS l FORCE INDEX (dblock_by_wake)
                     STRAIGHT_JOIN dblock_node_jobs AS j ON j.target_type = l.target_type AND j.target_id = l.target_id AND j.node = p_node
                    WHERE dblock_wake_ms BETWEEN v_now_ms + 1 AND v_now_ms + 10000 ORDER BY dblock_wake_ms LIMIT 1)
                  UNION ALL
                  (SELECT j.target_type, j.target_id, TRUE FROM dblock_node_jobs AS j
                     STRAIGHT_JOIN config_log_quartz AS l ON j.target_type = l.target_type AND j.target_id = l.target_id
                    WHERE p_review AND j.node = p_node AND NOT l.dblock_decider <=> j.node ^ j.declared_ms
                      AND NOT EXISTS (SELECT 1 FROM dblock_node_jobs AS o JOIN dblock_nodes AS other ON other.node = o.node
                                       WHERE o.target_type = j.target_type AND o.target_id = j.target_id
                                         AND (o.declared_ms, o.node) > (j.declared_ms, j.node)
                                         AND left_ms IS NULL AND seen_ms > v_now_ms - p_silence_ms))
                  UNION ALL
                  (SELECT target_type, target_id, FALSE FROM config_log_quartz
                    WHERE target_type = p_target_type AND target_id = p_target_id)) AS found
           GROUP BY target_type, target_id) AS wanted
    LEFT JOIN dblock_node_jobs AS j ON j.target_type = wanted.target_type AND j.target_id = wanted.target_id AND j.node = p_node
    STRAIGHT_JOIN config_log_quartz AS l ON l.target_type = wanted.target_type AND l.target_id = wanted.target_id
   WHERE p_node IS NULL OR j.node IS NOT NULL;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;

-- proc_dm_node_look gives a scheduler the rows of those of its jobs that need it now, and of the next that will.
--
-- With p_review it adds the jobs that this node should decide, and whose plan is not yet its own.
-- p_silence_ms is as for proc_dm_node_report. Given a name and no node, it gives that one row.
-- The columns are for dblock's scheduler alone.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_node_look(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_node        BIGINT,
  IN p_review      BOOLEAN,
  IN p_silence_ms  BIGINT
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT;
  {{declare_read}}

  {{check_filter}}

  {{begin_read}}

  -- The clock is read after any wait for the table.
  SELECT COUNT(*) INTO v_now_ms FROM config_log_quartz WHERE FALSE;
  SET v_now_ms = {{now_ms}};

  -- The UNION finds the jobs that are awake, the next to wake, those that this node should decide, and the one that is named.
  -- dblock_decider is node ^ declared_ms of the declaration that the plan follows.
  SELECT j.job, wanted.decides, v_now_ms AS now_ms, l.dblock_revision, l.dblock_plan, l.dblock_decider,
         l.dblock_accounted_ms, l.dblock_next_ms, l.dblock_wake_ms, l.token, l.run_outcome + 0 AS run_outcome,
         l.last_tick_ms, l.tick_attempts, l.tick_max_attempts, l.tick_succeeded,
         -- When the latest grant kept others out. One of dblock's own did so until it was released.
         {{held_since_ms}} AS held_from_ms,
         IF({{dblock_wrote_last}},
            {{epoch_ms "GREATEST(IFNULL(expires_at, changed_at), changed_at)"}},
            {{epoch_ms held_until}}) AS held_until_ms,
         {{held_at "UTC_TIMESTAMP(6)"}} AS held,
         IF(pause_reason IS NULL, NULL, IFNULL(l.dblock_paused_ms, 0)) AS paused_ms, l.dblock_pauses, l.dblock_triggers,
         IF({{grant_cancelled}} AND grant_state = 'current', CAST(l.dblock_cancelled_by AS BINARY), NULL) AS cancelled_by,
         l.dblock_skip_no, l.dblock_skip_first_ms, l.dblock_skip_last_ms, l.dblock_skip_ticks, l.dblock_skip_reason, l.dblock_skip_timetable,
         -- The two subqueries are made only for the few rows whose decision can depend on them.
         IF(j.node IS NULL OR (l.tick_attempts > 0 AND NOT l.tick_succeeded),
            (SELECT COUNT(*) FROM dblock_node_jobs AS o JOIN dblock_nodes USING (node)
              WHERE {{same_lock "o" "l"}} AND {{node_is_live}}), 0) AS nodes,
         IF(j.node IS NULL OR IFNULL(l.dblock_next_ms, 0) < j.since_ms OR (l.tick_attempts = 0 AND l.last_tick_ms < j.since_ms),
            (SELECT LEFT(GROUP_CONCAT(o.since_ms, ' ', IFNULL(left_ms, seen_ms) ORDER BY seen_ms DESC SEPARATOR ' '), 840)
               FROM dblock_node_jobs AS o JOIN dblock_nodes USING (node)
              WHERE {{same_lock "o" "l"}}
                AND IFNULL(left_ms, seen_ms) >= IFNULL(l.last_tick_ms, 0)), NULL) AS attended
    FROM (SELECT target_type, target_id, MAX(decides) AS decides
            FROM ((SELECT target_type, target_id, FALSE AS decides FROM config_log_quartz FORCE INDEX (dblock_by_wake)
                    WHERE p_node IS NOT NULL AND dblock_wake_ms <= v_now_ms)
                  UNION ALL
                  (SELECT l.target_type, l.target_id, FALSE FROM config_log_quartz AS l FORCE INDEX (dblock_by_wake)
                     STRAIGHT_JOIN dblock_node_jobs AS j ON {{same_lock "j" "l"}} AND j.node = p_node
                    WHERE dblock_wake_ms BETWEEN v_now_ms + 1 AND v_now_ms + 10000 ORDER BY dblock_wake_ms LIMIT 1)
                  UNION ALL
                  (SELECT j.target_type, j.target_id, TRUE FROM dblock_node_jobs AS j
                     STRAIGHT_JOIN config_log_quartz AS l ON {{same_lock "j" "l"}}
                    WHERE p_review AND j.node = p_node AND NOT l.dblock_decider <=> j.node ^ j.declared_ms
                      AND NOT EXISTS (SELECT 1 FROM dblock_node_jobs AS o JOIN dblock_nodes AS other ON other.node = o.node
                                       WHERE {{same_lock "o" "j"}}
                                         AND (o.declared_ms, o.node) > (j.declared_ms, j.node)
                                         AND {{node_reported_within "p_silence_ms"}}))
                  UNION ALL
                  (SELECT target_type, target_id, FALSE FROM config_log_quartz
                    WHERE {{this_lock}})) AS found
           GROUP BY target_type, target_id) AS wanted
    LEFT JOIN dblock_node_jobs AS j ON {{same_lock "j" "wanted"}} AND j.node = p_node
    STRAIGHT_JOIN config_log_quartz AS l ON {{same_lock "l" "wanted"}}
   WHERE p_node IS NULL OR j.node IS NOT NULL;

  {{end_read}}
END;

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
CREATE PROCEDURE proc_dm_node_look(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_node        BIGINT,
  IN p_review      BOOLEAN,
  IN p_silence_ms  BIGINT
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_page VARBINARY(128) DEFAULT IF(p_node IS NOT NULL AND p_target_type IS NULL, LEFT(p_target_id, 128), NULL);
  DECLARE v_due_rows BIGINT DEFAULT {{page_number "1" "2147483647"}};
  DECLARE v_review_rows BIGINT DEFAULT {{page_number "2" "2147483647"}};
  DECLARE v_from_ms BIGINT DEFAULT {{page_number "3" "0"}};
  DECLARE v_until_ms BIGINT DEFAULT {{page_number "4" never_ms}};
  DECLARE v_after_ms BIGINT DEFAULT {{page_number "5" "-1"}};
  DECLARE v_after_job BIGINT DEFAULT {{page_number "6" "-1"}};
  DECLARE v_shares BIGINT DEFAULT {{page_number "7" "1"}};
  DECLARE v_share BIGINT DEFAULT {{page_number "8" "0"}};
  DECLARE v_after_type, v_after_id VARCHAR(128) {{utf8}};
  DECLARE v_now_ms, v_rival, v_rival_ms BIGINT;
  {{declare_read}}

  {{check_filter}}

  {{begin_read}}

  -- The clock is read after any wait for the table.
  SELECT COUNT(*) INTO v_now_ms FROM config_log_quartz WHERE FALSE;
  SET v_now_ms = {{now_ms}}, v_until_ms = LEAST(v_until_ms, v_now_ms);
  IF v_after_job > 0 THEN
    SELECT MAX(target_type), MAX(target_id) INTO v_after_type, v_after_id
      FROM dblock_node_jobs FORCE INDEX (by_node) WHERE node = p_node AND job = v_after_job;
  END IF;
  -- Of the other nodes that count, the one that declared last.
  IF p_review THEN
    SELECT MAX(node), IFNULL(MAX(declared_ms), 0) INTO v_rival, v_rival_ms
      FROM (SELECT node, declared_ms FROM dblock_nodes FORCE INDEX (by_seen)
             WHERE node <> p_node AND {{node_reported_within "p_silence_ms"}}
             ORDER BY declared_ms DESC LIMIT 1) AS latest;
  END IF;

  SELECT j.job,
         {{decides}} AS decides,
         v_now_ms AS now_ms, l.dblock_revision, l.dblock_plan, l.dblock_decider,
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
         l.dblock_skip_no, l.dblock_skip_first_ms, l.dblock_skip_last_ms, l.dblock_skip_ticks, l.dblock_skip_reason,
         l.dblock_skip_timetable,
         -- The subqueries are made only for the few rows whose decision can depend on them. None is NULL unless it was killed.
         IF(j.node IS NULL OR ({{attempts_left "tick_succeeded"}}),
            (SELECT COUNT(*)
               FROM {{declarations}}
              WHERE {{same_lock "d" "l"}} AND {{node_is_live}}), 0) AS nodes,
         IF(j.node IS NULL OR IFNULL(l.dblock_next_ms, 0) < j.since_ms OR (l.tick_attempts = 0 AND l.last_tick_ms < j.since_ms)
            OR {{decides}},
            (SELECT IFNULL(LEFT(GROUP_CONCAT(d.since_ms, ' ', {{last_heard}} ORDER BY seen_ms DESC SEPARATOR ' '), 840), '')
               FROM {{declarations}}
              WHERE {{same_lock "d" "l"}}
                AND {{last_heard}} >= IFNULL(l.last_tick_ms, 0)), '') AS covered,
         l.kind = 'lease' AS leased,
         -- When the plan's node left or last reported, or -1, and when a recent node first declared what this one has.
         IF({{decides}},
            (SELECT CONCAT_WS(' ', IFNULL(MAX(IF({{plan_is_from "d"}}, {{last_heard}}, NULL)), -1),
                              MIN(IF(d.digest = j.digest AND seen_ms > v_now_ms - 60000, d.declared_ms, j.declared_ms)))
               FROM {{declarations}}
              WHERE {{same_lock "d" "l"}}), '') AS takeover
    FROM (-- The jobs that need the node. The index gives their order, and their shares without reading their rows.
          (SELECT l.dblock_wake_ms AS wake_ms, l.target_type, l.target_id
             FROM {{jobs_by_wake}}
            WHERE (dblock_wake_ms = 0 OR dblock_wake_ms BETWEEN v_from_ms AND v_until_ms)
              AND (dblock_wake_ms > v_after_ms
                   OR (dblock_wake_ms = v_after_ms AND l.target_type > v_after_type)
                   OR (dblock_wake_ms = v_after_ms AND l.target_type = v_after_type AND l.target_id > v_after_id))
              AND CRC32(CONCAT(dblock_wake_ms, l.target_type, l.target_id)) % v_shares = v_share
            ORDER BY l.dblock_wake_ms, l.target_type, l.target_id LIMIT v_due_rows)
          UNION
          -- The next that will.
          (SELECT l.dblock_wake_ms, l.target_type, l.target_id
             FROM {{jobs_by_wake}}
            WHERE v_due_rows > 0 AND dblock_wake_ms BETWEEN v_now_ms + 1 AND v_now_ms + 6000
            ORDER BY l.dblock_wake_ms LIMIT 1)
          UNION
          -- Those that it should decide.
          (SELECT l.dblock_wake_ms, l.target_type, l.target_id
             FROM dblock_node_jobs AS j FORCE INDEX (by_node)
             STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY) ON {{same_lock "l" "j"}}
            WHERE p_review AND j.node = p_node AND j.job > v_after_job
              AND {{rival_outranks}} IS NOT TRUE -- which spares reading the lock
              AND {{should_decide}}
            ORDER BY j.job LIMIT v_review_rows)
          UNION
          (SELECT dblock_wake_ms, target_type, target_id FROM config_log_quartz WHERE {{this_lock}})) AS wanted
    LEFT JOIN dblock_node_jobs AS j FORCE INDEX (PRIMARY) ON {{same_lock "j" "wanted"}} AND j.node = p_node
    STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY) ON {{same_lock "l" "wanted"}}
   ORDER BY wanted.wake_ms, wanted.target_type, wanted.target_id;

  {{end_read}}
END;

{{define "page_number n default"}}IFNULL(CAST(MID(v_page, {{.n}} * 16 - 15, 16) AS SIGNED), {{.default}}){{end}}

{{define "jobs_by_wake"}}
config_log_quartz AS l FORCE INDEX (dblock_by_wake)
STRAIGHT_JOIN dblock_node_jobs AS j FORCE INDEX (PRIMARY) ON {{same_lock "j" "l"}} AND j.node = p_node
{{end}}

-- A job's declarations lie side by side. Going through the live nodes for each job instead would read an index that every
-- report changes: fifty nodes that started together then took minutes over a look.
{{define "declarations"}}
dblock_node_jobs AS d FORCE INDEX (PRIMARY)
STRAIGHT_JOIN dblock_nodes AS n FORCE INDEX (PRIMARY) ON n.node = d.node
{{end}}

{{define "last_heard"}}IFNULL(left_ms, seen_ms){{end}}

-- dblock_decider has the mark of the declaration that the plan follows.
{{define "mark declaration"}}{{.declaration}}.node ^ {{.declaration}}.declared_ms{{end}}
-- Whether it is the mark of this declaration, or of an earlier one by its node. Nodes' numbers are random, and far above any time.
{{define "plan_is_from declaration"}}{{.declaration}}.node ^ l.dblock_decider <= {{.declaration}}.declared_ms{{end}}
{{define "outranks"}}(d.declared_ms, d.node) > (j.declared_ms, j.node){{end}}

{{define "rival_outranks"}}
(SELECT {{outranks}} FROM dblock_node_jobs AS d FORCE INDEX (PRIMARY)
  WHERE {{same_lock "d" "j"}} AND d.node = v_rival)
{{end}}

{{define "decides"}}
IF(p_review AND j.node IS NOT NULL,
   {{should_decide}}, FALSE)
{{end}}

{{define "should_decide"}}
-- v_rival settles most jobs, so that few need all their nodes to be read.
CASE WHEN l.dblock_decider <=> {{mark "j"}} THEN FALSE
     WHEN j.declared_ms > v_rival_ms + 1 THEN TRUE
     WHEN {{rival_outranks}} THEN FALSE
     ELSE NOT EXISTS (SELECT 1
                        FROM {{declarations}}
                       WHERE {{same_lock "d" "j"}} AND {{outranks}}
                         AND {{node_reported_within "p_silence_ms"}}) END
{{end}}

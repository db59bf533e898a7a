-- proc_dm_forget takes a retired job off proc_dm_jobs, or with a NULL id all the jobs of a type.
--
-- Returns one row: status ('forgotten', 'unknown' if no job matches, or 'live' if a live node
-- has one of them, and then none is forgotten), jobs (how many were forgotten, or are live).
-- The locks and their history stay.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_forget(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}}
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT {{now_ms}};
  DECLARE v_id VARCHAR(128) {{utf8}};
  DECLARE v_decider, v_live, v_forgotten BIGINT DEFAULT 0;
  DECLARE v_changed BOOLEAN;

  IF ({{good_name "p_target_type"}}) IS NOT TRUE OR ({{good_name "p_target_id"}}) IS FALSE THEN
    {{bad_argument "bad name: give a target_type and a target_id of 1 to 128 characters each, or a NULL id for the whole type"}}
  END IF;
  {{check_writable}}

  BEGIN
    DECLARE retired CURSOR FOR
      SELECT target_id, dblock_decider FROM config_log_quartz
       WHERE {{is_a_job}}
         AND target_type = p_target_type AND (p_target_id IS NULL OR target_id = p_target_id);
    DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
    {{own_transactions}}

    -- The jobs are read before their nodes, so a node that comes later either counts as live or changes dblock_decider.
    {{begin}}
    OPEN retired;
    {{commit}}
    {{begin}}
    SELECT COUNT(DISTINCT target_id) INTO v_live
      FROM dblock_nodes AS n FORCE INDEX (by_seen) STRAIGHT_JOIN dblock_node_jobs AS d ON d.node = n.node
     WHERE target_type = p_target_type AND (p_target_id IS NULL OR target_id = p_target_id)
       AND {{node_is_live}};
    {{commit}}

    -- One by one: an UPDATE of many that waited for one row would hold all that it had passed.
    -- The largest dblock_wake_ms means never. NULL would hide the job's skips from proc_dm_skips.
    WHILE v_live = 0 DO
      FETCH retired INTO v_id, v_decider;
      {{begin}}
      REPEAT
        UPDATE config_log_quartz
           SET dblock_schedule = NULL, dblock_zone = NULL, dblock_max_late_ms = NULL, dblock_plan = NULL, dblock_decider = NULL,
               dblock_next_ms = NULL, dblock_wake_ms = {{never_ms}}, dblock_triggers = NULL, {{next_revision}}
         WHERE {{as_read}};
        {{confirm_change as_read}}
      UNTIL v_changed IS NOT NULL END REPEAT;
      SET v_forgotten = v_forgotten + v_changed;
      {{commit}}
    END WHILE;
  END;

  SELECT CASE WHEN v_live > 0 THEN 'live' WHEN v_forgotten > 0 THEN 'forgotten' ELSE 'unknown' END AS status,
         v_live + v_forgotten AS jobs;
END;

{{define "as_read"}}target_type = p_target_type AND target_id = v_id AND dblock_decider = v_decider{{end}}

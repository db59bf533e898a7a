-- proc_dm_jobs lists declared jobs by name. A NULL type or id matches all.
--
-- Returns a row for each job: target_type, target_id, schedule, zone, state, next_tick_ms, last_tick_ms,
-- last_outcome, last_success_ms, nodes, drift, stuck, max_late_ms, now_ms, plan, accounted_ms.
-- state is the first that applies of 'paused', 'overdue', 'skipped', 'running', 'failed' and 'ok'.
-- next_tick_ms is the first tick not yet begun or skipped. It is NULL if the schedule has ended, and
-- from when another caller begins that tick until a node has worked out the next.
-- stuck is 1 while the job's ticks are more than five minutes ahead of the clock, which makes it overdue.
-- plan and accounted_ms are for dblock's own use.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_jobs(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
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

  -- A node is live until it leaves, or 30 seconds pass without a report. Equal digests mean equal declarations.
  SELECT target_type, target_id, dblock_schedule AS `schedule`, dblock_zone AS zone,
         CASE WHEN pause_reason IS NOT NULL THEN 'paused'
              WHEN stuck OR next_tick_ms < v_now_ms - LEAST(IFNULL(dblock_max_late_ms, 60000), 60000) THEN 'overdue'
              WHEN skipped THEN 'skipped'
              WHEN last_outcome = 'running' THEN 'running'
              WHEN last_outcome <> 'succeeded' THEN 'failed'
              ELSE 'ok' END AS state,
         next_tick_ms, last_tick_ms, last_outcome, last_success_ms,
         (SELECT COUNT(*) FROM dblock_node_jobs AS j JOIN dblock_nodes USING (node)
           WHERE j.target_type = jobs.target_type AND j.target_id = jobs.target_id AND left_ms IS NULL AND seen_ms > v_now_ms - 30000) AS nodes,
         (SELECT IFNULL(MIN(digest) <> MAX(digest), FALSE) FROM dblock_node_jobs AS j JOIN dblock_nodes USING (node)
           WHERE j.target_type = jobs.target_type AND j.target_id = jobs.target_id AND left_ms IS NULL AND seen_ms > v_now_ms - 30000) AS drift,
         stuck, dblock_max_late_ms AS max_late_ms, v_now_ms AS now_ms, dblock_plan AS plan, dblock_accounted_ms AS accounted_ms
    FROM (SELECT target_type, target_id, dblock_schedule, dblock_zone, dblock_max_late_ms, dblock_plan, dblock_accounted_ms,
                 pause_reason, last_tick_ms,
                 -- A tick that was handed back has had no attempt, and waits again.
                 CASE WHEN tick_attempts = 0 AND tick_max_attempts > 0 THEN last_tick_ms
                      WHEN dblock_next_ms > IFNULL(last_tick_ms, -1) THEN dblock_next_ms END AS next_tick_ms,
                 GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms) > v_now_ms + 300000 AS stuck,
                 -- The last skip is after the last tick, or is that tick if it was handed back, and no forced unlock has undone it.
                 dblock_skip_last_ms BETWEEN IFNULL(last_tick_ms + (tick_attempts > 0), 0) AND dblock_accounted_ms AS skipped,
                 -- A run is abandoned if it has not ended, and its grant has expired or is over.
                 IF(run_outcome = 'running' AND (run_token = token AND expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE,
                    'abandoned', run_outcome) AS last_outcome,
                 TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', last_success_at) DIV 1000 AS last_success_ms
            FROM config_log_quartz
           -- The index on dblock_wake_ms finds the jobs among any number of other locks.
           WHERE dblock_wake_ms >= 0 AND dblock_schedule IS NOT NULL
             AND (p_target_type IS NULL OR target_type = p_target_type)
             AND (p_target_id IS NULL OR target_id = p_target_id)) AS jobs
   ORDER BY target_type, target_id;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;

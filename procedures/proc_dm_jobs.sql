-- proc_dm_jobs lists declared jobs by name. A NULL type or id matches all.
--
-- Returns a row for each job: target_type, target_id, schedule, zone, state, next_tick_ms, last_tick_ms,
-- last_outcome, last_success_ms, nodes, drift, stuck, max_late_ms, now_ms, plan, accounted_ms,
-- run_started_ms, run_owner, paused_ms.
-- state is the first that applies of 'paused', 'overdue', 'skipped', 'running', 'failed' and 'ok'.
-- next_tick_ms is the first tick not yet begun or skipped. It is NULL if the schedule has ended, and
-- from when another caller begins that tick until a node has worked out the next.
-- stuck is 1 while the job's ticks are more than five minutes ahead of the clock, which makes it overdue.
-- run_started_ms and run_owner are NULL unless a run is going on, and paused_ms unless the job is paused.
-- plan and accounted_ms are for dblock's own use.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_jobs(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}}
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT {{now_ms}};
  {{declare_read}}

  {{check_filter}}

  {{begin_read}}

  -- Equal digests mean equal declarations.
  SELECT target_type, target_id, dblock_schedule AS `schedule`, dblock_zone AS zone,
         CASE WHEN pause_reason IS NOT NULL THEN 'paused'
              WHEN stuck OR next_tick_ms < v_now_ms - LEAST(IFNULL(dblock_max_late_ms, 60000), 60000) THEN 'overdue'
              WHEN skipped THEN 'skipped'
              WHEN last_outcome = 'running' THEN 'running'
              WHEN last_outcome <> 'succeeded' THEN 'failed'
              ELSE 'ok' END AS state,
         next_tick_ms, last_tick_ms, last_outcome, last_success_ms,
         (SELECT COUNT(*)
            FROM {{declarations_of "jobs" node_is_live}}) AS nodes,
         (SELECT IFNULL(MIN(digest) <> MAX(digest), FALSE)
            FROM {{declarations_of "jobs" node_is_live}}) AS drift,
         stuck, dblock_max_late_ms AS max_late_ms, v_now_ms AS now_ms, dblock_plan AS plan, dblock_accounted_ms AS accounted_ms,
         IF(last_outcome = 'running', {{epoch_ms "run_started_at"}}, NULL) AS run_started_ms,
         IF(last_outcome = 'running', run_owner, NULL) AS run_owner, paused_ms
    FROM (SELECT target_type, target_id, dblock_schedule, dblock_zone, dblock_max_late_ms, dblock_plan, dblock_accounted_ms,
                 pause_reason, last_tick_ms, run_started_at, run_owner,
                 -- Schema version 2 did not record when a pause began.
                 IF(pause_reason IS NULL, NULL, IFNULL(dblock_paused_ms, {{epoch_ms "changed_at"}})) AS paused_ms,
                 CASE WHEN {{tick_handed_back}} THEN last_tick_ms
                      WHEN dblock_next_ms > IFNULL(last_tick_ms, -1) THEN dblock_next_ms END AS next_tick_ms,
                 {{job_is_stuck}} AS stuck,
                 -- The last skip is after the last tick, or is that tick if it was handed back, and no forced unlock has undone it.
                 dblock_skip_last_ms BETWEEN IFNULL(last_tick_ms + (tick_attempts > 0), 0) AND dblock_accounted_ms AS skipped,
                 {{latest_outcome}} AS last_outcome,
                 {{epoch_ms "last_success_at"}} AS last_success_ms
            FROM config_log_quartz
           WHERE {{is_a_job}}
             AND {{matches_filter "config_log_quartz"}}) AS jobs
   ORDER BY target_type, target_id;

  {{end_read}}
END;

-- proc_dm_prune deletes locks that have been free for p_idle_ms milliseconds, with their history.
--
-- Returns one row: deleted, at most 1,000. Call it again until that is 0.
-- It keeps jobs, locks that are paused or have had a tick, and expired leases, which can still be renewed.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_prune(IN p_idle_ms BIGINT)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_type, v_id, v_from_type, v_from_id VARCHAR(128) {{utf8}};
  DECLARE v_cutoff DATETIME(6);
  DECLARE v_deleted BIGINT DEFAULT 0;
  DECLARE v_changed BOOLEAN;

  IF (p_idle_ms BETWEEN 0 AND {{year_ms}}) IS NOT TRUE THEN
    {{bad_argument (print "bad idle_ms: give 0 to " year_ms " milliseconds (a year)")}}
  END IF;
  {{check_writable}}
  SET v_cutoff = UTC_TIMESTAMP(6) - INTERVAL p_idle_ms * 1000 MICROSECOND;

  BEGIN
    {{own_transactions}}

    -- Each call goes on where the last one stopped, or it would read again all the locks that are kept.
    {{begin}}
    SELECT MAX(target_type), MAX(target_id) INTO v_from_type, v_from_id FROM dblock_bookmarks WHERE task = 'prune';
    {{commit}}

    pass: LOOP
      -- Rows are found by a plain read and deleted one by one: a DELETE of many that waited for
      -- one row would hold all that it had passed, and stall their renewals.
      BEGIN
        DECLARE idle CURSOR FOR
          SELECT target_type, target_id FROM config_log_quartz FORCE INDEX (PRIMARY)
           WHERE (v_from_type IS NULL OR target_type > v_from_type OR (target_type = v_from_type AND target_id > v_from_id))
             AND {{prunable}}
           ORDER BY target_type, target_id LIMIT 1000;
        DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
        {{begin}}
        OPEN idle;
        {{commit}}
        WHILE v_deleted < 1000 DO
          FETCH idle INTO v_type, v_id;
          REPEAT
            {{begin}}
            DELETE config_log_quartz, dblock_runs
              FROM config_log_quartz LEFT JOIN dblock_runs USING (target_type, target_id)
             WHERE {{still_prunable}};
            {{confirm_change still_prunable}}
            {{commit}}
          UNTIL v_changed IS NOT NULL END REPEAT;
          SET v_deleted = v_deleted + v_changed;
        END WHILE;
      END;
      -- A call that has room left at the last lock goes round to the first.
      IF v_deleted = 1000 OR v_from_type IS NULL THEN LEAVE pass; END IF;
      SET v_from_type = NULL;
    END LOOP;

    {{begin}}
    IF v_deleted = 1000 THEN
      INSERT INTO dblock_bookmarks (task, target_type, target_id) VALUES ('prune', v_type, v_id)
      ON DUPLICATE KEY UPDATE target_type = v_type, target_id = v_id;
    ELSE
      DELETE FROM dblock_bookmarks WHERE task = 'prune';
    END IF;
    {{commit}}
  END;

  SELECT v_deleted AS deleted;
END;

{{define "prunable"}}
pause_reason IS NULL AND last_tick_ms IS NULL AND dblock_schedule IS NULL AND dblock_skip_no = 0
-- A node may have declared a job, and not yet written its schedule.
AND NOT EXISTS (SELECT 1 FROM dblock_node_jobs AS j
                 WHERE {{same_lock "j" "config_log_quartz"}})
AND NOT ({{current_lease}})
AND IF({{dblock_wrote_last}},
       changed_at <= v_cutoff AND (expires_at > v_cutoff) IS NOT TRUE,
       GREATEST(IFNULL(UNIX_TIMESTAMP(expire_date), 0), IFNULL(UNIX_TIMESTAMP(updated_date), 0))
         <= {{epoch_s "v_cutoff"}})
{{end}}

{{define "still_prunable"}}
target_type = v_type AND target_id = v_id
AND {{prunable}}
{{end}}

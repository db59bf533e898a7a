-- proc_dm_prune deletes locks that have been free for p_idle_ms milliseconds, with their history.
--
-- Returns one row: deleted, at most 1,000. Call it again until that is 0.
-- It keeps jobs, locks that are paused or have had a tick, and expired leases, which can still be renewed.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_prune(IN p_idle_ms BIGINT)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_type, v_id, v_from_type, v_from_id VARCHAR(128) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_cutoff DATETIME(6);
  DECLARE v_deleted BIGINT DEFAULT 0;

  IF (p_idle_ms BETWEEN 0 AND 31536000000) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad idle_ms: give 0 to 31536000000 milliseconds (a year)';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;
  SET v_cutoff = UTC_TIMESTAMP(6) - INTERVAL p_idle_ms * 1000 MICROSECOND;

  BEGIN
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_prune was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- Each call goes on where the last one stopped, or it would read again all the locks that are kept.
    SELECT MAX(target_type), MAX(target_id) INTO v_from_type, v_from_id FROM dblock_bookmarks WHERE task = 'prune';
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    pass: LOOP
      -- Rows are found by a plain read and deleted one by one: a DELETE of many that waited for
      -- one row would hold all that it had passed, and stall their renewals.
      -- A node may have declared a job, and not yet written its schedule.
      -- The IF's second half is for a row that the old recipe wrote last.
      BEGIN
        DECLARE idle CURSOR FOR
          SELECT target_type, target_id FROM config_log_quartz FORCE INDEX (PRIMARY)
           WHERE (v_from_type IS NULL OR target_type > v_from_type OR (target_type = v_from_type AND target_id > v_from_id))
             AND pause_reason IS NULL AND last_tick_ms IS NULL AND dblock_schedule IS NULL AND dblock_skip_no = 0
             AND NOT EXISTS (SELECT 1 FROM dblock_node_jobs AS j
                              WHERE j.target_type = config_log_quartz.target_type AND j.target_id = config_log_quartz.target_id)
             AND (kind = 'classic' OR grant_state <> 'current')
             AND IF(kind = 'lease' OR updated_by = 'dblock',
                    changed_at <= v_cutoff AND (expires_at > v_cutoff) IS NOT TRUE,
                    GREATEST(IFNULL(UNIX_TIMESTAMP(expire_date), 0), IFNULL(UNIX_TIMESTAMP(updated_date), 0))
                      <= TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_cutoff))
           ORDER BY target_type, target_id LIMIT 1000;
        DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        OPEN idle;
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        WHILE v_deleted < 1000 DO
          FETCH idle INTO v_type, v_id;
          SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
          DELETE config_log_quartz, dblock_runs
            FROM config_log_quartz LEFT JOIN dblock_runs USING (target_type, target_id)
           WHERE target_type = v_type AND target_id = v_id
             AND pause_reason IS NULL AND last_tick_ms IS NULL AND dblock_schedule IS NULL AND dblock_skip_no = 0
             AND NOT EXISTS (SELECT 1 FROM dblock_node_jobs AS j WHERE j.target_type = v_type AND j.target_id = v_id)
             AND (kind = 'classic' OR grant_state <> 'current')
             AND IF(kind = 'lease' OR updated_by = 'dblock',
                    changed_at <= v_cutoff AND (expires_at > v_cutoff) IS NOT TRUE,
                    GREATEST(IFNULL(UNIX_TIMESTAMP(expire_date), 0), IFNULL(UNIX_TIMESTAMP(updated_date), 0))
                      <= TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_cutoff));
          SET v_deleted = v_deleted + (ROW_COUNT() > 0); -- it counts the runs too
          IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
        END WHILE;
      END;
      -- A call that has room left at the last lock goes round to the first.
      IF v_deleted = 1000 OR v_from_type IS NULL THEN LEAVE pass; END IF;
      SET v_from_type = NULL;
    END LOOP;

    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    IF v_deleted = 1000 THEN
      INSERT INTO dblock_bookmarks (task, target_type, target_id) VALUES ('prune', v_type, v_id)
      ON DUPLICATE KEY UPDATE target_type = v_type, target_id = v_id;
    ELSE
      DELETE FROM dblock_bookmarks WHERE task = 'prune';
    END IF;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT v_deleted AS deleted;
END;

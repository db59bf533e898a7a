-- proc_dm_skips lists records of skipped ticks, newest first. A NULL type, id or max_rows matches all.
--
-- Returns a row for each: target_type, target_id, first_tick_ms, tick_ms (the last), count,
-- reason ('no-node', 'held', 'paused' or 'late'), timetable (for dblock's own use).
-- Adjoining ticks with one reason are one record, and each job keeps its last 1,000.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_skips(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_max_rows    BIGINT
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_limit BIGINT DEFAULT LEAST(IFNULL(p_max_rows, 2147483647), 2147483647);
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF p_target_type = '' OR CHAR_LENGTH(p_target_type) > 128
     OR p_target_id = '' OR CHAR_LENGTH(p_target_id) > 128 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each, or NULL for all';
  ELSEIF p_max_rows < 1 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad max_rows: give 1 or more, or NULL for all';
  END IF;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  -- The latest record is in the lock's row. The index on dblock_wake_ms finds the locks that were ever jobs.
  (SELECT target_type, target_id, dblock_skip_first_ms AS first_tick_ms, dblock_skip_last_ms AS tick_ms,
          dblock_skip_ticks AS `count`, dblock_skip_reason AS reason, dblock_skip_timetable AS timetable
     FROM config_log_quartz
    WHERE dblock_wake_ms >= 0 AND dblock_skip_no > 0
      AND (p_target_type IS NULL OR target_type = p_target_type)
      AND (p_target_id IS NULL OR target_id = p_target_id)
    ORDER BY dblock_skip_last_ms DESC, target_type, target_id LIMIT v_limit)
  UNION ALL
  (SELECT s.target_type, s.target_id, s.first_ms, s.last_ms, s.ticks, s.reason, s.timetable
     FROM config_log_quartz AS l
     STRAIGHT_JOIN dblock_skips AS s ON s.target_type = l.target_type AND s.target_id = l.target_id
    WHERE l.dblock_wake_ms >= 0 AND s.skip_no BETWEEN l.dblock_skip_no - 999 AND l.dblock_skip_no - 1
      AND (p_target_type IS NULL OR l.target_type = p_target_type)
      AND (p_target_id IS NULL OR l.target_id = p_target_id)
    ORDER BY s.last_ms DESC, s.target_type, s.target_id LIMIT v_limit)
  ORDER BY tick_ms DESC, target_type, target_id LIMIT v_limit;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;

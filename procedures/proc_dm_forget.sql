-- proc_dm_forget takes a retired job off proc_dm_jobs, or with a NULL id all the jobs of a type.
--
-- Returns one row: status ('forgotten', 'unknown' if no job matches, or 'live' if a live node
-- has one of them, and then none is forgotten), jobs (how many were forgotten, or are live).
-- The locks and their history stay.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_forget(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_id VARCHAR(128) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_decider, v_live, v_forgotten BIGINT DEFAULT 0;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128) IS NOT TRUE
     OR p_target_id = '' OR CHAR_LENGTH(p_target_id) > 128 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each, or a NULL id for the whole type';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE retired CURSOR FOR
      SELECT target_id, dblock_decider FROM config_log_quartz
       WHERE dblock_wake_ms >= 0 AND dblock_schedule IS NOT NULL
         AND target_type = p_target_type AND (p_target_id IS NULL OR target_id = p_target_id);
    DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_forget was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- The jobs are read before their nodes, so a node that comes later either counts as live or changes dblock_decider.
    OPEN retired;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SELECT COUNT(DISTINCT target_id) INTO v_live FROM dblock_node_jobs JOIN dblock_nodes USING (node)
     WHERE target_type = p_target_type AND (p_target_id IS NULL OR target_id = p_target_id)
       AND left_ms IS NULL AND seen_ms > v_now_ms - 30000;
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;

    -- One by one: an UPDATE of many that waited for one row would hold all that it had passed.
    -- The largest dblock_wake_ms means never. NULL would hide the job's skips from proc_dm_skips.
    WHILE v_live = 0 DO
      FETCH retired INTO v_id, v_decider;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      UPDATE config_log_quartz
         SET dblock_schedule = NULL, dblock_zone = NULL, dblock_max_late_ms = NULL, dblock_plan = NULL, dblock_decider = NULL,
             dblock_next_ms = NULL, dblock_wake_ms = 9223372036854775807, dblock_triggers = NULL, dblock_revision = dblock_revision + 1
       WHERE target_type = p_target_type AND target_id = v_id AND dblock_decider = v_decider;
      SET v_forgotten = v_forgotten + ROW_COUNT();
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    END WHILE;
  END;

  SELECT CASE WHEN v_live > 0 THEN 'live' WHEN v_forgotten > 0 THEN 'forgotten' ELSE 'unknown' END AS status,
         v_live + v_forgotten AS jobs;
END;

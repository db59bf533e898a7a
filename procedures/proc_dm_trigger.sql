-- proc_dm_trigger has a live node run a job once: with no tick if p_tick_ms is NULL, or else that tick once more.
--
-- Returns one row: status, and ticket (for proc_dm_triggered; NULL unless triggered).
-- status is 'triggered', 'paused' or 'no-node'. For a tick it is also 'succeeded', 'too-old' or 'unknown':
-- see proc_dm_judge_rerun. A time inside a skip that is none of its ticks is dropped by the node.
-- Equal triggers that are still waiting count as one. A job can have 1,000 different ones waiting.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_trigger(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tick_ms     BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_entry VARBINARY(20) DEFAULT IFNULL(p_tick_ms, 'now');
  DECLARE v_status VARCHAR(16) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_token, v_attempt, v_others BIGINT;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF p_tick_ms < 0 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad tick_ms: give the scheduled time in epoch milliseconds, or NULL';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_status = 'no-node';
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_trigger was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- A caller that loses the UPDATE decides again, so that its ticket is later than any run that has begun.
    REPEAT
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
      -- dblock_triggers has a tick or 'now', and a comma, for each that waits. v_others counts the commas.
      SELECT CASE WHEN pause_reason IS NOT NULL THEN 'paused'
                  WHEN NOT EXISTS (SELECT 1 FROM dblock_node_jobs JOIN dblock_nodes USING (node)
                                    WHERE target_type = p_target_type AND target_id = p_target_id
                                      AND left_ms IS NULL AND seen_ms > v_now_ms - 30000) THEN 'no-node' END,
             token, IF(FIND_IN_SET(v_entry, dblock_triggers), 0, LENGTH(dblock_triggers) - LENGTH(REPLACE(dblock_triggers, ',', '')))
        INTO v_status, v_token, v_others
        FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      IF v_status IS NULL AND p_tick_ms IS NOT NULL THEN
        CALL proc_dm_judge_rerun(p_target_type, p_target_id, p_tick_ms, v_status, v_attempt);
      END IF;

      IF v_status IS NULL AND v_others >= 1000 THEN
        SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
          MESSAGE_TEXT = 'dblock: the job has 1000 triggers waiting: let them run first';
      ELSEIF v_status IS NULL THEN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        UPDATE config_log_quartz
           SET dblock_triggers = IF(FIND_IN_SET(v_entry, dblock_triggers), dblock_triggers, CONCAT(IFNULL(dblock_triggers, ''), v_entry, ',')),
               dblock_wake_ms = 0, dblock_revision = dblock_revision + 1
         WHERE target_type = p_target_type AND target_id = p_target_id AND token = v_token AND pause_reason IS NULL;
        SET v_status = IF(ROW_COUNT() = 1, 'triggered', NULL);
        IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
      END IF;
    UNTIL v_status IS NOT NULL END REPEAT;
  END;

  SELECT v_status AS status, IF(v_status = 'triggered', v_token, NULL) AS ticket;
END;

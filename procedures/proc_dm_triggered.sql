-- proc_dm_triggered says what became of a trigger, given its tick and the ticket from proc_dm_trigger.
--
-- Returns one row: status, owner, detail.
-- status is 'waiting', or 'paused' or 'no-node' if it waits for that reason; 'dropped' if it will not
-- run; or else the outcome of its run, as in proc_dm_history, which owner and detail then describe.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_triggered(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_tick_ms     BIGINT,
  IN p_ticket      BIGINT
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF p_ticket IS NULL THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: ticket is NULL: give the ticket that came with status ''triggered''';
  END IF;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  -- The best answer is the first run of the tick since the ticket that a trigger began.
  -- Then comes a trigger that still waits, and last one that is gone.
  SELECT status, owner, detail
    FROM (SELECT 1 AS precedence, run_token AS token, run_owner AS owner, run_detail AS detail,
                 IF(run_outcome = 'running' AND (run_token = token AND expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE,
                    'abandoned', run_outcome) AS status
            FROM config_log_quartz
           WHERE target_type = p_target_type AND target_id = p_target_id
             AND run_tick_ms <=> p_tick_ms AND run_token > p_ticket AND FIND_IN_SET(run_token, dblock_triggered)
          UNION ALL
          SELECT 1, r.token, r.owner, r.detail, r.outcome
            FROM config_log_quartz AS l JOIN dblock_runs AS r ON r.target_type = l.target_type AND r.target_id = l.target_id
           WHERE l.target_type = p_target_type AND l.target_id = p_target_id AND r.run_no < l.run_no
             AND r.tick_ms <=> p_tick_ms AND r.token > p_ticket AND FIND_IN_SET(r.token, l.dblock_triggered)
          UNION ALL
          SELECT 2, NULL, NULL, NULL,
                 CASE WHEN pause_reason IS NOT NULL THEN 'paused'
                      WHEN EXISTS (SELECT 1 FROM dblock_node_jobs JOIN dblock_nodes USING (node)
                                    WHERE target_type = p_target_type AND target_id = p_target_id
                                      AND left_ms IS NULL AND seen_ms > v_now_ms - 30000) THEN 'waiting'
                      ELSE 'no-node' END
            FROM config_log_quartz
           WHERE target_type = p_target_type AND target_id = p_target_id AND FIND_IN_SET(IFNULL(p_tick_ms, 'now'), dblock_triggers)
          UNION ALL
          SELECT 3, NULL, NULL, NULL, 'dropped') AS answers
   ORDER BY precedence, token LIMIT 1;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;

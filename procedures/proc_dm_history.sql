-- proc_dm_history lists runs, newest first. A NULL type, id or max_rows matches all.
--
-- Returns a row for each run: target_type, target_id, tick_ms, attempt, owner, started_ms,
-- ended_ms, outcome ('running', 'succeeded', 'failed' or 'abandoned'), detail.
-- Each lock keeps its last 1,000 runs. A run that is running or abandoned has no ended_ms.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_history(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_max_rows    BIGINT
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_limit BIGINT DEFAULT LEAST(IFNULL(p_max_rows, 2147483647), 2147483647);
  DECLARE v_floor BIGINT DEFAULT 0;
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

  -- The floor is a token at or above which there are enough runs, so that older ones need not be read or sorted.
  -- The index on run_token gives one from the locks that ran last, and their earlier runs may raise it.
  IF p_max_rows IS NOT NULL THEN
    SELECT IF(COUNT(*) = v_limit, MIN(run_token), v_floor) INTO v_floor
      FROM (SELECT run_token FROM config_log_quartz
             WHERE run_token >= v_floor
               AND (p_target_type IS NULL OR target_type = p_target_type)
               AND (p_target_id IS NULL OR target_id = p_target_id)
             ORDER BY run_token DESC LIMIT v_limit) AS newest;
    SELECT IF(COUNT(*) = v_limit, MIN(token), v_floor) INTO v_floor
      FROM (SELECT r.token
              FROM config_log_quartz AS l
              STRAIGHT_JOIN dblock_runs AS r ON r.target_type = l.target_type AND r.target_id = l.target_id
             WHERE l.run_token >= v_floor AND r.token >= v_floor AND r.run_no BETWEEN l.run_no - 999 AND l.run_no - 1
               AND (p_target_type IS NULL OR l.target_type = p_target_type)
               AND (p_target_id IS NULL OR l.target_id = p_target_id)
             ORDER BY r.token DESC LIMIT v_limit) AS newest;
  END IF;

  -- The latest run is in the lock's row. A copy of it in dblock_runs may be out of date, and is passed over.
  -- A run is abandoned if it has not ended, and its grant has expired or is over.
  SELECT target_type, target_id, tick_ms, attempt, owner,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', started_at) DIV 1000 AS started_ms,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', ended_at) DIV 1000 AS ended_ms,
         outcome, detail
    FROM (SELECT target_type, target_id, run_token AS token, run_tick_ms AS tick_ms, run_attempt AS attempt,
                 run_owner AS owner, run_started_at AS started_at, run_ended_at AS ended_at,
                 IF(run_outcome = 'running' AND (run_token = token AND expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE,
                    'abandoned', run_outcome) AS outcome,
                 run_detail AS detail
            FROM config_log_quartz
           WHERE run_token >= v_floor
             AND (p_target_type IS NULL OR target_type = p_target_type)
             AND (p_target_id IS NULL OR target_id = p_target_id)
          UNION ALL
          SELECT r.target_type, r.target_id, r.token, r.tick_ms, r.attempt,
                 r.owner, r.started_at, r.ended_at, r.outcome, r.detail
            FROM config_log_quartz AS l
            STRAIGHT_JOIN dblock_runs AS r ON r.target_type = l.target_type AND r.target_id = l.target_id
           WHERE l.run_token >= v_floor AND r.token >= v_floor AND r.run_no BETWEEN l.run_no - 999 AND l.run_no - 1
             AND (p_target_type IS NULL OR l.target_type = p_target_type)
             AND (p_target_id IS NULL OR l.target_id = p_target_id)) AS runs
   ORDER BY token DESC, target_type, target_id LIMIT v_limit;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;

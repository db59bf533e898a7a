-- proc_dm_status lists locks by name. A NULL type or id matches all.
--
-- Returns a row for each lock: target_type, target_id, state, kind, owner, since_ms, expires_ms,
-- pause_reason, last_tick_ms, last_outcome, last_success_ms, now_ms.
-- state is 'free', 'held', or 'expired': others may take it, but nobody has.
-- kind, owner, since_ms and expires_ms are NULL when it is free. pause_reason is NULL unless paused.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_status(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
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

  -- The inner CASE is until when the lock is held. If the old recipe wrote the row last, its rule
  -- applies: until expire_date, unless an unlock has set that before updated_date.
  -- A run is abandoned if it has not ended, and its grant has expired or is over.
  SELECT target_type, target_id,
         CASE WHEN until_at > UTC_TIMESTAMP(6) THEN 'held' WHEN is_current THEN 'expired' ELSE 'free' END AS state,
         IF(is_current OR until_at > UTC_TIMESTAMP(6), kind, NULL) AS kind,
         IF(is_current OR until_at > UTC_TIMESTAMP(6), owner, NULL) AS owner,
         IF(is_current OR until_at > UTC_TIMESTAMP(6), since_ms, NULL) AS since_ms,
         IF(is_current OR until_at > UTC_TIMESTAMP(6), TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', until_at) DIV 1000, NULL) AS expires_ms,
         pause_reason, last_tick_ms, last_outcome, last_success_ms,
         TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms
    FROM (SELECT target_type, target_id, kind, pause_reason, last_tick_ms,
                 CASE WHEN kind = 'lease' OR updated_by = 'dblock' THEN expires_at
                      WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                      THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END AS until_at,
                 IF(kind = 'lease' OR updated_by = 'dblock', grant_state = 'current',
                    UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)) AS is_current,
                 IF(kind = 'lease' OR updated_by = 'dblock', owner, updated_by) AS owner,
                 IF(kind = 'lease' OR updated_by = 'dblock', TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', granted_at) DIV 1000,
                    NULLIF(UNIX_TIMESTAMP(lock_date), 0) * 1000) AS since_ms,
                 IF(run_outcome = 'running' AND (run_token = token AND expires_at > UTC_TIMESTAMP(6)) IS NOT TRUE,
                    'abandoned', run_outcome) AS last_outcome,
                 TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', last_success_at) DIV 1000 AS last_success_ms
            FROM config_log_quartz
           WHERE (p_target_type IS NULL OR target_type = p_target_type)
             AND (p_target_id IS NULL OR target_id = p_target_id)) AS locks
   ORDER BY target_type, target_id;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;

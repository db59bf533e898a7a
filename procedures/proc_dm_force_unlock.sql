-- proc_dm_force_unlock ends whatever grant or minimum hold a lock has, expired or not.
--
-- Returns one row: status ('released', or 'free' if there was nothing to end).
-- It also lowers to now a last tick, or a job's last skip, that is more than five minutes ahead.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_force_unlock(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_ended BOOLEAN;

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_force_unlock was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

    -- 'none', not 'released': the holder's own release must answer 'lost'.
    -- The IF's second half is for a lock that the old recipe granted and has not unlocked.
    -- Assignments see those before them: dblock_forced_token reads the old grant_state.
    UPDATE config_log_quartz
       SET dblock_forced_token = IF(grant_state = 'current', token, dblock_forced_token),
           grant_state = IF(grant_state = 'current', 'none', grant_state),
           expires_at = NULL, changed_at = UTC_TIMESTAMP(6),
           expire_date = NOW(), updated_by = 'dblock', updated_date = NOW()
     WHERE target_type = p_target_type AND target_id = p_target_id
       AND IF(kind = 'lease' OR updated_by = 'dblock',
              grant_state = 'current' OR expires_at > UTC_TIMESTAMP(6),
              UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0));
    SET v_ended = ROW_COUNT();

    -- No schedule named the lowered tick, so it gets no attempts. LEAST leaves NULL the columns of a lock that is no job.
    -- Assignments see those before them: tick_max_attempts reads the old last_tick_ms.
    UPDATE config_log_quartz
       SET tick_max_attempts = IF(last_tick_ms > v_now_ms + 300000, 0, tick_max_attempts),
           last_tick_ms = IF(last_tick_ms > v_now_ms + 300000, v_now_ms, last_tick_ms),
           dblock_accounted_ms = LEAST(dblock_accounted_ms, v_now_ms),
           dblock_wake_ms = LEAST(dblock_wake_ms, 0), dblock_revision = dblock_revision + 1
     WHERE target_type = p_target_type AND target_id = p_target_id
       AND (last_tick_ms > v_now_ms + 300000 OR dblock_accounted_ms > v_now_ms + 300000);
    IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
  END;

  SELECT IF(v_ended, 'released', 'free') AS status;
END;

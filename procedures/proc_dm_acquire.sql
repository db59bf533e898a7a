-- proc_dm_acquire takes a lease for p_ttl_ms milliseconds.
--
-- Returns one row: status ('acquired', 'held' or 'paused'), token (NULL unless acquired),
-- expires_ms and owner (the holder's, NULL if there is none), now_ms.
-- The caller has expires_ms - now_ms, counted from when it sent the call.
-- The same p_request_id again returns the same grant, unextended, while that is current.
-- One that was handed back is answered 'held'.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_acquire(
  IN p_target_type LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_target_id   LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_ttl_ms      BIGINT,
  IN p_owner       LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
  IN p_request_id  LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_status, v_owner VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
  DECLARE v_previous, v_token BIGINT;
  DECLARE v_now, v_until DATETIME(6);

  IF (p_target_type <> '' AND CHAR_LENGTH(p_target_type) <= 128
      AND p_target_id <> '' AND CHAR_LENGTH(p_target_id) <= 128) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad name: give a target_type and a target_id of 1 to 128 characters each';
  ELSEIF (p_ttl_ms BETWEEN 1 AND 31536000000) IS NOT TRUE THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad ttl_ms: give 1 to 31536000000 milliseconds (a year)';
  ELSEIF CHAR_LENGTH(p_owner) > 255 OR LENGTH(p_request_id) > 255 THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31001,
      MESSAGE_TEXT = 'dblock: bad owner or request_id: give an owner of at most 255 characters and a request_id of at most 255 bytes';
  ELSEIF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
    SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31006,
      MESSAGE_TEXT = 'dblock: this server is read-only: connect to the primary';
  END IF;

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_previous = NULL;
    DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 31002,
      MESSAGE_TEXT = 'dblock: proc_dm_acquire was called inside a transaction: commit first, or use another connection';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;

    -- A caller that loses the UPDATE decides again: the lock may be free once more.
    REPEAT
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction

      -- A plain read, so that a refusal writes nothing and waits for no row lock.
      -- dblock_void has a digest of each request id that was handed back.
      -- The second CASE is until when the lock is held. If the old recipe wrote the row last, its rule
      -- applies: until expire_date, unless an unlock has set that before updated_date.
      SELECT CASE WHEN request_id = p_request_id AND grant_state = 'current' THEN 'acquired'
                  WHEN pause_reason IS NOT NULL THEN 'paused'
                  WHEN dblock_void IS NOT NULL AND LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void) THEN 'held' END,
             token, UTC_TIMESTAMP(6), IF(kind = 'lease' OR updated_by = 'dblock', owner, updated_by),
             CASE WHEN kind = 'lease' OR updated_by = 'dblock' THEN expires_at
                  WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                  THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END
        INTO v_status, v_previous, v_now, v_owner, v_until
        FROM config_log_quartz WHERE target_type = p_target_type AND target_id = p_target_id;

      IF v_previous IS NOT NULL AND v_status IS NULL AND (v_until > v_now) IS NOT TRUE THEN
        -- A token is at least the clock, so that it still rises after a prune or a restore.
        SET v_token = GREATEST(v_previous + 1, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_now)),
            v_until = v_now + INTERVAL p_ttl_ms * 1000 MICROSECOND,
            v_owner = IFNULL(p_owner, LEFT(USER(), 255));
        -- The CASE again, since the old recipe takes a lock without changing the token.
        -- expire_date mirrors the expiry for the old recipe, rounded up and no later than a TIMESTAMP's end in 2038.
        /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
        UPDATE config_log_quartz
           SET token = v_token, kind = 'lease', grant_state = 'current',
               owner = v_owner, request_id = NULLIF(p_request_id, ''),
               granted_at = v_now, expires_at = v_until, changed_at = v_now,
               lock_date = NOW(), updated_by = 'dblock', updated_date = NOW(),
               expire_date = FROM_UNIXTIME(LEAST(TIMESTAMPDIFF(SECOND, DATE '1970-01-01', v_until) + 1, 2147483647))
         WHERE target_type = p_target_type AND target_id = p_target_id
           AND token = v_previous AND pause_reason IS NULL
           AND (dblock_void IS NOT NULL AND LOCATE(LEFT(SHA2(p_request_id, 256), 16), dblock_void)) IS NOT TRUE
           AND (CASE WHEN kind = 'lease' OR updated_by = 'dblock' THEN expires_at
                     WHEN UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0)
                     THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END > v_now) IS NOT TRUE;
        SET v_status = IF(ROW_COUNT() = 1, 'acquired', NULL);
      ELSEIF v_previous IS NULL THEN
        -- The new row is free: the UPDATE alone picks the winner, of a first use too.
        BEGIN
          DECLARE v_id_key CHAR(36) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci DEFAULT UUID();
          /*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */
          INSERT INTO config_log_quartz (id_key, target_type, target_id, token, changed_at,
                                         expire_date, created_by, created_date, updated_by, updated_date)
          VALUES (v_id_key, p_target_type, p_target_id, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) - 1,
                  UTC_TIMESTAMP(6), NOW(), 'dblock', NOW(), 'dblock', NOW())
          ON DUPLICATE KEY UPDATE token = token;
        END;
      ELSEIF v_status = 'acquired' THEN
        SET v_token = v_previous;
      ELSEIF v_until > v_now THEN
        SET v_status = IFNULL(v_status, 'held'), v_token = NULL;
      ELSE
        SET v_token = NULL, v_until = NULL, v_owner = NULL;
      END IF;
      IF NOT @@autocommit THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
    UNTIL v_status IS NOT NULL END REPEAT;
  END;

  -- The clock is read again, since it stood still while the UPDATE waited for the row.
  SELECT v_status AS status, v_token AS token, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', v_until) DIV 1000 AS expires_ms,
         v_owner AS owner, TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS now_ms;
END;

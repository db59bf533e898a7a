-- proc_dm_acquire takes a lease for p_ttl_ms milliseconds.
--
-- Returns one row: status ('acquired', 'held' or 'paused'), token (NULL unless acquired),
-- expires_ms and owner (the holder's, NULL if there is none), now_ms.
-- The caller has expires_ms - now_ms, counted from when it sent the call.
-- The same p_request_id again returns the same grant, unextended, while that is current.
-- One that was handed back is answered 'held'.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_acquire(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_ttl_ms      BIGINT,
  IN p_owner       LONGTEXT {{utf8}},
  IN p_request_id  LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_status, v_owner VARCHAR(255) {{utf8}};
  DECLARE v_previous, v_token BIGINT;
  DECLARE v_now, v_until DATETIME(6);

  {{check_name}}
  {{check_ttl}}
  {{check_requester}}
  {{check_writable}}

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_previous = NULL;
    {{own_transactions}}

    -- A caller that loses the UPDATE decides again: the lock may be free once more.
    REPEAT
      -- A plain read, so that a refusal writes nothing and waits for no row lock.
      {{begin}}
      SELECT CASE WHEN {{request_granted}} THEN 'acquired'
                  WHEN pause_reason IS NOT NULL THEN 'paused'
                  WHEN {{request_handed_back}} THEN 'held' END,
             token, UTC_TIMESTAMP(6), {{holder}},
             {{held_until}}
        INTO v_status, v_previous, v_now, v_owner, v_until
        FROM config_log_quartz WHERE {{this_lock}};

      IF v_previous IS NULL THEN
        {{insert_free_row}}
      ELSEIF v_status IS NOT NULL OR v_until > v_now THEN
        SET v_status = IFNULL(v_status, 'held'), v_token = v_previous;
      ELSE
        {{prepare_grant}}
        {{ignore_snapshot}}
        UPDATE config_log_quartz
           SET {{grant_lease "v_token" "v_until" "p_request_id"}}
         WHERE {{this_lock}}
           AND {{grantable "v_previous"}};
        SET v_status = IF(ROW_COUNT() = 1, 'acquired', NULL);
      END IF;
      {{commit}}
    UNTIL v_status IS NOT NULL END REPEAT;
  END;

  SELECT {{lease_answer}};
END;

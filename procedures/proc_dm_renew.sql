-- proc_dm_renew makes a lease last until p_ttl_ms milliseconds from now.
--
-- Returns one row: status ('renewed' or 'lost'), expires_ms (NULL if lost), now_ms,
-- cancelled_by (NULL, or who wants the job to stop: see proc_dm_cancel).
-- Only the token decides, so a lease that has expired is renewed if nobody has taken it.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_renew(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_token       BIGINT,
  IN p_ttl_ms      BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now DATETIME(6) DEFAULT UTC_TIMESTAMP(6);
  DECLARE v_until DATETIME(6);
  DECLARE v_changed BOOLEAN;
  DECLARE v_cancelled_by VARCHAR(255) {{utf8}};

  {{check_name}}
  {{check_token}}
  {{check_ttl}}
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    SET v_until = {{plus_ms "v_now" "p_ttl_ms"}};
    -- A renewal that a later one has overtaken must not take back what that one promised.
    -- The counter makes the row change, and so count, even when the expiry does not.
    -- Assignments see those before them: expires_at reads the old changed_at, and expire_date the new expires_at.
    {{begin}}
    REPEAT
      UPDATE config_log_quartz
         SET expires_at = IF(changed_at > v_now, GREATEST(expires_at, v_until), v_until),
             changed_at = GREATEST(changed_at, v_now), touches = touches + 1,
             expire_date = {{mirrored "expires_at"}},
             {{written_by_dblock}}
       WHERE {{this_lease}};
      {{confirm_change this_lease}}
    UNTIL v_changed IS NOT NULL END REPEAT;
    SELECT MAX(dblock_cancelled_by) INTO v_cancelled_by FROM config_log_quartz
     WHERE {{this_lock}} AND dblock_cancel_token = p_token;
    {{commit}}
  END;

  SELECT IF(v_changed, 'renewed', 'lost') AS status,
         IF(v_changed, {{epoch_ms "v_until"}}, NULL) AS expires_ms,
         {{now_ms}} AS now_ms,
         v_cancelled_by AS cancelled_by;
END;

-- proc_dm_guard ties the caller's transaction to a lease. Call it last before COMMIT.
--
-- Returns nothing. The commit then comes before any successor's grant, or fails.
-- Raises 31004 if the grant is not current, and 31003 outside a transaction.
-- On any error it rolls the transaction back, so a caller that commits regardless commits nothing.
-- It cannot roll back an XA transaction: there the caller must send XA END and XA ROLLBACK.
CREATE PROCEDURE proc_dm_guard(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_token       BIGINT
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_changed BOOLEAN;
  {{declare_guard}}
  {{begin}}

  {{check_name}}
  {{check_token}}
  {{check_writable}}
  IF NOT v_joined THEN
    {{raise "31003" "proc_dm_guard was called outside a transaction: call it after your writes, just before COMMIT"}}
  END IF;

  -- A read would pass on a stale snapshot, and Galera certifies only rows that change.
  -- By changed_at, a proc_dm_lock that waits for this transaction sees that its own snapshot is old.
  REPEAT
    {{ignore_snapshot}}
    UPDATE config_log_quartz SET touches = touches + 1, changed_at = changed_at + INTERVAL 1 MICROSECOND
     WHERE {{this_lease}};
    {{confirm_change this_lease}}
  UNTIL v_changed IS NOT NULL END REPEAT;

  IF NOT v_changed THEN
    {{raise_lost}}
  END IF;
END;

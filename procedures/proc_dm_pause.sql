-- proc_dm_pause refuses new grants of every kind until proc_dm_resume. The holder is left alone.
--
-- Returns one row: status ('paused'). The lock need not have been used yet.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_pause(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_reason      LONGTEXT {{utf8}}
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  {{declare_id_key}}
  DECLARE v_now_ms BIGINT DEFAULT {{now_ms}};

  {{check_name}}
  IF CHAR_LENGTH(p_reason) > 1024 THEN
    {{bad_argument "bad reason: give at most 1024 characters"}}
  END IF;
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    -- An existing row keeps its updated_by, which says whose rule a classic lock is held under.
    -- Assignments see those before them: a second pause keeps the start of the first.
    {{begin}}
    INSERT INTO config_log_quartz (id_key, target_type, target_id, pause_reason, dblock_paused_ms,
                                   {{new_row_columns}})
    VALUES (v_id_key, p_target_type, p_target_id, IFNULL(p_reason, ''), v_now_ms,
            {{new_row_values}})
    ON DUPLICATE KEY UPDATE dblock_paused_ms = IF(pause_reason IS NULL, v_now_ms, dblock_paused_ms),
                            pause_reason = IFNULL(p_reason, ''), {{next_revision}};
    {{commit}}
  END;

  SELECT 'paused' AS status;
END;

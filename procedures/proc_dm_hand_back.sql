-- proc_dm_hand_back withdraws a request whose job never started, and undoes its grant if it has one.
--
-- Returns one row: status ('returned', or 'none' if the request has no current grant).
-- The run leaves the history and costs no attempt. The last tick stays, and can be begun again.
-- The request id is not granted afterwards, even to a call that is already waiting.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_hand_back(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_request_id  LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  {{declare_id_key}}
  DECLARE v_digest VARBINARY(16) DEFAULT {{request_digest}};
  DECLARE v_token BIGINT;
  DECLARE v_is_run, v_changed BOOLEAN DEFAULT FALSE;
  -- The run before the one that is undone.
  {{declare_run}}

  {{check_name}}
  IF (LENGTH(p_request_id) BETWEEN 1 AND 255) IS NOT TRUE THEN
    {{bad_argument "bad request_id: give the one that the lock was asked for with, of 1 to 255 bytes"}}
  END IF;
  {{check_writable}}

  BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;
    {{own_transactions}}

    -- This waits for a grant that is under way, and stops any that comes later.
    {{begin}}
    INSERT INTO config_log_quartz (id_key, target_type, target_id, dblock_void,
                                   {{new_row_columns}})
    VALUES (v_id_key, p_target_type, p_target_id, {{append_to "NULL" "v_digest"}},
            {{new_row_values}})
    ON DUPLICATE KEY UPDATE
      dblock_void = IF(LOCATE(v_digest, dblock_void), dblock_void, {{append_to "dblock_void" "v_digest"}});
    {{commit}}

    -- The grant copied the run before it into the ring, from where that is put back. A lock's row has no word for
    -- abandoned: it shows such a run as running, under a token that is over.
    {{begin}}
    SELECT l.token, l.run_token <=> l.token, r.target_type, r.target_id, r.slot, l.run_no - 1, r.token, r.tick_ms, r.attempt,
           r.owner, r.started_at, r.ended_at, REPLACE(r.outcome, 'abandoned', 'running'), r.detail
      INTO v_token, v_is_run, {{run_variables}}
      FROM config_log_quartz AS l
      LEFT JOIN dblock_runs AS r ON {{same_lock "r" "l"}}
                                AND r.slot = {{slot "(l.run_no - 1)"}} AND r.run_no = l.run_no - 1
     WHERE {{this_lock_in "l"}}
       AND {{request_granted}};
    {{commit}}

    IF v_token IS NOT NULL THEN
      -- The token changes, so that a rival that has read the undone run decides again.
      -- The last tick gets its attempt back, unless an earlier run's cancel has used them all up.
      -- A trigger that the grant took goes back to the front of the list.
      -- Assignments see those before them: the attempt and the trigger are given back before the token and the run change.
      {{begin}}
      REPEAT
        UPDATE config_log_quartz
           SET tick_attempts = IF(v_is_run AND {{run_is_last_tick}} AND (tick_attempts = run_attempt OR {{grant_cancelled}}),
                                  run_attempt - 1, tick_attempts),
               dblock_triggers = IF({{begun_by_trigger "v_token"}} AND NOT ({{trigger_waits its_trigger}}),
                                    CONCAT({{its_trigger}}, ',', IFNULL(dblock_triggers, '')), dblock_triggers),
               {{wake_nodes}},
               token = v_token + 1, grant_state = 'none', granted_at = NULL, changed_at = UTC_TIMESTAMP(6),
               {{free_at_once}},
               {{put_back "run_no" "v_run_no"}}, {{put_back "run_token" "v_run_token"}},
               {{put_back "run_tick_ms" "v_run_tick"}}, {{put_back "run_attempt" "v_run_attempt"}},
               {{put_back "run_owner" "v_run_owner"}}, {{put_back "run_started_at" "v_run_started"}},
               {{put_back "run_ended_at" "v_run_ended"}}, {{put_back "run_outcome" "v_run_outcome"}},
               {{put_back "run_detail" "v_run_detail"}},
               {{put_back "dblock_run_name" (run_name "v_run_type" "v_run_id")}}
         WHERE {{its_grant}};
        {{confirm_change its_grant}}
      UNTIL v_changed IS NOT NULL END REPEAT;
      {{commit}}
    END IF;
  END;

  SELECT IF(v_changed, 'returned', 'none') AS status;
END;

{{define "its_grant"}}{{this_lock}} AND token = v_token AND {{current_lease}}{{end}}
{{define "its_trigger"}}{{trigger_entry "run_tick_ms"}}{{end}}
{{define "put_back column value"}}{{.column}} = IF(v_is_run, {{.value}}, {{.column}}){{end}}

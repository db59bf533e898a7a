-- proc_dm_node_end is proc_dm_end_run for a batch of runs that succeeded.
--
-- The batch is as for proc_dm_node_declare. p_ended_ms is when each job returned, so that the ticks
-- of a stall that this call sits through do not count as passing while the lock was held.
-- A row that a transaction has locked is passed over, unless the batch has one run or the server is MySQL 5.7.
-- Returns a row for each run that is recorded so: n, its place in the batch. Send the others again, one by one.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_node_end(
  IN p_count    BIGINT,
  IN p_types    LONGTEXT {{utf8}},
  IN p_ids      LONGTEXT {{utf8}},
  IN p_tokens   LONGBLOB,
  IN p_ended_ms LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  {{declare_batch}}
  DECLARE v_open BIGINT UNSIGNED; -- a bit for each run

  {{check_batch}}
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    -- A single run waits for its row, since that keeps no other locked.
    IF p_count = 1 THEN
      SET v_open = 1;
    ELSE
      {{begin}}
      {{ignore_snapshot}}
      SELECT {{set_of "TRUE"}} INTO v_open
        {{unlocked_rows its_grant}};
      {{commit}}
    END IF;

    {{update_batch succeed running}}

    -- The history is asked, and not the grant, since a rival may have taken the lock already.
    {{begin}}
    SELECT dblock_n AS n FROM dblock_cells
      {{join_locks}}
     WHERE {{in_batch}}
       AND IF(run_token = {{number "p_tokens"}}, run_outcome = 'succeeded',
              EXISTS (SELECT 1 FROM dblock_runs AS r
                       WHERE {{same_lock "r" "l"}}
                         AND r.token = {{number "p_tokens"}} AND r.outcome = 'succeeded'));
    {{commit}}
  END;
END;

{{define "its_grant"}}token = {{number "p_tokens"}}{{end}}

{{define "running"}}
{{its_grant}}
AND {{grant_is_run}} AND {{current_lease}}
{{end}}

-- The node's word for it, kept between the grant and now.
{{define "end_time"}}
GREATEST(granted_at, LEAST(UTC_TIMESTAMP(6),
  {{time_of_ms (number "p_ended_ms")}}))
{{end}}

{{define "succeed"}}
grant_state = 'released', {{free_at_once}},
changed_at = {{end_time}},
run_ended_at = {{end_time}},
last_success_at = {{end_time}},
run_outcome = 'succeeded', run_detail = NULL, tick_succeeded = {{last_tick_succeeded}},
{{wake_after_lease last_tick_succeeded}}
{{end}}

{{define "last_tick_succeeded"}}tick_succeeded OR ({{run_is_last_tick}}) IS TRUE{{end}}

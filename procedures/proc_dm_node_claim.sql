-- proc_dm_node_claim is proc_dm_begin_run for a batch of jobs whose ticks are due.
--
-- The batch is as for proc_dm_node_declare. p_tokens, p_outcomes and p_revisions are what the node saw:
-- a row that has changed since is not granted. A row that a transaction has locked is passed over, or on
-- MySQL 5.7 waited for. p_next_ms is the first tick that waits afterwards, or -1.
-- Returns a row for each grant: n (its place in the batch), token, expires_ms, now_ms.
-- The same p_request_id again returns the same grants, while they are current.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_node_claim(
  IN p_count        BIGINT,
  IN p_types        LONGTEXT {{utf8}},
  IN p_ids          LONGTEXT {{utf8}},
  IN p_tokens       LONGBLOB,
  IN p_outcomes     LONGBLOB,
  IN p_revisions    LONGBLOB,
  IN p_ticks        LONGBLOB,
  IN p_attempts     LONGBLOB,
  IN p_max_attempts LONGBLOB,
  IN p_ttl_ms       LONGBLOB,
  IN p_next_ms      LONGBLOB,
  IN p_wake_ms      LONGBLOB,
  IN p_owner        LONGTEXT {{utf8}},
  IN p_request_id   LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  {{declare_batch}}
  DECLARE v_now DATETIME(6) DEFAULT UTC_TIMESTAMP(6);
  DECLARE v_owner VARCHAR(255) {{utf8}} DEFAULT LEFT(p_owner, 255);
  DECLARE v_request VARBINARY(255) DEFAULT LEFT(p_request_id, 255);
  DECLARE v_open BIGINT UNSIGNED; -- a bit for each job

  {{check_batch}}
  IF (CHAR_LENGTH(p_owner) <= 255 AND LENGTH(p_request_id) BETWEEN 1 AND 255) IS NOT TRUE THEN
    {{bad_argument "bad owner or request_id: give an owner of at most 255 characters and a request_id of 1 to 255 bytes"}}
  END IF;
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    {{begin}}
    {{ignore_snapshot}}
    SELECT {{set_of "TRUE"}} INTO v_open
      {{unlocked_rows as_seen}};
    {{commit}}

    -- The grant overwrites the latest run, so that is copied first.
    IF v_open > 0 THEN
      {{begin}}
      {{insert_run}}
      SELECT {{latest_run}}
        FROM dblock_cells
        {{join_locks}}
       WHERE {{in_set "v_open"}} AND l.token = {{seen_token}} AND run_outcome IS NOT NULL
      {{replace_older_run}};
      {{commit}}
    END IF;

    -- A call that sat through a stall grants nothing: its caller may be gone, and what is due may have changed.
    IF v_open > 0 AND UTC_TIMESTAMP(6) < v_now + INTERVAL 3 SECOND THEN
      {{update_batch claim claimable}}
    END IF;

    {{begin}}
    SELECT dblock_n AS n, token, {{epoch_ms "expires_at"}} AS expires_ms,
           {{now_ms}} AS now_ms
      FROM dblock_cells
      {{join_locks}}
     WHERE {{in_batch}} AND {{request_granted}};
    {{commit}}
  END;
END;

{{define "seen_token"}}{{number "p_tokens"}}{{end}}
{{define "new_token"}}{{token_after seen_token}}{{end}}
{{define "tick"}}{{number "p_ticks"}}{{end}}
{{define "attempt"}}{{number "p_attempts"}}{{end}}
{{define "max_attempts"}}{{number "p_max_attempts"}}{{end}}
{{define "expiry"}}{{plus_ms "v_now" (number "p_ttl_ms")}}{{end}}
{{define "same_revision"}}dblock_revision = {{number "p_revisions"}}{{end}}

{{define "as_seen"}}
token = {{seen_token}}
AND {{same_revision}}
{{end}}

{{define "claimable"}}
{{grantable seen_token}}
AND {{same_revision}}
-- run_outcome + 0 is its number in the ENUM.
AND IFNULL(run_outcome + 0, -1) = {{number "p_outcomes"}}
-- The tick is the last one, with attempts left, or a later one that is due and not skipped.
AND IF(last_tick_ms = {{tick}},
       NOT tick_succeeded AND tick_attempts < {{max_attempts}},
       {{tick}} BETWEEN GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms) + 1
         AND {{epoch_ms "v_now"}})
{{end}}

{{define "claim"}}
{{grant_lease new_token expiry "v_request"}},
{{record_run new_token tick attempt (run_name job_type job_id)}},
last_tick_ms = {{tick}}, tick_succeeded = FALSE,
tick_attempts = {{attempt}},
tick_max_attempts = {{max_attempts}},
dblock_accounted_ms = GREATEST(dblock_accounted_ms, {{tick}}),
dblock_next_ms = {{number_or_null "p_next_ms"}},
dblock_wake_ms = {{number "p_wake_ms"}},
{{next_revision}}
{{end}}

-- A lock's row: who holds it, and how a lease is granted and released.

{{define "this_lock"}}target_type = p_target_type AND target_id = p_target_id{{end}}
{{define "this_lock_in table"}}{{.table}}.target_type = p_target_type AND {{.table}}.target_id = p_target_id{{end}}
{{define "same_lock a b"}}{{.a}}.target_type = {{.b}}.target_type AND {{.a}}.target_id = {{.b}}.target_id{{end}}

{{define "matches_filter table"}}
(p_target_type IS NULL OR {{.table}}.target_type = p_target_type)
AND (p_target_id IS NULL OR {{.table}}.target_id = p_target_id)
{{end}}

-- A new row is free, so that an UPDATE alone picks the winner, of a first use too.
-- UUID() is in a variable, since inside a statement it is unsafe for binlog_format=STATEMENT.

{{define "declare_id_key"}}DECLARE v_id_key CHAR(36) {{utf8}} DEFAULT UUID();{{end}}

{{define "new_row_columns"}}token, changed_at, expire_date, created_by, created_date, updated_by, updated_date{{end}}

{{define "new_row_values"}}
{{epoch_us "UTC_TIMESTAMP(6)"}} - 1, UTC_TIMESTAMP(6),
NOW(), 'dblock', NOW(), 'dblock', NOW()
{{end}}

-- INSERT IGNORE would deadlock inside transactions, and an insert's row count changes with clientFoundRows.
{{define "insert_free_row"}}
-- The new row is free: the UPDATE alone picks the winner, of a first use too.
BEGIN
  {{declare_id_key}}
  {{ignore_snapshot}}
  INSERT INTO config_log_quartz (id_key, target_type, target_id,
                                 {{new_row_columns}})
  VALUES (v_id_key, p_target_type, p_target_id,
          {{new_row_values}})
  ON DUPLICATE KEY UPDATE token = token;
END;
{{end}}

-- Is it held? The old recipe's procedure and its raw UPDATE know only their own columns, so where they wrote the row last,
-- their rule applies. UNIX_TIMESTAMP does not depend on the session's zone, and survives the zero dates that lax sessions store.
-- proc_dm_lock and proc_dm_unlock are plain SQL, and spell this rule out for themselves.

{{define "dblock_wrote_last"}}(kind = 'lease' OR updated_by = 'dblock'){{end}}
{{define "written_by_dblock"}}updated_by = 'dblock', updated_date = NOW(){{end}}
{{define "recipe_not_unlocked"}}UNIX_TIMESTAMP(expire_date) > IFNULL(UNIX_TIMESTAMP(updated_date), 0){{end}}

{{define "held_until"}}
CASE WHEN {{dblock_wrote_last}} THEN expires_at
     -- The old recipe's rule: until expire_date, unless an unlock has set that before updated_date.
     WHEN {{recipe_not_unlocked}}
     THEN TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(expire_date) SECOND END
{{end}}

{{define "held_at time"}}({{held_until}} > {{.time}}) IS TRUE{{end}}

{{define "holder"}}IF({{dblock_wrote_last}}, owner, updated_by){{end}}

{{define "held_since_ms"}}
IF({{dblock_wrote_last}}, {{epoch_ms "granted_at"}},
   NULLIF(UNIX_TIMESTAMP(lock_date), 0) * 1000)
{{end}}

-- A grant is current until it is released, forced or followed by another. Expiry only lets others take it.
{{define "grant_is_current"}}
IF({{dblock_wrote_last}}, grant_state = 'current',
   {{recipe_not_unlocked}})
{{end}}

{{define "current_lease"}}kind = 'lease' AND grant_state = 'current'{{end}}
{{define "released_lease"}}kind = 'lease' AND grant_state = 'released'{{end}}

{{define "this_lease"}}
{{this_lock}}
AND token = p_token AND {{current_lease}}
{{end}}

-- Requests. dblock_void has a digest of each that was handed back. It is in the row, so that an UPDATE that was waiting sees it.

{{define "request_digest"}}LEFT(SHA2(p_request_id, 256), 16){{end}}
{{define "request_handed_back"}}(dblock_void IS NOT NULL AND LOCATE({{request_digest}}, dblock_void)) IS TRUE{{end}}
{{define "request_granted"}}request_id = p_request_id AND {{current_lease}}{{end}}

-- Granting a lease. A plain read comes first, so that a refusal takes no row lock. The UPDATE alone decides, and a caller that loses
-- it reads again. These use v_now and v_owner.

-- The old recipe takes a lock without changing the token, so the UPDATE asks again whether it is held.
{{define "grantable token"}}
token = {{.token}} AND pause_reason IS NULL
AND NOT ({{request_handed_back}})
AND NOT ({{held_at "v_now"}})
{{end}}

-- A token is at least the clock, so that it still rises after a prune or a restore.
{{define "token_after previous"}}GREATEST({{.previous}} + 1, {{epoch_us "v_now"}}){{end}}

{{define "prepare_grant"}}
SET v_token = {{token_after "v_previous"}},
    v_until = {{plus_ms "v_now" "p_ttl_ms"}},
    v_owner = IFNULL(p_owner, LEFT(USER(), 255));
{{end}}

-- expire_date mirrors the expiry for the old recipe, rounded up and no later than a TIMESTAMP's end in 2038.
{{define "mirrored time"}}FROM_UNIXTIME(LEAST({{epoch_s .time}} + 1, 2147483647)){{end}}

{{define "grant_lease token until request"}}
token = {{.token}},
kind = 'lease', grant_state = 'current', owner = v_owner, request_id = NULLIF({{.request}}, ''),
granted_at = v_now, changed_at = v_now, expires_at = {{.until}},
expire_date = {{mirrored .until}},
lock_date = NOW(), {{written_by_dblock}}
{{end}}

-- The first five columns of the answer to a request for a lease. now_ms is read last, after any wait for the row.
{{define "lease_answer"}}
v_status AS status,
IF(v_status = 'acquired', v_token, NULL) AS token,
IF(v_status = 'acquired' OR v_until > v_now, {{epoch_ms "v_until"}}, NULL) AS expires_ms,
IF(v_status = 'acquired' OR v_until > v_now, v_owner, NULL) AS owner,
{{now_ms}} AS now_ms
{{end}}

-- Releasing a lease. A free lock expires in 1970: NULL would change the row's size, and cost InnoDB an update in place.

{{define "free_at_once"}}expires_at = {{epoch}}, expire_date = NOW(), {{written_by_dblock}}{{end}}

{{define "release_lease"}}
grant_state = 'released', changed_at = UTC_TIMESTAMP(6),
expires_at = IF(p_min_hold_ms > 0, {{plus_ms "granted_at" "p_min_hold_ms"}}, {{epoch}}),
-- Assignments see those before them: from here on, changed_at and expires_at are the new ones.
expire_date = IF(expires_at > changed_at,
                 {{mirrored "expires_at"}}, NOW()),
{{written_by_dblock}}
{{end}}

{{define "answer_release"}}
IF v_changed THEN
  {{commit_if "NOT (v_joined OR @@autocommit)"}}
  SELECT IF(v_joined, 'pending', 'released') AS status, FALSE AS forced;
ELSEIF v_joined THEN
  {{raise_lost}}
ELSE
  BEGIN
    DECLARE v_repeated, v_forced BOOLEAN;
    -- MAX makes a row where there is none. A lock that is gone counts as forced, since nothing shows that it was not.
    SELECT MAX(token = p_token AND {{released_lease}}) IS TRUE,
           MAX(IFNULL(dblock_forced_token >= p_token, FALSE)) IS NOT FALSE
      INTO v_repeated, v_forced FROM config_log_quartz WHERE {{this_lock}};
    {{commit}}
    SELECT IF(v_repeated, 'released', 'lost') AS status, v_forced AND NOT v_repeated AS forced;
  END;
END IF;
{{end}}

-- proc_dm_status lists locks by name. A NULL type or id matches all.
--
-- Returns a row for each lock: target_type, target_id, state, kind, owner, since_ms, expires_ms,
-- pause_reason, last_tick_ms, last_outcome, last_success_ms, now_ms.
-- state is 'free', 'held', or 'expired': others may take it, but nobody has.
-- kind, owner, since_ms and expires_ms are NULL when it is free. pause_reason is NULL unless paused.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_status(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}}
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  {{declare_read}}

  {{check_filter}}

  {{begin_read}}

  SELECT target_type, target_id,
         CASE WHEN until_at > UTC_TIMESTAMP(6) THEN 'held' WHEN is_current THEN 'expired' ELSE 'free' END AS state,
         IF({{taken}}, kind, NULL) AS kind,
         IF({{taken}}, owner, NULL) AS owner,
         IF({{taken}}, since_ms, NULL) AS since_ms,
         IF({{taken}}, {{epoch_ms "until_at"}}, NULL) AS expires_ms,
         pause_reason, last_tick_ms, last_outcome, last_success_ms,
         {{now_ms}} AS now_ms
    FROM (SELECT target_type, target_id, kind, pause_reason, last_tick_ms,
                 {{held_until}} AS until_at,
                 {{grant_is_current}} AS is_current,
                 {{holder}} AS owner,
                 {{held_since_ms}} AS since_ms,
                 {{latest_outcome}} AS last_outcome,
                 {{epoch_ms "last_success_at"}} AS last_success_ms
            FROM config_log_quartz
           WHERE {{matches_filter "config_log_quartz"}}) AS locks
   ORDER BY target_type, target_id;

  {{end_read}}
END;

{{define "taken"}}is_current OR until_at > UTC_TIMESTAMP(6){{end}}

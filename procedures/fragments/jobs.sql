-- Jobs, their nodes and their triggers. These use v_now_ms.

-- A node decides on a row that it read earlier, and writes only if the revision is still the one that it saw.
{{define "next_revision"}}dblock_revision = dblock_revision + 1{{end}}

-- A dblock_wake_ms of 0 makes nodes look at a job. LEAST leaves it NULL for a lock that is no job.
{{define "wake_nodes"}}dblock_wake_ms = LEAST(dblock_wake_ms, 0), {{next_revision}}{{end}}

-- Nodes do not watch a job whose lease is held, so its end wakes them: at once if anything waits, and otherwise for the next tick.
{{define "wake_after_lease succeeded"}}
dblock_wake_ms = CASE WHEN dblock_schedule IS NULL THEN dblock_wake_ms
                      WHEN dblock_wake_ms = 0 OR dblock_triggers IS NOT NULL OR dblock_next_ms <= {{now_ms}} THEN 0
                      WHEN {{attempts_left .succeeded}} THEN 0
                      ELSE IFNULL(dblock_next_ms, {{never_ms}}) END,
{{next_revision}}
{{end}}

{{define "attempts_left succeeded"}}NOT ({{.succeeded}}) AND tick_attempts < tick_max_attempts{{end}}

-- A new record of skips overwrites the latest of the lock l, so that is copied first, into a ring of 1,000 slots.
{{define "copy_latest_skip from"}}
INSERT INTO dblock_skips (target_type, target_id, slot, skip_no, first_ms, last_ms, ticks, reason, timetable)
SELECT l.target_type, l.target_id, {{slot "dblock_skip_no"}}, dblock_skip_no, dblock_skip_first_ms, dblock_skip_last_ms,
       dblock_skip_ticks, dblock_skip_reason, dblock_skip_timetable
  FROM {{.from}}
ON DUPLICATE KEY UPDATE skip_no = VALUES(skip_no), first_ms = VALUES(first_ms), last_ms = VALUES(last_ms),
                        ticks = VALUES(ticks), reason = VALUES(reason), timetable = VALUES(timetable);
{{end}}

-- The index on dblock_wake_ms finds these among any number of other locks. A forgotten job keeps one that never comes.
{{define "was_ever_a_job"}}dblock_wake_ms >= 0{{end}}
{{define "is_a_job"}}{{was_ever_a_job}} AND dblock_schedule IS NOT NULL{{end}}
{{define "never_ms"}}9223372036854775807{{end}}

-- A job is stuck while the ticks that it has begun or skipped are far ahead of the clock.
{{define "job_is_stuck"}}{{far_ahead "GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms)" "v_now_ms"}}{{end}}

-- A node is live until it begins to shut down, or 30 seconds pass without a report. It is remembered for a day.
{{define "node_reported_within ms"}}left_ms IS NULL AND seen_ms > v_now_ms - {{.ms}}{{end}}
{{define "node_is_live"}}{{node_reported_within "30000"}}{{end}}
{{define "node_is_remembered"}}seen_ms > v_now_ms - 86400000{{end}}

-- The declarations d of a job, by those nodes n that meet a condition on seen_ms. The nodes are read first, so the dead cost nothing.
{{define "declarations_of job condition"}}
dblock_nodes AS n FORCE INDEX (by_seen) STRAIGHT_JOIN dblock_node_jobs AS d FORCE INDEX (PRIMARY) ON d.node = n.node
WHERE {{same_lock "d" .job}}
  AND {{.condition}}
{{end}}

-- This is a statement of its own: on every server, KILL QUERY can make a subquery find nothing, and report no error.
{{define "count_live_nodes"}}
SELECT COUNT(*) INTO v_nodes
  FROM dblock_nodes AS n FORCE INDEX (by_seen) STRAIGHT_JOIN dblock_node_jobs AS j ON j.node = n.node
 WHERE {{this_lock}}
   AND {{node_is_live}};
{{end}}

-- dblock_triggers has an entry and a comma for each trigger that waits.
{{define "trigger_entry tick"}}IFNULL({{.tick}}, 'now'){{end}}
{{define "trigger_waits entry"}}FIND_IN_SET({{.entry}}, IFNULL(dblock_triggers, '')) > 0{{end}}
{{define "begun_by_trigger token"}}FIND_IN_SET({{.token}}, dblock_triggered){{end}}

-- A list that keeps its last 64 entries, each of 16 characters and a comma.
{{define "append_to list entry"}}RIGHT(CONCAT(IFNULL({{.list}}, ''), {{.entry}}, ','), 64 * 17){{end}}

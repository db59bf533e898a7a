-- proc_dm_node_account writes the state of a batch of jobs: their plans, their skips and what comes next.
--
-- The batch is as for proc_dm_node_declare. A number of -1 stands for NULL.
-- A row is written only if it is as the node saw it, so that no tick is skipped twice, or skipped after it began.
-- It then has p_revision, a large random number. A row that a transaction has locked is passed over, or on MySQL 5.7 waited for.
-- Returns a row for each job that was written: n, its place in the batch.
-- It commits its own work, and raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_node_account(
  IN p_count           BIGINT,
  IN p_types           LONGTEXT {{utf8}},
  IN p_ids             LONGTEXT {{utf8}},
  -- What the node saw.
  IN p_revisions       LONGBLOB,
  IN p_last_ticks      LONGBLOB,
  IN p_tick_attempts   LONGBLOB,
  -- What it writes.
  IN p_revision        BIGINT,
  IN p_schedules       LONGTEXT {{utf8}},
  IN p_zones           LONGTEXT {{utf8}},
  IN p_max_late_ms     LONGBLOB,
  IN p_plans           LONGBLOB,
  IN p_deciders        LONGBLOB,
  IN p_accounted_ms    LONGBLOB,
  IN p_next_ms         LONGBLOB,
  IN p_wake_ms         LONGBLOB,
  IN p_max_attempts    LONGBLOB,
  IN p_triggers        LONGBLOB,
  IN p_skip_nos        LONGBLOB,
  IN p_skip_first_ms   LONGBLOB,
  IN p_skip_last_ms    LONGBLOB,
  IN p_skip_ticks      LONGBLOB,
  IN p_skip_reasons    LONGTEXT {{utf8}},
  IN p_skip_timetables LONGBLOB
)
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  {{declare_batch}}
  DECLARE v_schedule BIGINT DEFAULT {{width "p_schedules"}};
  DECLARE v_zone BIGINT DEFAULT {{width "p_zones"}};
  DECLARE v_plan BIGINT DEFAULT {{width "p_plans"}};
  DECLARE v_triggers BIGINT DEFAULT {{width "p_triggers"}};
  DECLARE v_reason BIGINT DEFAULT {{width "p_skip_reasons"}};
  DECLARE v_timetable BIGINT DEFAULT {{width "p_skip_timetables"}};
  DECLARE v_open, v_new_skips BIGINT UNSIGNED; -- a bit for each job

  {{check_batch}}
  {{check_writable}}

  BEGIN
    {{own_transactions}}

    -- The second set is of the jobs that start a new record of skips, and had one before.
    {{begin}}
    {{ignore_snapshot}}
    SELECT {{set_of "TRUE"}},
           {{set_of starts_new_skip}}
      INTO v_open, v_new_skips
      {{unlocked_rows same_revision}};
    {{commit}}

    -- A new record of skips overwrites the latest, so that is copied first.
    IF v_new_skips > 0 THEN
      {{begin}}
      {{copy_latest_skip rows_with_new_skips}}
      {{commit}}
    END IF;

    IF v_open > 0 THEN
      {{update_batch account as_seen}}
    END IF;

    -- Other procedures may have counted the revision on since.
    {{begin}}
    SELECT dblock_n AS n FROM dblock_cells
      {{join_locks}}
     WHERE {{in_batch}} AND dblock_revision BETWEEN p_revision AND p_revision + 1000;
    {{commit}}
  END;
END;

{{define "same_revision"}}dblock_revision = {{number "p_revisions"}}{{end}}
{{define "starts_new_skip"}}dblock_skip_no > 0 AND dblock_skip_no < {{number "p_skip_nos"}}{{end}}

{{define "rows_with_new_skips"}}
dblock_cells
{{join_locks}}
WHERE {{in_set "v_new_skips"}}
{{end}}

{{define "as_seen"}}
{{same_revision}}
AND IFNULL(last_tick_ms, -1) = {{number "p_last_ticks"}}
AND tick_attempts = {{number "p_tick_attempts"}}
{{end}}

{{define "account"}}
dblock_revision = p_revision,
dblock_schedule = {{text "p_schedules" "v_schedule"}},
dblock_zone = {{text "p_zones" "v_zone"}},
dblock_max_late_ms = {{number_or_null "p_max_late_ms"}},
dblock_plan = {{text "p_plans" "v_plan"}},
dblock_decider = {{number "p_deciders"}},
dblock_accounted_ms = {{number "p_accounted_ms"}},
dblock_next_ms = {{number_or_null "p_next_ms"}},
dblock_wake_ms = {{number "p_wake_ms"}},
tick_max_attempts = {{number "p_max_attempts"}},
dblock_triggers = NULLIF({{text "p_triggers" "v_triggers"}}, ''),
dblock_skip_no = {{number "p_skip_nos"}},
dblock_skip_first_ms = {{number_or_null "p_skip_first_ms"}},
dblock_skip_last_ms = {{number_or_null "p_skip_last_ms"}},
dblock_skip_ticks = {{number "p_skip_ticks"}},
dblock_skip_reason = {{text "p_skip_reasons" "v_reason"}},
dblock_skip_timetable = {{text "p_skip_timetables" "v_timetable"}}
{{end}}

-- proc_dm_skips lists records of skipped ticks, newest first. A NULL type, id or max_rows matches all.
--
-- Returns a row for each: target_type, target_id, first_tick_ms, tick_ms (the last), count,
-- reason ('no-node', 'held', 'paused' or 'late'), timetable (for dblock's own use).
-- Adjoining ticks with one reason are one record, and each job keeps its last 1,000.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_skips(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_max_rows    BIGINT
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  {{declare_limit}}
  {{declare_read}}

  {{check_filter}}
  {{check_max_rows}}

  {{begin_read}}

  -- The latest record is in the lock's row.
  (SELECT target_type, target_id, dblock_skip_first_ms AS first_tick_ms, dblock_skip_last_ms AS tick_ms,
          dblock_skip_ticks AS `count`, dblock_skip_reason AS reason, dblock_skip_timetable AS timetable
     FROM config_log_quartz
    WHERE {{was_ever_a_job}} AND dblock_skip_no > 0
      AND {{matches_filter "config_log_quartz"}}
    ORDER BY dblock_skip_last_ms DESC, target_type, target_id LIMIT v_limit)
  UNION ALL
  (SELECT s.target_type, s.target_id, s.first_ms, s.last_ms, s.ticks, s.reason, s.timetable
     FROM config_log_quartz AS l
     STRAIGHT_JOIN dblock_skips AS s ON {{same_lock "s" "l"}}
    WHERE {{was_ever_a_job}} AND {{earlier_skip}}
      AND {{matches_filter "l"}}
    ORDER BY s.last_ms DESC, s.target_type, s.target_id LIMIT v_limit)
  ORDER BY tick_ms DESC, target_type, target_id LIMIT v_limit;

  {{end_read}}
END;

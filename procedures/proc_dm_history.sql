-- proc_dm_history lists runs, newest first. A NULL type, id or max_rows matches all.
--
-- Returns a row for each run: target_type, target_id, tick_ms, attempt, owner, started_ms,
-- ended_ms, outcome ('running', 'succeeded', 'failed' or 'abandoned'), detail.
-- Each lock keeps its last 1,000 runs. A run that is running or abandoned has no ended_ms.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_history(
  IN p_target_type LONGTEXT {{utf8}},
  IN p_target_id   LONGTEXT {{utf8}},
  IN p_max_rows    BIGINT
)
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  {{declare_limit}}
  DECLARE v_floor BIGINT DEFAULT 0;
  {{declare_read}}

  {{check_filter}}
  {{check_max_rows}}

  {{begin_read}}

  -- The floor is a token at or above which there are enough runs, so that older ones need not be read or sorted.
  -- The index on run_token gives one from the locks that ran last, and their earlier runs may raise it.
  IF p_max_rows IS NOT NULL THEN
    SELECT IF(COUNT(*) = v_limit, MIN(run_token), v_floor) INTO v_floor
      FROM (SELECT run_token FROM config_log_quartz
             WHERE run_token >= v_floor
               AND {{matches_filter "config_log_quartz"}}
             ORDER BY run_token DESC LIMIT v_limit) AS newest;
    SELECT IF(COUNT(*) = v_limit, MIN(token), v_floor) INTO v_floor
      FROM (SELECT r.token
              FROM config_log_quartz AS l
              STRAIGHT_JOIN dblock_runs AS r ON {{same_lock "r" "l"}}
             WHERE l.run_token >= v_floor AND r.token >= v_floor AND {{earlier_run}}
               AND {{matches_filter "l"}}
             ORDER BY r.token DESC LIMIT v_limit) AS newest;
  END IF;

  -- The latest run is in the lock's row. A copy of it in dblock_runs may be out of date, and is passed over.
  SELECT {{history_columns}}
    FROM (SELECT {{latest_run_listed}}
            FROM config_log_quartz
           WHERE run_token >= v_floor
             AND {{matches_filter "config_log_quartz"}}
          UNION ALL
          SELECT {{earlier_run_listed}}
            FROM config_log_quartz AS l
            STRAIGHT_JOIN dblock_runs AS r ON {{same_lock "r" "l"}}
           WHERE l.run_token >= v_floor AND r.token >= v_floor AND {{earlier_run}}
             AND {{matches_filter "l"}}) AS runs
   ORDER BY token DESC, target_type, target_id LIMIT v_limit;

  {{end_read}}
END;

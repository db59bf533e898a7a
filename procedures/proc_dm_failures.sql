-- proc_dm_failures is proc_dm_history for the runs that failed or were abandoned.
--
-- It reads every run of the locks that match, since failures may be far apart.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_failures(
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

  -- Both halves sort by name too, since the runs of a batch have one token.
  SELECT {{history_columns}}
    FROM ((SELECT {{latest_run_listed}}
             FROM config_log_quartz
            WHERE run_token > 0
              AND {{latest_outcome}} IN ('failed', 'abandoned')
              AND {{matches_filter "config_log_quartz"}}
            ORDER BY run_token DESC, target_type, target_id LIMIT v_limit)
          UNION ALL
          (SELECT {{earlier_run_listed}}
             FROM dblock_runs AS r
             STRAIGHT_JOIN config_log_quartz AS l ON {{same_lock "r" "l"}}
            WHERE r.outcome <> 'succeeded' AND {{earlier_run}}
              AND {{matches_filter "r"}}
            ORDER BY r.token DESC, r.target_type, r.target_id LIMIT v_limit)) AS runs
   ORDER BY token DESC, target_type, target_id LIMIT v_limit;

  {{end_read}}
END;

-- proc_dm_nodes lists the schedulers that have reported in the last day.
--
-- Returns a row for each: owner, version, started_ms, seen_ms, live, jobs, running, now_ms, state.
-- state is 'stopped' once it has begun to shut down, 'silent' after 30 seconds without a report, and otherwise 'live'.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_nodes()
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT {{now_ms}};
  {{declare_read}}

  {{begin_read}}

  SELECT owner, version, started_ms, seen_ms, {{node_is_live}} AS live, jobs, running, v_now_ms AS now_ms,
         CASE WHEN {{node_is_live}} THEN 'live' WHEN left_ms IS NULL THEN 'silent' ELSE 'stopped' END AS state
    FROM dblock_nodes WHERE {{node_is_remembered}} ORDER BY owner, started_ms;

  {{end_read}}
END;

-- proc_dm_rights tries the definer's rights on each of dblock's tables, and changes nothing.
--
-- Returns one row: status ('ok'). Raises the server's 1142 or 1143 for the first right that is lacking.
-- A caller cannot read another account's grants, and some are used only once a day.
-- It raises 31002 inside a transaction.
CREATE PROCEDURE proc_dm_rights()
MODIFIES SQL DATA SQL SECURITY DEFINER
BEGIN
  {{refuse_open_transaction}}
  SET TRANSACTION READ ONLY;

  BEGIN
    DECLARE EXIT HANDLER FOR 1142, 1143 BEGIN {{rollback}} RESIGNAL; END;
    -- A server looks at the rights first, so any other refusal means that they are there.
    DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;

    INSERT INTO config_log_quartz (target_id) SELECT target_id FROM config_log_quartz WHERE FALSE;
    UPDATE config_log_quartz SET target_id = target_id WHERE FALSE;
    DELETE FROM config_log_quartz WHERE FALSE;

    INSERT INTO dblock_runs (slot) SELECT slot FROM dblock_runs WHERE FALSE;
    UPDATE dblock_runs SET slot = slot WHERE FALSE;
    DELETE FROM dblock_runs WHERE FALSE;

    INSERT INTO dblock_nodes (node) SELECT node FROM dblock_nodes WHERE FALSE;
    UPDATE dblock_nodes SET node = node WHERE FALSE;
    DELETE FROM dblock_nodes WHERE FALSE;

    INSERT INTO dblock_node_jobs (node) SELECT node FROM dblock_node_jobs WHERE FALSE;
    UPDATE dblock_node_jobs SET node = node WHERE FALSE;
    DELETE FROM dblock_node_jobs WHERE FALSE;

    INSERT INTO dblock_skips (slot) SELECT slot FROM dblock_skips WHERE FALSE;
    UPDATE dblock_skips SET slot = slot WHERE FALSE;
    DELETE FROM dblock_skips WHERE FALSE;

    INSERT INTO dblock_cells (dblock_n) SELECT dblock_n FROM dblock_cells WHERE FALSE;
    UPDATE dblock_cells SET dblock_n = dblock_n WHERE FALSE;
    DELETE FROM dblock_cells WHERE FALSE;

    INSERT INTO dblock_bookmarks (task) SELECT task FROM dblock_bookmarks WHERE FALSE;
    UPDATE dblock_bookmarks SET task = task WHERE FALSE;
    DELETE FROM dblock_bookmarks WHERE FALSE;
  END;

  {{rollback}}
  SELECT 'ok' AS status;
END;

-- proc_dm_nodes lists the schedulers that have reported in the last day.
--
-- Returns a row for each: owner, version, started_ms, seen_ms, live, jobs, running, now_ms.
-- A node is live until it begins to shut down, or 30 seconds pass without a report.
-- It joins an open transaction, and otherwise leaves none.
CREATE PROCEDURE proc_dm_nodes()
READS SQL DATA SQL SECURITY DEFINER
BEGIN
  DECLARE v_now_ms BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000;
  DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN ROLLBACK AND NO CHAIN NO RELEASE; END IF; RESIGNAL; END;

  IF NOT @@autocommit THEN
    BEGIN
      DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
      SET v_opens = TRUE;
      SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; -- raises 1568 inside a transaction
    END;
  END IF;

  SELECT owner, version, started_ms, seen_ms, left_ms IS NULL AND seen_ms > v_now_ms - 30000 AS live, jobs, running, v_now_ms AS now_ms
    FROM dblock_nodes WHERE seen_ms > v_now_ms - 86400000 ORDER BY owner, started_ms;

  IF v_opens THEN COMMIT AND NO CHAIN NO RELEASE; END IF;
END;

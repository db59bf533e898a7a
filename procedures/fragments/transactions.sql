-- How a procedure leaves the session as it found it, even when it is killed.
--
-- There is no START TRANSACTION: KILL QUERY skips handlers, and would leave it open on a pooled connection.
-- So each change is one statement, between a begin and a commit.

-- This raises 1568 exactly when a transaction is open, which MySQL has no variable for.
-- It also keeps the read that follows from locking in a SERIALIZABLE session.
{{define "begin"}}SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;{{end}}

-- With autocommit off, even a read opens a transaction. Report success only after this, since a cluster can refuse it.
-- Without NO CHAIN NO RELEASE, the session's completion_type could open another transaction, or disconnect.
{{define "commit_if condition"}}IF {{.condition}} THEN COMMIT AND NO CHAIN NO RELEASE; END IF;{{end}}
{{define "commit"}}{{commit_if "NOT @@autocommit"}}{{end}}
{{define "rollback"}}ROLLBACK AND NO CHAIN NO RELEASE;{{end}}

-- A procedure that commits its own work.

{{define "refuse_open_transaction"}}
-- SET TRANSACTION raises 1568 inside a transaction.
DECLARE EXIT HANDLER FOR 1568
  {{raise "31002" (print procedure " was called inside a transaction: commit first, or use another connection")}}
{{end}}

{{define "own_transactions"}}
{{refuse_open_transaction}}
DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN {{rollback}} RESIGNAL; END;
{{end}}

-- A procedure that only reads. It joins an open transaction, and otherwise leaves none.

{{define "declare_read"}}
DECLARE v_opens BOOLEAN DEFAULT FALSE; -- whether the read opens a transaction that nobody else would end
DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN IF v_opens THEN {{rollback}} END IF; RESIGNAL; END;
{{end}}

{{define "begin_read"}}
IF NOT @@autocommit THEN
  BEGIN
    DECLARE CONTINUE HANDLER FOR 1568 SET v_opens = FALSE;
    SET v_opens = TRUE;
    {{begin}} -- raises 1568 inside a transaction
  END;
END IF;
{{end}}

{{define "end_read"}}{{commit_if "v_opens"}}{{end}}

-- A procedure that guards its caller's transaction, and rolls it back on any error. After begin, v_joined says if there is one.

{{define "declare_guard"}}
DECLARE v_joined, v_lost, v_xa BOOLEAN DEFAULT FALSE;
DECLARE CONTINUE HANDLER FOR 1568 SET v_joined = TRUE; -- SET TRANSACTION raises 1568 inside a transaction
DECLARE EXIT HANDLER FOR SQLEXCEPTION
BEGIN
  DECLARE CONTINUE HANDLER FOR 1399 SET v_xa = TRUE; -- only its caller can roll an XA transaction back
  {{rollback}}
  IF v_xa AND v_lost THEN
    RESIGNAL SET MESSAGE_TEXT = 'dblock: the lease is lost: send XA END and XA ROLLBACK, since this XA transaction is still open';
  END IF;
  RESIGNAL;
END;
{{end}}

{{define "raise_lost"}}
SET v_lost = TRUE;
{{raise "31004" "the lease is lost, so the transaction was rolled back: stop, or acquire the lock again"}}
{{end}}

-- With this setting on, MariaDB refuses to lock a row that changed after the transaction's snapshot, as a renewal makes it do.
{{define "ignore_snapshot"}}/*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */{{end}}

-- On MariaDB 11.8, KILL QUERY can make an UPDATE or a DELETE do nothing and report no error. So where an answer rests on one:
--
--   REPEAT
--     UPDATE config_log_quartz SET ... WHERE condition;
--     confirm_change condition
--   UNTIL v_changed IS NOT NULL END REPEAT;
--
-- The statement must change each row that it matches. The read locks, since a snapshot could show a match for ever.
{{define "confirm_change condition"}}
IF ROW_COUNT() > 0 THEN
  SET v_changed = TRUE;
ELSE
  -- If the row matches, it has only just come to, or MariaDB skipped a statement that was killed. Either way, try again.
  {{ignore_snapshot}}
  SELECT IF(COUNT(*) = 0, FALSE, NULL) INTO v_changed FROM config_log_quartz
   WHERE {{.condition}}
     FOR UPDATE;
END IF;
{{end}}

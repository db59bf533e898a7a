package procedures_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// guards are the calls that tie a transaction to the lease whose token is in @token.
var guards = []string{
	"CALL proc_dm_guard('t', 'x', @token)",
	"CALL proc_dm_release('t', 'x', @token, NULL)",
	"CALL proc_dm_end_run('t', 'x', @token, 'succeeded', NULL, NULL)",
}

func withLedger(t *testing.T) (*testdb.Database, caller, caller) {
	db, a, b := pair(t)
	db.Run("CREATE TABLE ledger (n INT PRIMARY KEY)")
	return db, a, b
}

func TestStaleHoldersWritesNeverLandEvenIfItCommits(t *testing.T) {
	db, a, b := withLedger(t)
	losses := map[string]func(token string){
		"forced":    func(string) { b.force() },
		"released":  func(token string) { b.release(token, nil) },
		"succeeded": func(string) { b.at(time.Hour).granted() },
	}
	for _, guard := range guards {
		for name, lose := range losses {
			b.force()
			token := a.granted()
			a.Run("SET @token = ?", token)
			a.Run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
			a.Run("INSERT INTO ledger VALUES (1)")
			lose(token)
			a.Fails(31004, guard)
			a.Run("COMMIT")
			require.Empty(t, db.Rows("SELECT * FROM ledger"), "%s, %s", guard, name)
		}
	}
}

func TestGuardedCommitComesBeforeTheSuccessorsGrant(t *testing.T) {
	db, a, b := withLedger(t)
	for i, guard := range guards {
		b.force()
		a.Run("SET @token = ?", a.at(0).granted())
		a.at(time.Hour).Run("BEGIN")
		a.Run("INSERT INTO ledger VALUES (?)", i)
		a.Run(guard)
		answer := b.at(time.Hour).Queue("CALL proc_dm_acquire('t', 'x', 1000, NULL, NULL)")
		a.Run("COMMIT")
		rows, err := answer()
		require.NoError(t, err)
		require.Equal(t, "acquired", rows[0]["status"])
		require.Len(t, db.Rows("SELECT * FROM ledger"), i+1)
	}
}

// Galera certifies a transaction only against the rows that it changed.
func TestGuardChangesTheRow(t *testing.T) {
	db, a, _ := pair(t)
	token := a.granted()
	before := dump(db)
	a.Run("BEGIN")
	require.Empty(t, a.Run("CALL proc_dm_guard('t', 'x', ?)", token))
	a.Run("COMMIT")
	require.NotEqual(t, before, dump(db))
}

func TestGuardPassesAfterARenewalBehindItsSnapshot(t *testing.T) {
	db, a, b := pair(t)
	strictSnapshots(db, a)
	for _, guard := range guards {
		token := a.granted()
		a.Run("SET @token = ?", token)
		a.Run("BEGIN")
		a.Run("SELECT * FROM config_log_quartz")
		b.renew(token)
		a.Run(guard)
		a.Run("COMMIT")
		b.force()
	}
}

func TestGuardThatFailsForAnyReasonRollsBack(t *testing.T) {
	db, a, b := withLedger(t)
	token := a.granted()
	b.Run("BEGIN")
	b.Run("SELECT * FROM config_log_quartz FOR UPDATE")
	a.Run("SET innodb_lock_wait_timeout = 1")
	for number, arg := range map[int]any{31001: nil, 1205: token} {
		a.Run("BEGIN")
		a.Run("INSERT INTO ledger VALUES (1)")
		a.Fails(number, "CALL proc_dm_guard('t', 'x', ?)", arg)
		a.Run("COMMIT")
		require.Empty(t, db.Rows("SELECT * FROM ledger"))
	}
}

func TestLostLeaseInAnXATransactionTellsTheCallerToRollBack(t *testing.T) {
	db, a, b := withLedger(t)
	xid := "'" + db.Config.DBName + "'"
	for i, guard := range guards {
		for _, lost := range []bool{true, false} {
			b.force()
			a.Run("SET @token = ?", a.granted())
			a.Run("XA START " + xid)
			a.Run("INSERT INTO ledger VALUES (?)", i)
			end := "XA COMMIT " + xid + " ONE PHASE"
			if lost {
				b.force()
				_, err := a.Try(guard)
				require.ErrorContains(t, err, "Error 31004 (45000): dblock: the lease is lost: send XA END and XA ROLLBACK", guard)
				end = "XA ROLLBACK " + xid
			} else {
				a.Run(guard)
				a.Fails(31002, "CALL proc_dm_renew('t', 'x', @token, 1000)")
			}
			a.Run("XA END " + xid)
			a.Run(end)
		}
		require.Len(t, db.Rows("SELECT * FROM ledger"), i+1)
	}
}

func TestGuardNeedsATransaction(t *testing.T) {
	_, a, _ := pair(t)
	token := a.granted()
	for _, autocommit := range []string{"1", "0"} {
		a.Run("SET autocommit = " + autocommit)
		a.Fails(31003, "CALL proc_dm_guard('t', 'x', ?)", token)
		require.False(t, a.InTransaction())
	}
}

func TestPendingReleaseTakesEffectOnlyOnCommit(t *testing.T) {
	_, a, b := pair(t)
	token := a.granted()
	for _, step := range [][2]string{{"ROLLBACK", "held"}, {"COMMIT", "free"}} {
		a.Run("BEGIN")
		require.Equal(t, "pending", a.release(token, nil))
		require.Equal(t, "held", b.acquire(nil)["status"])
		a.Run(step[0])
		require.Equal(t, step[1], b.status()["state"])
	}
}

func TestCallsThatCommitRefuseAnOpenTransactionAndLeaveItAlone(t *testing.T) {
	db, a, _ := withLedger(t)
	a.Run("SET @token = 1")
	a.Run("BEGIN")
	a.Run("INSERT INTO ledger VALUES (1)")
	a.Fails(31001, "CALL proc_dm_acquire('', 'x', 1000, NULL, NULL)")
	for _, autocommit := range []string{"DO 0", "SET autocommit = 0"} {
		a.Run(autocommit)
		for _, s := range everyCall {
			if s.commits() {
				a.Fails(31002, s.sql())
			} else if s.reads() {
				a.Run(s.sql())
			}
		}
	}
	require.Empty(t, db.Rows("SELECT * FROM ledger"), "nothing has committed it")
	a.Run("COMMIT")
	require.Len(t, db.Rows("SELECT * FROM ledger"), 1, "nothing has rolled it back")
	require.Empty(t, dump(db))
}

func TestFailedCallLeavesNoTransactionOpen(t *testing.T) {
	_, a, b := pair(t)
	a.granted()
	a.Run("BEGIN")
	a.Run("SELECT * FROM config_log_quartz FOR UPDATE")
	b.at(time.Hour).Run("SET autocommit = 0, innodb_lock_wait_timeout = 1")
	b.Fails(1205, "CALL proc_dm_acquire('t', 'x', 1000, NULL, NULL)")
	require.False(t, b.InTransaction())
}

func TestCallKilledWhileItWaitsLeavesNoTransactionOpen(t *testing.T) {
	db, a, b := pair(t)
	a.granted()
	a.Run("BEGIN")
	a.Run("SELECT * FROM config_log_quartz FOR UPDATE")
	answer := b.at(time.Hour).Queue("CALL proc_dm_acquire('t', 'x', 1000, NULL, NULL)")
	db.Run("KILL QUERY " + b.ID)
	_, err := answer()
	require.Equal(t, 1317, testdb.Number(err))
	a.Run("COMMIT")
	require.False(t, b.InTransaction())
	require.Equal(t, "expired", b.status()["state"])
}

package procedures_test

import (
	"math/rand/v2"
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

// committing are the calls that commit their own work, and so refuse an open transaction.
var committing = []string{
	"proc_dm_acquire('t', 'x', 1000, NULL, NULL)", "proc_dm_renew('t', 'x', 1, 1000)",
	"proc_dm_begin_run('t', 'x', NULL, 1000, NULL, NULL, NULL)", "proc_dm_force_unlock('t', 'x')",
	"proc_dm_pause('t', 'x', NULL)", "proc_dm_resume('t', 'x')", "proc_dm_prune(0)",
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
	a.Run("BEGIN")
	a.Run("INSERT INTO ledger VALUES (1)")
	for _, call := range committing {
		a.Fails(31002, "CALL "+call)
	}
	a.Fails(31001, "CALL proc_dm_acquire('', 'x', 1000, NULL, NULL)")
	a.Run("SET autocommit = 0")
	for _, call := range []string{"proc_dm_status(NULL, NULL)", "proc_dm_history(NULL, NULL, NULL)", "proc_dm_now()"} {
		a.Run("CALL " + call)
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

// A kill between two statements of a procedure skips its handlers, so nothing could roll back there.
func TestCallKilledAtAnyMomentLeavesNoTransactionOpen(t *testing.T) {
	db, a, _ := pair(t)
	joining := []string{
		"proc_dm_lock('t', 'x', 1, @until)", "proc_dm_release('t', 'x', 1, NULL)", "proc_dm_end_run('t', 'x', 1, 'failed', NULL, NULL)",
	}
	for _, call := range append(joining, committing...) {
		for range 30 {
			failed := make(chan error)
			go func() {
				var err error
				for err == nil {
					_, err = a.Try("CALL " + call)
				}
				failed <- err
			}()
			for killed := false; !killed; {
				select {
				case err := <-failed:
					require.NotZero(t, testdb.Number(err), "%s: %v", call, err) // 1317, or one that the server would have handled itself
					killed = true
				case <-time.After(rand.N(2 * time.Millisecond)):
					db.Run("KILL QUERY " + a.ID)
				}
			}
			_, _ = a.Try("DO 0") // takes a kill that came too late for the call
			require.False(t, a.InTransaction(), call)
		}
	}
}

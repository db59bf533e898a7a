package procedures_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const queuedLock = "CALL proc_dm_lock('t', 'x', 1, @until)"

// wasGranted waits for the answer to queuedLock.
func (c caller) wasGranted(answer func() ([]testdb.Row, error)) bool {
	c.t.Helper()
	_, err := answer()
	require.NoError(c.t, err)
	return c.Value("SELECT @until") != null
}

func TestClassicLockJoinsTheCallersTransaction(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, _ *testdb.Database, a, b caller) {
		require.Equal(t, "1", a.unlock(a.locked(1)))
		for hour, ending := range []string{"ROLLBACK", "COMMIT"} {
			a.at(time.Duration(hour) * time.Hour).Run("BEGIN")
			a.locked(1)
			require.True(t, a.InTransaction())
			answer := b.at(time.Duration(hour) * time.Hour).Queue(queuedLock)
			a.Run(ending)
			require.Equal(t, ending == "ROLLBACK", b.wasGranted(answer), ending)
		}
	})
}

func TestTransactionThatWaitedIsRefusedOrReadsWhatTheHolderWrote(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, db *testdb.Database, a, b caller) {
		strictSnapshots(db, b)
		db.Run("CREATE TABLE counter (n INT PRIMARY KEY)")
		db.Run("INSERT INTO counter VALUES (0)")
		// An adopted table may have such a trigger. It turns a first use's INSERT into a write of the rival's row.
		db.Run("CREATE TRIGGER audit BEFORE UPDATE ON config_log_quartz FOR EACH ROW SET NEW.created_by = CONNECTION_ID()")
		for _, isolation := range []string{"REPEATABLE READ", "READ COMMITTED"} {
			b.Run("SET SESSION TRANSACTION ISOLATION LEVEL " + isolation)
			db.Run("DELETE FROM config_log_quartz")
			for _, use := range []string{"first use", "later use"} {
				a.Run("BEGIN")
				receipt := a.locked(1)
				b.Run("BEGIN")
				answer := b.Queue(queuedLock)
				a.Run("UPDATE counter SET n = n + 1")
				a.unlock(receipt)
				a.Run("COMMIT")
				if b.wasGranted(answer) {
					require.Equal(t, db.Value("SELECT n FROM counter"), b.Value("SELECT n FROM counter"), "%s, %s", isolation, use)
				}
				b.Run("ROLLBACK")
			}
		}
	})
}

func TestSnapshotOlderThanTheLastHoldersWorkIsRefused(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, db *testdb.Database, a, b caller) {
		strictSnapshots(db, a)
		a.at(time.Hour) // every grant of b has expired
		var receipt string
		for _, c := range []struct {
			name          string
			before, after func()
		}{
			{"a first use", func() {}, func() { b.unlock(b.locked(1)) }},
			{"a grant and its unlock", func() {}, func() { b.unlock(b.locked(1)) }},
			{"an unlock", func() { receipt = b.locked(1) }, func() { b.unlock(receipt) }},
			{"a raw unlock", func() { b.at(time.Second).locked(1) }, b.rawUnlock},
			{"the old recipe's grant and unlock", func() {}, func() {
				b.at(5 * time.Second).Run(`UPDATE config_log_quartz
					SET lock_date = NOW(), expire_date = NOW() + INTERVAL 1 MINUTE, updated_by = 'sys', updated_date = NOW()`)
				b.rawUnlock()
			}},
			{"a grant", func() {}, func() { b.locked(1) }},
		} {
			c.before()
			a.Run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
			c.after()
			require.Equal(t, null, a.lock(1), c.name)
			a.Run("ROLLBACK")

			a.Run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
			require.Equal(t, "1", a.unlock(a.locked(1)), c.name)
			a.locked(1) // its own grant makes no snapshot old
			a.Run("ROLLBACK")
		}
	})
}

func TestSnapshotOlderThanAGuardedCommitIsRefused(t *testing.T) {
	_, a, b := pair(t)
	token := a.granted()
	a.at(time.Hour).Run("BEGIN")
	a.Run("CALL proc_dm_guard('t', 'x', ?)", token)
	b.at(time.Hour).Run("BEGIN")
	answer := b.Queue(queuedLock)
	a.Run("COMMIT")
	require.False(t, b.wasGranted(answer))
}

func TestUnlockSeesPastAnOldSnapshot(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, db *testdb.Database, a, b caller) {
		strictSnapshots(db, a)
		a.Run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
		require.Equal(t, "1", a.unlock(b.locked(1)))
		a.Run("COMMIT")

		receipt := b.locked(1)
		a.Run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
		b.unlock(receipt)
		require.Equal(t, "0", a.unlock(receipt))
	})
}

func TestClassicRefusalTakesNoRowLock(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, _ *testdb.Database, a, b caller) {
		a.Run("SET innodb_lock_wait_timeout = 1")
		receipt := a.locked(1)
		b.Run("BEGIN")
		require.Equal(t, null, b.lock(1))
		require.Equal(t, "1", a.unlock(receipt))
	})
}

// A deadlock rolls back the caller's whole transaction, which it must learn of.
func TestDeadlockOfAFirstUseReachesTheCaller(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, db *testdb.Database, a, b caller) {
		a.Run("BEGIN")
		a.locked(1)
		answers := []func() ([]testdb.Row, error){b.Queue(queuedLock), connect(t, db).Queue(queuedLock)}
		a.Run("ROLLBACK")
		var numbers []int
		for _, answer := range answers {
			_, err := answer()
			numbers = append(numbers, testdb.Number(err))
		}
		require.ElementsMatch(t, []int{0, 1213}, numbers)
	})
}

package procedures_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestOverrunningJobCannotUnlockItsSuccessor(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, _ *testdb.Database, a, b caller) {
		stale := a.locked(1)
		require.Equal(t, "0", a.at(time.Minute).unlock(stale), "it has run out")
		current := b.at(time.Minute).locked(1)
		require.Equal(t, "0", a.unlock(stale))
		require.Equal(t, "0", a.unlock(nil))
		require.Equal(t, null, a.lock(1))
		require.Equal(t, "1", b.unlock(current))
		require.Equal(t, "0", b.unlock(current))
	})
}

func TestRepeatedUnlockCannotFreeTheNextHolder(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, _ *testdb.Database, a, b caller) {
		a.Run("SET time_zone = '+00:00'")
		for _, zone := range []string{"+00:00", "+09:00"} {
			b.Run("SET time_zone = ?", zone)
			for range 5 {
				first := a.locked(5)
				require.GreaterOrEqual(t, first, "2027-06-01 12:04:59", "the seconds that are taken off do not add up")
				require.Equal(t, "1", a.unlock(first))
				next := b.locked(5)
				require.Equal(t, "0", a.unlock(first), zone)
				require.Equal(t, "1", b.unlock(next))
			}
		}
	})
}

func TestHolderFromBeforeAnUpgradeUnlocksOnlyItsOwnGrant(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, db *testdb.Database, a, b caller) {
		for _, grant := range []func(){
			func() { a.Run(oldGrant) },
			func() { a.locked(5); db.Run("UPDATE config_log_quartz SET request_id = NULL") }, // as schema version 4 left it
		} {
			db.Run("DELETE FROM config_log_quartz")
			grant()
			receipt := a.Value("SELECT expire_date FROM config_log_quartz")
			require.Equal(t, "1", a.unlock(receipt))
			b.locked(5)
			require.Equal(t, "0", a.unlock(receipt))
		}
	})
}

func TestForcedHolderCannotUnlockItsSuccessor(t *testing.T) {
	db, a, b := pair(t)
	for _, receipt := range []string{"request_id", "NULL"} { // schema version 4 kept no receipt
		db.Run("DELETE FROM config_log_quartz")
		forced := a.at(0).locked(5)
		db.Run("UPDATE config_log_quartz SET request_id = " + receipt)
		b.at(2 * time.Minute).force()
		next := b.locked(3)
		require.Equal(t, "0", a.at(2*time.Minute).unlock(forced), receipt)
		require.Equal(t, "1", b.unlock(next))
	}
}

func TestReceiptOfTheRepeatedHourFreesNoLaterHolder(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, db *testdb.Database, a, b caller) {
		db.LoadNewYork()
		a.Run("SET time_zone = ?", testdb.NewYork)
		for _, zone := range []string{testdb.NewYork, "+00:00"} {
			b.Run("SET time_zone = ?", zone)
			for _, start := range []string{"2027-11-07T05:00:00Z", "2027-11-07T05:00:01Z", "2027-11-07T04:30:00Z", "2027-11-07T05:29:59Z"} {
				db.Run("DELETE FROM config_log_quartz")
				now := instant(t, start)
				overrun := a.on(now).locked(30)
				b.on(now.Add(40 * time.Minute)).locked(1) // so that the last receipt is another

				for _, later := range []time.Duration{time.Hour - time.Second, time.Hour, time.Hour + time.Second} {
					next := b.on(now.Add(later)).locked(30)
					require.Equal(t, "0", a.on(now.Add(later)).unlock(overrun), "%s, %s, %v", zone, start, later)
					require.Equal(t, "1", b.unlock(next))
				}
			}
		}
	})
}

func TestReceiptIsNoRequestID(t *testing.T) {
	_, a, b := pair(t)
	receipt := a.locked(5)
	require.Equal(t, "held", b.acquire(receipt)["status"])
	require.Equal(t, "held", b.Row("CALL proc_dm_begin_run('t', 'x', NULL, 1000, NULL, ?, NULL)", receipt)["status"])
	require.Equal(t, "none", b.Value("CALL proc_dm_hand_back('t', 'x', ?)", receipt))
	require.Equal(t, "1", a.unlock(receipt))
}

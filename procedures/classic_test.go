package procedures_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// onBothInstalls runs a test of the classic pair on the full install and on sql/lock, each with two callers.
func onBothInstalls(t *testing.T, test func(t *testing.T, db *testdb.Database, a, b caller)) {
	t.Parallel()
	for name, install := range map[string]func(testing.TB) *testdb.Database{"full": testdb.Migrated, "lock only": testdb.LockOnly} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := install(t)
			test(t, db, connect(t, db), connect(t, db))
		})
	}
}

// locked takes a classic lock that must be granted, and returns its receipt.
func (c caller) locked(minutes int) string {
	c.t.Helper()
	receipt := c.lock(minutes)
	require.NotEqual(c.t, null, receipt)
	return receipt
}

func instant(t *testing.T, text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	require.NoError(t, err)
	return at
}

// strictSnapshots turns on what is the default from MariaDB 11.6.
func strictSnapshots(db *testdb.Database, c caller) {
	if db.MariaDB() {
		c.Run("SET innodb_snapshot_isolation = ON")
	}
}

func TestClassicLockKeepsTheRecipesSignature(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, _ *testdb.Database, a, _ caller) {
		require.Equal(t, "IN p_target_type,IN p_target_id,IN p_lock_mins,OUT p_expire_date",
			a.Value(`SELECT GROUP_CONCAT(parameter_mode, ' ', parameter_name ORDER BY ordinal_position)
				FROM information_schema.parameters WHERE specific_schema = DATABASE() AND specific_name = 'proc_dm_lock'`))
	})
}

func TestClassicLockLastsWholeSecondsAndDefaultsToHalfAnHour(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, _ *testdb.Database, a, _ caller) {
		a.Run("SET time_zone = '+00:00'")
		for second, c := range []struct {
			minutes any
			want    string
		}{
			{5, "2027-06-01 12:05:00"}, {nil, "2027-06-01 12:30:01"}, {0, "2027-06-01 12:30:02"}, {-3, "2027-06-01 12:30:03"},
			{525600, "2028-05-31 12:00:04"},
		} {
			require.Equal(t, c.want, a.at(time.Duration(second)*time.Second+900*time.Millisecond).lock(c.minutes))
			require.Equal(t, "1", a.unlock(c.want))
		}
	})
}

func TestClassicLockIsRefusedUntilItExpires(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, _ *testdb.Database, a, b caller) {
		a.locked(1)
		require.Equal(t, null, a.lock(1), "locks are not re-entrant")
		require.Equal(t, null, b.at(time.Minute-time.Millisecond).lock(1))
		b.at(time.Minute).locked(1)
	})
}

func TestRelockRightAfterEitherUnlockSucceeds(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, _ *testdb.Database, a, _ caller) {
		a.Run("SET sql_mode = ''") // the raw unlock needs it at second :00, where it stores a zero date
		for _, second := range []time.Duration{0, 1, 30, 59} {
			a.at(second * time.Second)
			require.Equal(t, "1", a.unlock(a.locked(5)))
			a.locked(5)
			a.rawUnlock()
			require.Equal(t, "1", a.unlock(a.locked(5)))
		}
	})
}

func TestRawUnlockFreesAClassicLockForALease(t *testing.T) {
	_, a, _ := pair(t)
	a.Run("SET sql_mode = ''")
	for _, second := range []time.Duration{0, 1, 30, 59} {
		a.at(second * time.Second).locked(5)
		a.rawUnlock()
		require.Equal(t, "free", a.status()["state"])
		require.Equal(t, "released", a.release(a.granted(), nil))
	}
}

// oldGrant is the row that the old procedure leaves for a lock of five minutes.
const oldGrant = `INSERT INTO config_log_quartz (id_key, target_type, target_id, lock_date, expire_date, updated_by, updated_date)
	VALUES ('old', 't', 'x', NOW(), NOW() + INTERVAL 5 MINUTE, 'sys', NOW())`

func TestGrantOfTheOldProcedureIsHonoured(t *testing.T) {
	_, a, b := pair(t)
	a.Run(oldGrant)
	a.Run("CALL proc_dm_pause('t', 'x', NULL)")
	a.Run("CALL proc_dm_resume('t', 'x')")

	require.Equal(t, null, b.lock(1))
	require.Subset(t, b.acquire(nil), testdb.Row{"status": "held", "owner": "sys", "expires_ms": ms(5 * time.Minute)})
	require.Equal(t, "held", b.begin(0, 1)["status"])
	require.Subset(t, b.status(), testdb.Row{"state": "held", "kind": "classic", "since_ms": ms(0)})
	require.Equal(t, "0", b.Value("CALL proc_dm_prune(0)"))
	require.Equal(t, "expired", b.at(5 * time.Minute).status()["state"])
	require.Equal(t, "1", a.unlock(a.Value("SELECT expire_date FROM config_log_quartz")))
}

func TestClassicLockIsRightAcrossClockChanges(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, db *testdb.Database, a, b caller) {
		db.LoadNewYork()
		a.Run("SET time_zone = ?", testdb.NewYork)
		b.Run("SET time_zone = '+09:00'")
		for _, c := range []struct {
			now, want string
			lasts     time.Duration
		}{
			{"2027-03-14T06:58:00Z", "2027-03-14 03:03:00", 300 * time.Second}, // into the gap
			{"2027-11-07T05:30:00Z", "2027-11-07 01:35:00", 300 * time.Second}, // the first 01:30
			{"2027-11-07T05:55:00Z", "2027-11-07 01:59:58", 298 * time.Second}, // up to the change
			{"2027-11-07T06:00:01Z", "2027-11-07 01:05:01", 300 * time.Second}, // just after it
			{"2027-11-07T06:30:00Z", "2027-11-07 01:34:59", 299 * time.Second}, // the second 01:30
			{"2027-11-07T06:55:00Z", "2027-11-07 02:00:00", 300 * time.Second}, // out of the repeated hour
		} {
			now := instant(t, c.now)
			end := now.Add(c.lasts)
			require.Equal(t, c.want, a.on(now).lock(5))
			require.Equal(t, null, b.on(end.Add(-time.Millisecond)).lock(5), c.now)
			b.on(end).Run("BEGIN")
			b.locked(5)
			b.Run("ROLLBACK")
			require.Equal(t, "1", a.on(end.Add(-time.Millisecond)).unlock(c.want), c.now)
		}
		require.Equal(t, "2028-11-05 01:02:59", a.on(instant(t, "2028-11-05T05:58:00Z")).lock(5), "across the change")
	})
}

func TestClassicLocksLastPast2038(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, _ *testdb.Database, a, _ caller) {
		a.Run("SET time_zone = '+00:00'")
		a.on(instant(t, "2038-01-19T03:00:00Z"))
		for _, c := range []struct {
			minutes int
			want    string
		}{{1, "2038-01-19 03:01:00"}, {15, "2038-01-19 03:15:00"}, {525600, "2039-01-19 03:00:00"}, {525600, "2039-01-19 02:59:59"}} {
			require.Equal(t, c.want, a.lock(c.minutes))
			require.Equal(t, "1", a.unlock(c.want))
		}
	})
}

func TestLocksLastPast2038(t *testing.T) {
	_, a, b := pair(t)
	now := time.Date(2037, time.December, 1, 0, 0, 0, 0, time.UTC)
	receipt := a.on(now).lock(525600)
	require.True(t, strings.HasPrefix(receipt, "2038-1"), receipt)
	require.Equal(t, now.AddDate(1, 0, 0).UnixMilli(), b.on(now).acquire(nil).Int("expires_ms"))
	require.Equal(t, "1", a.unlock(receipt))
	token := b.Row("CALL proc_dm_acquire('t', 'x', 31536000000, NULL, NULL)")["token"]
	require.Equal(t, "released", b.release(token, 31536000000))
}

// Every fourth round is inside a transaction, where a first-use race is prone to deadlock.
func TestClassicRacesHaveExactlyOneWinner(t *testing.T) {
	for isolation, params := range map[string]string{"REPEATABLE READ": "clientFoundRows=true", "READ COMMITTED": "clientFoundRows=false"} {
		t.Run(isolation, func(t *testing.T) {
			onBothInstalls(t, func(t *testing.T, db *testdb.Database, _, _ caller) {
				db = db.With("multiStatements=true&" + params)
				callers := make([]caller, 16)
				for i := range callers {
					callers[i] = connect(t, db, "SET SESSION TRANSACTION ISOLATION LEVEL "+isolation)
				}
				for _, phase := range []string{"first use", "expiry"} {
					for round := range 500 {
						call := fmt.Sprintf("CALL proc_dm_lock('t', '%d', 1, @until)", round)
						if round%4 == 0 {
							call = "BEGIN; " + call + "; COMMIT"
						}
						require.Equal(t, 1, race(t, callers, func(c caller) (bool, error) {
							rows, err := c.Try(call + "; SELECT @until IS NOT NULL AS won")
							return err == nil && rows[0]["won"] == "1", err
						}), "%s, round %d", phase, round)
					}
					for _, c := range callers {
						c.at(time.Minute)
					}
				}
			})
		})
	}
}

// The trigger does what KILL QUERY can do on MariaDB 11.8: an UPDATE changes nothing, and reports no error.
func TestSkippedUpdateIsNeverTakenForAnAnswer(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, db *testdb.Database, a, _ caller) {
		var undo []string
		for _, row := range db.Rows("SHOW COLUMNS FROM config_log_quartz") {
			undo = append(undo, fmt.Sprintf("NEW.%s = OLD.%[1]s", row["Field"]))
		}
		db.Run(`CREATE TRIGGER skip BEFORE UPDATE ON config_log_quartz FOR EACH ROW
			IF @skip THEN SET @skip = FALSE, ` + strings.Join(undo, ", ") + "; END IF")

		a.Run("SET @skip = TRUE")
		receipt := a.locked(1)
		a.Run("SET @skip = TRUE")
		a.Fails(1317, "CALL proc_dm_unlock('t', 'x', ?, @released)", receipt)
		require.Equal(t, "1", a.unlock(receipt))
	})
}

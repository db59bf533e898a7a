package procedures_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestClassicLockKeepsTheRecipesSignature(t *testing.T) {
	_, a, _ := pair(t)
	require.Equal(t, "IN p_target_type,IN p_target_id,IN p_lock_mins,OUT p_expire_date",
		a.Value(`SELECT GROUP_CONCAT(parameter_mode, ' ', parameter_name ORDER BY ordinal_position) FROM information_schema.parameters
			WHERE specific_schema = DATABASE() AND specific_name = 'proc_dm_lock'`))
}

func TestClassicLockLastsWholeSecondsAndDefaultsToHalfAnHour(t *testing.T) {
	_, a, _ := pair(t)
	a.Run("SET time_zone = '+00:00'")
	for minutes, want := range map[any]string{
		5: "2027-06-01 12:05:00", nil: "2027-06-01 12:30:00", 0: "2027-06-01 12:30:00", -3: "2027-06-01 12:30:00",
		525600: "2028-05-31 12:00:00",
	} {
		require.Equal(t, want, a.at(900*time.Millisecond).lock(minutes))
		require.Equal(t, "1", a.unlock(want))
	}
}

func TestClassicLockIsRefusedUntilItExpires(t *testing.T) {
	_, a, b := pair(t)
	require.NotEqual(t, null, a.lock(1))
	require.Equal(t, null, a.lock(1), "locks are not re-entrant")
	require.Equal(t, null, b.at(time.Minute-time.Millisecond).lock(1))
	require.NotEqual(t, null, b.at(time.Minute).lock(1))
}

func TestOverrunningJobCannotUnlockItsSuccessor(t *testing.T) {
	_, a, b := pair(t)
	stale := a.lock(1)
	require.Equal(t, "0", a.at(time.Minute).unlock(stale), "it has run out")
	current := b.at(time.Minute).lock(1)
	require.Equal(t, "0", a.unlock(stale))
	require.Equal(t, "0", a.unlock(nil))
	require.Equal(t, null, a.lock(1))
	require.Equal(t, "1", b.unlock(current))
	require.Equal(t, "0", b.unlock(current))
}

func TestRelockRightAfterEitherUnlockSucceeds(t *testing.T) {
	_, a, _ := pair(t)
	a.Run("SET sql_mode = ''") // the raw unlock needs it at second :00, where it stores a zero date
	for _, second := range []time.Duration{0, 1, 30, 59} {
		a.at(second * time.Second)
		require.Equal(t, "1", a.unlock(a.lock(5)))
		require.NotEqual(t, null, a.lock(5))
		a.rawUnlock()
		require.Equal(t, "free", a.status()["state"])
		require.Equal(t, "released", a.release(a.granted(), nil))
	}
}

func TestGrantOfTheOldProcedureIsHonoured(t *testing.T) {
	_, a, b := pair(t)
	a.Run(`INSERT INTO config_log_quartz (id_key, target_type, target_id, lock_date, expire_date, updated_by, updated_date)
		VALUES ('old', 't', 'x', NOW(), NOW() + INTERVAL 5 MINUTE, 'sys', NOW())`)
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

func TestClassicLockJoinsTheCallersTransaction(t *testing.T) {
	_, a, b := pair(t)
	require.Equal(t, "1", a.unlock(a.lock(1)))
	for ending, rivalWins := range map[string]bool{"ROLLBACK": true, "COMMIT": false} {
		a.force()
		a.Run("BEGIN")
		require.NotEqual(t, null, a.lock(1))
		require.True(t, a.InTransaction())
		answer := b.Queue("CALL proc_dm_lock('t', 'x', 1, @until)")
		a.Run(ending)
		_, err := answer()
		require.NoError(t, err)
		require.Equal(t, rivalWins, b.Value("SELECT @until") != null, ending)
	}
}

func TestClassicLockSeesPastAnOldSnapshot(t *testing.T) {
	db, a, b := pair(t)
	strictSnapshots(db, a)
	b.unlock(b.lock(1))
	for _, stillHeld := range []bool{false, true} {
		a.Run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
		if receipt := b.lock(1); !stillHeld {
			b.unlock(receipt)
		}
		require.Equal(t, stillHeld, a.lock(1) == null)
		a.Run("ROLLBACK")
	}
}

func TestClassicRefusalTakesNoRowLock(t *testing.T) {
	_, a, b := pair(t)
	a.Run("SET innodb_lock_wait_timeout = 1")
	receipt := a.lock(1)
	b.Run("BEGIN")
	require.Equal(t, null, b.lock(1))
	require.Equal(t, "1", a.unlock(receipt))
}

func TestClassicLockIsRightAcrossClockChanges(t *testing.T) {
	db, a, b := pair(t)
	db.LoadNewYork()
	a.Run("SET time_zone = ?", testdb.NewYork)
	b.Run("SET time_zone = '+09:00'")
	for _, c := range []struct{ now, want string }{
		{"2027-03-14T06:58:00Z", "2027-03-14 03:03:00"}, // into the gap
		{"2027-11-07T05:30:00Z", "2027-11-07 01:35:00"}, // the first 01:30
		{"2027-11-07T05:58:00Z", "2027-11-07 01:03:00"}, // across the change
		{"2027-11-07T06:30:00Z", "2027-11-07 01:35:00"}, // the second 01:30
	} {
		now, err := time.Parse(time.RFC3339, c.now)
		require.NoError(t, err)
		require.Equal(t, c.want, a.on(now).lock(5))
		require.Equal(t, null, b.on(now.Add(299*time.Second)).lock(5), c.now)
		require.Equal(t, "expired", b.on(now.Add(300 * time.Second)).status()["state"], c.now)
		require.Equal(t, "1", a.on(now.Add(299*time.Second)).unlock(c.want), c.now)
	}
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
	t.Parallel()
	for isolation, params := range map[string]string{"REPEATABLE READ": "clientFoundRows=true", "READ COMMITTED": "clientFoundRows=false"} {
		t.Run(isolation, func(t *testing.T) {
			t.Parallel()
			db := testdb.Migrated(t).With("multiStatements=true&" + params)
			callers := make([]caller, 16)
			for i := range callers {
				callers[i] = connect(t, db, "SET SESSION TRANSACTION ISOLATION LEVEL "+isolation)
			}
			for _, phase := range []string{"first use", "expiry"} {
				for round := range 1000 {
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
	}
}

// strictSnapshots turns on what is the default from MariaDB 11.6.
func strictSnapshots(db *testdb.Database, c caller) {
	if db.MariaDB() {
		c.Run("SET innodb_snapshot_isolation = ON")
	}
}

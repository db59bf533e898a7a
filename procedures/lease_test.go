package procedures_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestLeaseIsGrantedOnceAndNamesItsHolder(t *testing.T) {
	_, a, b := pair(t)
	require.Equal(t, testdb.Row{
		"status": "acquired", "token": strconv.FormatInt(noon.UnixMicro(), 10),
		"expires_ms": ms(time.Minute), "owner": "caller " + a.ID, "now_ms": ms(0),
	}, a.acquire(nil))
	require.Equal(t, testdb.Row{
		"status": "held", "token": null, "expires_ms": ms(time.Minute), "owner": "caller " + a.ID, "now_ms": ms(time.Second),
	}, b.at(time.Second).acquire(nil))
	require.Equal(t, "held", a.acquire(nil)["status"], "the same owner gets nothing")
	require.Subset(t, a.Row("CALL proc_dm_acquire('t', 'other', 1000, NULL, NULL)"),
		testdb.Row{"status": "acquired", "owner": a.Value("SELECT USER()")})
}

func TestExpiryOnlyLetsOthersTakeTheLease(t *testing.T) {
	_, a, b := pair(t)
	token := a.granted()
	require.Equal(t, "held", b.at(time.Minute - time.Millisecond).acquire(nil)["status"])
	require.Equal(t, "expired", b.at(time.Hour).status()["state"])
	require.Equal(t, testdb.Row{"status": "renewed", "cancelled_by": null, "expires_ms": ms(61 * time.Minute), "now_ms": ms(time.Hour)},
		a.at(time.Hour).renew(token))
	require.Equal(t, "renewed", a.renew(token)["status"], "even with nothing to change")
	require.Equal(t, "held", b.acquire(nil)["status"])
	require.Equal(t, "acquired", b.at(61 * time.Minute).acquire(nil)["status"])
}

func TestStaleHolderCannotRenewOrReleaseItsSuccessor(t *testing.T) {
	db, a, b := pair(t)
	stale := a.granted()
	b.at(time.Minute).granted()
	before := dump(db)
	require.Subset(t, a.renew(stale), testdb.Row{"status": "lost", "expires_ms": null})
	require.Equal(t, "lost", a.release(stale, nil))
	require.Equal(t, "lost", a.end(stale, "succeeded"))
	require.Equal(t, before, dump(db))
}

func TestReleaseCanBeRepeatedUntilTheNextGrant(t *testing.T) {
	db, a, b := pair(t)
	token := a.granted()
	require.Equal(t, "released", a.release(token, nil))
	before := dump(db)
	require.Equal(t, "released", a.at(time.Second).release(token, 50000))
	require.Equal(t, "lost", a.renew(token)["status"])
	require.Equal(t, before, dump(db))
	b.granted()
	require.Equal(t, "lost", a.release(token, nil))
}

func TestLostReleaseSaysWhetherTheLockWasForced(t *testing.T) {
	_, a, b := pair(t)
	answers := func(id, token, status, forced string) {
		t.Helper()
		want := testdb.Row{"status": status, "forced": forced}
		require.Equal(t, want, a.Row("CALL proc_dm_release('t', ?, ?, NULL)", id, token))
		require.Equal(t, want, a.Row("CALL proc_dm_end_run('t', ?, ?, 'failed', NULL, NULL)", id, token))
	}
	first := a.granted()
	a.release(first, 1000)
	b.force() // ends the minimum hold, and no grant
	answers("x", first, "released", "0")
	second := a.granted()
	answers("x", first, "lost", "0")
	b.force()
	third := a.granted()
	answers("x", second, "lost", "1")
	answers("x", third, "released", "0")
	a.granted()
	answers("x", third, "lost", "0")
	answers("pruned", third, "lost", "1")
}

func TestRequestIDFindsItsOwnGrantAgain(t *testing.T) {
	_, a, b := pair(t)
	first := a.acquire("Try-1")
	b.Run("CALL proc_dm_pause('t', 'x', NULL)")
	first["now_ms"] = ms(time.Hour)
	require.Equal(t, first, b.at(time.Hour).acquire("Try-1"), "unextended, though expired and paused")
	b.Run("CALL proc_dm_resume('t', 'x')")

	for _, other := range []any{"try-1", "Try-1 ", "Try-1\x00", "", nil} {
		require.Equal(t, "held", a.acquire(other)["status"], "%q", other)
	}
	a.release(first["token"], nil)
	require.Greater(t, a.acquire("Try-1").Int("token"), first.Int("token"))
}

func TestEmptyRequestIDIsNoRequestID(t *testing.T) {
	_, a, b := pair(t)
	require.Equal(t, "acquired", a.acquire("")["status"])
	require.Equal(t, "held", b.acquire("")["status"])
}

func TestTokensRiseThoughTheClockGoesBackOrTheRowIsDeleted(t *testing.T) {
	_, a, _ := pair(t)
	var last int64
	for _, now := range []time.Duration{0, 0, -time.Hour, time.Second, 2 * time.Second} {
		row := a.at(now).acquire(nil)
		require.Greater(t, row.Int("token"), last)
		last = row.Int("token")
		a.release(row["token"], nil)
		if now == time.Second {
			require.Equal(t, "1", a.Value("CALL proc_dm_prune(0)"))
		}
	}
}

func TestMinimumHoldCountsFromTheGrant(t *testing.T) {
	_, a, b := pair(t)
	token := a.granted()
	a.at(10 * time.Second).renew(token)
	require.Equal(t, "released", a.release(token, 120000))
	require.Equal(t, "lost", a.renew(token)["status"])
	require.Subset(t, b.at(119*time.Second).acquire(nil), testdb.Row{"status": "held", "expires_ms": ms(2 * time.Minute)})
	require.Equal(t, null, b.lock(1))
	require.Equal(t, "free", b.at(2 * time.Minute).status()["state"])
	b.granted()
}

func TestLeasesAndClassicLocksExcludeEachOther(t *testing.T) {
	_, a, b := pair(t)
	a.at(time.Second)
	b.at(time.Second)
	token := a.granted()
	require.Equal(t, null, b.lock(1))
	require.Equal(t, "0", b.unlock(b.Value("SELECT expire_date FROM config_log_quartz")))
	require.Equal(t, "0", b.unlock(b.Value("SELECT NOW() + INTERVAL 1 MINUTE")))
	b.rawUnlock()
	require.Equal(t, null, b.lock(1), "the raw unlock cannot free a lease")
	require.Equal(t, "held", b.acquire(nil)["status"])

	require.NotEqual(t, null, b.at(2*time.Minute).lock(1))
	require.Equal(t, "lost", a.at(2 * time.Minute).renew(token)["status"])
	require.Equal(t, "held", a.acquire(nil)["status"])
	require.Equal(t, "lost", a.release(a.Value("SELECT token FROM config_log_quartz"), nil), "a classic lock has no token")
}

func TestRenewalQueuedBehindAReleaseDoesNotReviveTheLease(t *testing.T) {
	_, a, b := pair(t)
	token := a.granted()
	a.Run("BEGIN")
	require.Equal(t, "pending", a.release(token, nil))
	answer := b.Queue("CALL proc_dm_renew('t', 'x', ?, 60000)", token)
	a.Run("COMMIT")
	rows, err := answer()
	require.NoError(t, err)
	require.Equal(t, "lost", rows[0]["status"])
}

func TestOvertakenRenewalDoesNotShortenTheLease(t *testing.T) {
	_, a, b := pair(t)
	token := a.granted()
	a.at(20 * time.Second).renew(token)
	b.at(10 * time.Second).renew(token)
	require.Equal(t, ms(80*time.Second), a.status()["expires_ms"])
}

func TestQueuedRivalLosesToALateRenewal(t *testing.T) {
	_, a, b := pair(t)
	a.granted()
	for _, rival := range []string{
		"CALL proc_dm_acquire('t', 'x', 1000, NULL, NULL)", "CALL proc_dm_begin_run('t', 'x', NULL, 1000, NULL, NULL, NULL)",
	} {
		a.Run("UPDATE config_log_quartz SET expires_at = '2027-06-01 12:01:00'")
		a.Run("BEGIN") // a renewal cannot be held open, so this stands for one that is committing
		a.Run("UPDATE config_log_quartz SET expires_at = '2027-06-01 14:00:00'")
		answer := b.at(time.Hour).Queue(rival)
		a.Run("COMMIT")
		rows, err := answer()
		require.NoError(t, err)
		require.Equal(t, "held", rows[0]["status"], rival)
	}
}

func TestGrantThatWaitedReportsTheTimeThatItHasLeft(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	a, b := db.Session(), db.Session()
	token := a.Row("CALL proc_dm_acquire('t', 'x', 1, NULL, NULL)")["token"]
	a.Run("BEGIN")
	a.Run("CALL proc_dm_guard('t', 'x', ?)", token)
	a.Run("DO SLEEP(0.002)")
	answer := b.Queue("CALL proc_dm_acquire('t', 'x', 1000, NULL, NULL)")
	a.Run("DO SLEEP(0.1)")
	a.Run("COMMIT")
	rows, err := answer()
	require.NoError(t, err)
	require.Equal(t, "acquired", rows[0]["status"])
	require.LessOrEqual(t, rows[0].Int("expires_ms")-rows[0].Int("now_ms"), int64(901))
}

func TestRefusalWaitsForNoRowLockAndWritesNothing(t *testing.T) {
	db, a, _ := pair(t)
	token := a.granted()
	a.Run("BEGIN")
	a.Run("CALL proc_dm_guard('t', 'x', ?)", token)
	before := dump(db)
	b := connect(t, db, "SET innodb_lock_wait_timeout = 1", "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SET autocommit = 0")
	require.Equal(t, "held", b.acquire(nil)["status"])
	require.Equal(t, "held", b.begin(0, 1)["status"])
	require.Equal(t, "held", b.status()["state"])
	require.Equal(t, before, dump(db))
}

func TestLeaseRacesHaveExactlyOneWinner(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t).With("clientFoundRows=true")
	callers := make([]caller, 16)
	for i := range callers {
		callers[i] = connect(t, db, fmt.Sprintf("SET autocommit = %d", i%2),
			"SET SESSION TRANSACTION ISOLATION LEVEL "+[]string{"READ COMMITTED", "REPEATABLE READ"}[i/8])
	}
	for _, now := range []time.Duration{0, time.Minute} {
		for _, c := range callers {
			c.at(now)
		}
		for round := range 100 {
			call := fmt.Sprintf("CALL proc_dm_acquire('t', '%d', 60000, NULL, NULL)", round)
			if round%2 == 0 {
				call = fmt.Sprintf("CALL proc_dm_begin_run('t', '%d', %s, 60000, NULL, NULL, 1)", round, ms(now))
			}
			require.Equal(t, 1, race(t, callers, func(c caller) (bool, error) {
				rows, err := c.Try(call)
				return err == nil && rows[0]["status"] == "acquired", err
			}), call)
		}
	}
}

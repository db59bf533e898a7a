package procedures_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func (c caller) cancel(who any) string {
	c.t.Helper()
	return c.Value("CALL proc_dm_cancel('t', 'x', ?)", who)
}

func TestCancelledRunKeepsItsLockAndLearnsWhoAtItsRenewal(t *testing.T) {
	_, a, b := pair(t)
	token := a.begin(0, 1)["token"]
	require.Equal(t, "cancelled", b.cancel("Zoë"))
	require.Equal(t, "cancelled", b.cancel("Zoë"))
	require.Subset(t, a.renew(token), testdb.Row{"status": "renewed", "cancelled_by": "Zoë"})
	require.Equal(t, "held", b.acquire(nil)["status"])
	a.release(token, nil)

	token = a.granted()
	require.Equal(t, null, a.renew(token)["cancelled_by"], "the next grant is not cancelled")
	require.Equal(t, "cancelled", b.cancel(nil))
	require.Equal(t, b.Value("SELECT USER()"), a.renew(token)["cancelled_by"])
	require.Equal(t, "cancelled by Zoë", a.history()[0]["detail"], "a plain lease is no run")
}

func TestCancelledTickIsExhaustedAndItsRunSaysWho(t *testing.T) {
	_, a, b := pair(t)
	for i, c := range []struct{ end, outcome, detail, then string }{
		{"proc_dm_end_run('t', 'x', ?, 'failed', 'signal 15', NULL)", "failed", "cancelled by ann: signal 15", "exhausted"},
		{"proc_dm_end_run('t', 'x', ?, 'failed', 'backup: cancelled by ann', NULL)", "failed", "backup: cancelled by ann", "exhausted"},
		{"proc_dm_end_run('t', 'x', ?, 'failed', NULL, NULL)", "failed", "cancelled by ann", "exhausted"},
		{"proc_dm_release('t', 'x', ?, NULL)", "failed", "cancelled by ann", "exhausted"},
		{"proc_dm_renew('t', 'x', ?, 1)", "abandoned", "cancelled by ann", "exhausted"},
		{"proc_dm_end_run('t', 'x', ?, 'succeeded', NULL, NULL)", "succeeded", null, "done"},
	} {
		tick := time.Duration(i) * time.Minute
		row := a.at(tick).begin(tick, 3)
		require.Equal(t, ms(tick), row["tick_ms"], "the cancelled tick does not go first")
		b.at(tick).cancel("ann")
		a.Run("CALL "+c.end, row["token"])
		require.Subset(t, b.at(tick + time.Second).history()[0], testdb.Row{"outcome": c.outcome, "detail": c.detail}, c.end)
		require.Equal(t, c.then, b.begin(tick, 2147483647)["status"], c.end)
	}
}

func TestCancelOfAnotherRunLeavesTheLastTickItsAttempts(t *testing.T) {
	_, a, b := pair(t)
	a.runs(a.begin(-time.Minute, 1), -time.Minute, "1", "failed")
	a.runs(a.begin(0, 2), 0, "1", "failed")
	for _, begin := range []func() testdb.Row{
		a.beginUnscheduled,
		func() testdb.Row { return a.rerun(-time.Minute) },
		func() testdb.Row { return a.acquire(nil) },
	} {
		token := begin()["token"]
		require.Equal(t, "cancelled", b.cancel(nil))
		a.release(token, nil)
	}
	a.runs(a.begin(0, 2), 0, "2", "succeeded")
}

func TestCancelRefusesAJobThatIsNotRunning(t *testing.T) {
	db, a, b := pair(t)
	idle := func(why string) {
		t.Helper()
		before := dump(db)
		require.Equal(t, "idle", b.cancel(nil), why)
		require.Equal(t, before, dump(db), why)
	}
	idle("never used")
	a.release(a.begin(0, 3)["token"], 60000)
	idle("a minimum hold")
	a.force()
	a.lock(1)
	idle("a classic lock, which nobody renews")
	a.force()
	a.begin(0, 3)
	b.at(time.Minute)
	idle("abandoned")
}

func TestRetryQueuedBehindACancelIsNotGranted(t *testing.T) {
	db, a, b := pair(t)
	a.begin(0, 3)
	a.Run("BEGIN") // stops the rival between its read and its UPDATE
	a.Run("SELECT * FROM dblock_runs FOR UPDATE")
	answer := b.at(time.Minute).Queue("CALL proc_dm_begin_run('t', 'x', ?, 60000, NULL, NULL, 3)", ms(0))
	require.Equal(t, "cancelled", connect(t, db).at(59*time.Second).cancel(nil))
	a.Run("COMMIT")
	require.Equal(t, "exhausted", answered(t, answer)["status"])
}

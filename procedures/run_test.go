package procedures_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func (c caller) begin(tick time.Duration, maxAttempts any) testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_begin_run('t', 'x', ?, 60000, ?, NULL, ?)", ms(tick), "caller "+c.ID, maxAttempts)
}

func (c caller) beginUnscheduled() testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_begin_run('t', 'x', NULL, 60000, NULL, NULL, 9)")
}

func (c caller) end(token, outcome string) string {
	c.t.Helper()
	return c.Row("CALL proc_dm_end_run('t', 'x', ?, ?, NULL, NULL)", token, outcome)["status"]
}

// runs checks that row grants this attempt at this tick, and ends the run.
func (c caller) runs(row testdb.Row, tick time.Duration, attempt, outcome string) {
	c.t.Helper()
	require.Subset(c.t, row, testdb.Row{"status": "acquired", "tick_ms": ms(tick), "attempt": attempt})
	require.Equal(c.t, "released", c.end(row["token"], outcome))
}

func (c caller) outcomes() string {
	c.t.Helper()
	return c.column("outcome", "CALL proc_dm_history('t', 'x', NULL)")
}

func TestRepeatedBeginRunIsTheSameRun(t *testing.T) {
	_, a, b := pair(t)
	const call = "CALL proc_dm_begin_run('t', 'x', ?, 60000, 'me', 'request', 3)"
	first := a.Row(call, ms(0))
	require.Subset(t, first, testdb.Row{"status": "acquired", "attempt": "1", "tick_ms": ms(0), "expires_ms": ms(time.Minute)})
	b.Run("CALL proc_dm_pause('t', 'x', NULL)")
	require.Equal(t, first, b.Row(call, ms(0)))
	require.Equal(t, "running", a.outcomes())
}

func TestTickThatSucceededOrWasPassedIsDone(t *testing.T) {
	_, a, b := pair(t)
	a.runs(a.begin(0, 3), 0, "1", "succeeded")
	require.Subset(t, b.begin(0, 3), testdb.Row{"status": "done", "token": null, "attempt": null, "tick_ms": null})
	a.begin(time.Second, 1)
	a.Run("CALL proc_dm_pause('t', 'x', NULL)")
	require.Equal(t, "done", b.begin(0, 3)["status"], "before paused and held")
	require.Equal(t, "done", b.begin(-time.Hour, 3)["status"])
}

func TestRunsNeverOverlap(t *testing.T) {
	_, a, b := pair(t)
	a.begin(0, 3)
	for _, row := range []testdb.Row{b.begin(0, 3), b.begin(time.Second, 3), b.beginUnscheduled(), b.acquire(nil)} {
		require.Subset(t, row, testdb.Row{"status": "held", "owner": "caller " + a.ID})
	}
	a.Run("CALL proc_dm_pause('t', 'x', NULL)")
	require.Equal(t, "paused", b.begin(0, 3)["status"], "before held")
}

func TestFailedTickIsRetriedUntilExhaustedAndCanBeRerun(t *testing.T) {
	_, a, b := pair(t)
	a.runs(a.begin(0, 2), 0, "1", "failed")
	require.Equal(t, "exhausted", b.begin(0, nil)["status"], "the call's own limit counts")
	b.runs(b.begin(0, 2), 0, "2", "failed")
	require.Equal(t, "exhausted", a.begin(0, 2)["status"])
	a.runs(a.begin(0, 3), 0, "3", "succeeded")
	require.Equal(t, "done", b.begin(0, 9)["status"])
}

func TestUnfinishedTickGoesBeforeALaterOne(t *testing.T) {
	_, a, b := pair(t)
	a.begin(0, 3)
	b.at(time.Minute)
	b.runs(b.begin(time.Minute, 1), 0, "2", "failed")
	b.runs(b.begin(time.Minute, 1), 0, "3", "failed")
	b.runs(b.begin(time.Minute, 1), time.Minute, "1", "failed")
	b.runs(b.begin(2*time.Minute, 5), 2*time.Minute, "1", "succeeded")
	require.Equal(t, "succeeded failed failed failed abandoned", b.outcomes())
}

func TestUnscheduledRunLeavesTheLastTickAlone(t *testing.T) {
	_, a, b := pair(t)
	unscheduled := func(outcome string) {
		row := b.beginUnscheduled()
		require.Subset(t, row, testdb.Row{"status": "acquired", "attempt": "1", "tick_ms": null})
		b.end(row["token"], outcome)
		require.Subset(t, b.status(), testdb.Row{"last_tick_ms": ms(0), "last_outcome": outcome})
	}
	a.runs(a.begin(0, 2), 0, "1", "failed")
	unscheduled("succeeded")
	a.runs(a.begin(time.Second, 1), 0, "2", "succeeded")
	unscheduled("failed")
	require.Equal(t, "done", a.begin(0, 9)["status"])
}

func TestQueuedRivalDoesNotRerunATickThatSucceeds(t *testing.T) {
	for _, c := range []struct {
		outcome string
		asks    time.Duration
		want    testdb.Row
	}{
		{"succeeded", 0, testdb.Row{"status": "done"}},
		{"succeeded", time.Minute, testdb.Row{"status": "acquired", "tick_ms": ms(time.Minute), "attempt": "1"}},
		{"failed", 0, testdb.Row{"status": "acquired", "tick_ms": ms(0), "attempt": "2"}},
	} {
		t.Run(c.outcome+" "+c.asks.String(), func(t *testing.T) {
			_, a, b := pair(t)
			token := a.begin(0, 3)["token"]
			a.at(time.Minute).Run("BEGIN")
			require.Equal(t, "pending", a.end(token, c.outcome))
			answer := b.at(time.Minute).Queue("CALL proc_dm_begin_run('t', 'x', ?, 60000, NULL, NULL, 3)", ms(c.asks))
			a.Run("COMMIT")
			rows, err := answer()
			require.NoError(t, err)
			require.Subset(t, rows[0], c.want)
			require.Equal(t, c.outcome, strings.TrimPrefix(a.outcomes(), "running "))
		})
	}
}

func TestTickFromTheFutureIsRefusedAndForceMendsOne(t *testing.T) {
	_, a, b := pair(t)
	const call = "CALL proc_dm_begin_run('t', 'x', ?, 60000, NULL, NULL, 3)"
	a.Fails(31005, call, ms(5*time.Minute+time.Millisecond))
	a.runs(a.begin(5*time.Minute, 1), 5*time.Minute, "1", "succeeded")
	a.at(time.Hour).runs(a.begin(time.Hour, 3), time.Hour, "1", "failed")

	b.Run("SET autocommit = 0")
	b.Fails(31005, call, ms(0))
	require.False(t, b.InTransaction())
	require.Equal(t, "free", b.force())
	require.Equal(t, ms(0), b.status()["last_tick_ms"])
	b.runs(b.begin(time.Second, 3), time.Second, "1", "succeeded")
}

func TestHistoryRecordsHowEachRunEnded(t *testing.T) {
	db, a, b := pair(t)
	token := a.begin(0, 1)["token"]
	require.Equal(t, "running", a.outcomes())
	require.Equal(t, "abandoned", a.at(time.Hour).outcomes())
	require.Equal(t, "abandoned", a.status()["last_outcome"])
	a.Run("CALL proc_dm_end_run('t', 'x', ?, 'succeeded', ?, NULL)", token, strings.Repeat("🙂", 5000))
	before := dump(db)
	require.Equal(t, "released", a.end(token, "failed"))
	require.Equal(t, before, dump(db))
	require.Equal(t, testdb.Row{
		"target_type": "t", "target_id": "x", "tick_ms": ms(0), "attempt": "1", "owner": "caller " + a.ID,
		"started_ms": ms(0), "ended_ms": ms(time.Hour), "outcome": "succeeded", "detail": strings.Repeat("🙂", 1024),
	}, a.Row("CALL proc_dm_history(NULL, NULL, NULL)"))

	b.release(b.beginUnscheduled()["token"], nil)
	b.beginUnscheduled()
	b.force()
	b.beginUnscheduled()
	b.at(time.Minute).end(b.granted(), "succeeded") // a plain lease is no run
	require.Equal(t, "abandoned abandoned failed succeeded", b.outcomes())
	require.Len(t, b.Run("CALL proc_dm_history('t', NULL, 3)"), 3)
	require.Equal(t, ms(time.Hour), b.status()["last_success_ms"])
}

func TestHistoryKeepsTheLastThousandRuns(t *testing.T) {
	db, a, _ := pair(t)
	for tick := range time.Duration(1005) {
		a.end(a.begin(tick*time.Millisecond, 1)["token"], "succeeded")
	}
	rows := a.Run("CALL proc_dm_history('t', 'x', 5000)")
	require.Len(t, rows, 1000)
	for i, row := range rows {
		require.Equal(t, ms(time.Duration(1004-i)*time.Millisecond), row["tick_ms"])
	}
	require.Equal(t, "1000", db.Value("SELECT COUNT(*) FROM dblock_runs"))
}

func TestDoneSaysWhatBecameOfTheTick(t *testing.T) {
	db, a, _ := pair(t)
	a.at(time.Hour)
	a.runs(a.begin(0, 1), 0, "1", "succeeded")
	a.runs(a.begin(time.Minute, 1), time.Minute, "1", "failed")
	require.Equal(t, null, a.begin(time.Minute, 1)["tick_outcome"], "exhausted")
	require.Equal(t, null, a.begin(2*time.Minute, 1)["tick_outcome"], "acquired")
	a.force()
	a.runs(a.begin(4*time.Minute, 1), 4*time.Minute, "1", "succeeded")

	for minute, want := range []string{"succeeded", "unfinished", "unfinished", "unknown", "succeeded"} {
		tick, done := time.Duration(minute)*time.Minute, testdb.Row{"status": "done", "tick_outcome": want}
		require.Subset(t, a.begin(tick, 9), done, minute)
		if want != "unfinished" {
			require.Subset(t, a.rerun(tick), done, minute)
		}
	}
	a.runs(a.rerun(time.Minute), time.Minute, "2", "succeeded")
	require.Equal(t, "succeeded", a.begin(time.Minute, 1)["tick_outcome"])

	db.Run("UPDATE config_log_quartz SET run_no = run_no + 1000")
	require.Equal(t, "too-old", a.begin(3*time.Minute, 1)["tick_outcome"])
}

package procedures_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func (c caller) handBack(requestID string) string {
	c.t.Helper()
	return c.Value("CALL proc_dm_hand_back('t', 'x', ?)", requestID)
}

func (c caller) beginAs(requestID string, tick time.Duration) testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_begin_run('t', 'x', ?, 60000, NULL, ?, 2)", ms(tick), requestID)
}

func (c caller) history() []testdb.Row {
	c.t.Helper()
	return c.Run("CALL proc_dm_history('t', 'x', NULL)")
}

func TestHandedBackRunLeavesNoHistoryAndCostsNoAttempt(t *testing.T) {
	_, a, b := pair(t)
	token := a.beginAs("first", 0)["token"]
	require.Equal(t, "returned", b.handBack("first"))
	require.Equal(t, "none", b.handBack("first"))
	require.Empty(t, a.history())
	require.Subset(t, a.status(), testdb.Row{"state": "free", "last_tick_ms": ms(0), "last_outcome": null})
	require.Equal(t, "lost", a.end(token, "succeeded"))
	require.Equal(t, "done", b.begin(-time.Minute, 2)["status"], "the last tick is not lowered")

	b.runs(b.begin(time.Minute, 1), 0, "1", "failed")
	a.beginAs("second", 0)
	require.Equal(t, "returned", a.handBack("second"))
	b.runs(b.begin(0, 2), 0, "2", "failed")
	require.Equal(t, "exhausted", b.begin(0, 2)["status"])
}

func TestHandBackRestoresTheRunBeforeHoweverThatEnded(t *testing.T) {
	_, a, _ := pair(t)
	for i, outcome := range []string{"succeeded", "failed", "abandoned"} {
		token := a.beginUnscheduled()["token"]
		if outcome != "abandoned" {
			a.Run("CALL proc_dm_end_run('t', 'x', ?, ?, 'why', NULL)", token, outcome)
		}
		before := a.at(time.Duration(i+1) * time.Hour).history()
		require.Equal(t, outcome, before[0]["outcome"])

		a.beginAs("run "+outcome, 0)
		require.Equal(t, "returned", a.handBack("run "+outcome))
		require.Equal(t, before, a.history())
		a.acquire("lease " + outcome)
		require.Equal(t, "returned", a.handBack("lease "+outcome))
		require.Equal(t, before, a.history())
	}
}

func TestHandBackUndoesNothingButItsOwnCurrentGrant(t *testing.T) {
	_, a, b := pair(t)
	a.runs(a.beginAs("ended", 0), 0, "1", "succeeded")
	require.Equal(t, "none", a.handBack("ended"))
	require.Equal(t, "done", b.begin(0, 9)["status"])

	a.Run("CALL proc_dm_begin_run('t', 'x', NULL, 1000, NULL, 'unscheduled', NULL)")
	require.Equal(t, "returned", a.handBack("unscheduled"))
	require.Equal(t, "done", b.begin(0, 9)["status"])

	a.acquire("followed")
	token := b.at(time.Hour).acquire("successor")["token"]
	for _, id := range []string{"followed", "Successor", "successor "} {
		require.Equal(t, "none", a.handBack(id), id)
	}
	require.Equal(t, "renewed", b.renew(token)["status"])
	require.Equal(t, "succeeded", a.outcomes())
}

func TestHandBackQueuedBehindASuccessDoesNotUndoIt(t *testing.T) {
	_, a, b := pair(t)
	token := a.beginAs("mine", 0)["token"]
	a.Run("BEGIN")
	a.end(token, "succeeded")
	answer := b.Queue("CALL proc_dm_hand_back('t', 'x', 'mine')")
	a.Run("COMMIT")
	require.Equal(t, "none", answered(t, answer)["status"])
	require.Equal(t, "done", b.begin(0, 9)["status"])
}

// requests are the ways to ask for t/x with a request id, once the tick before noon has failed.
var requests = map[string]func(c caller, id string) string{
	"acquire": func(_ caller, id string) string { return "CALL proc_dm_acquire('t', 'x', 1000, NULL, '" + id + "')" },
	"begin_run": func(_ caller, id string) string {
		return fmt.Sprintf("CALL proc_dm_begin_run('t', 'x', %s, 1000, NULL, '%s', 1)", ms(0), id)
	},
	"begin_rerun": func(_ caller, id string) string {
		return fmt.Sprintf("CALL proc_dm_begin_rerun('t', 'x', %s, 1000, NULL, '%s', FALSE)", ms(-time.Minute), id)
	},
	"node_claim": func(c caller, id string) string { return c.sees("x").claim(0, "1", id) },
}

func TestHandedBackRequestIsNotGrantedEvenToACallThatWaits(t *testing.T) {
	for name, request := range requests {
		t.Run(name, func(t *testing.T) {
			db, a, b := pair(t)
			a.hosts("x")
			a.runs(a.begin(-time.Minute, 1), -time.Minute, "1", "failed")

			require.Equal(t, "none", a.handBack("not yet sent"))
			b.Run(request(b, "not yet sent"))
			require.Equal(t, "free", a.status()["state"])

			// The call has read the row by the time that the hand-back, which is ahead of it, gets to write.
			if name != "node_claim" { // that one does not queue
				a.Run("BEGIN")
				a.Run("SELECT * FROM config_log_quartz FOR UPDATE")
				handedBack := connect(t, db).Queue("CALL proc_dm_hand_back('t', 'x', 'waiting')")
				answer := b.Queue(request(b, "waiting"))
				a.Run("COMMIT")
				// InnoDB need not serve them in order. A grant that got in first is undone.
				require.Contains(t, []string{"none held", "returned acquired"}, answered(t, handedBack)["status"]+" "+answered(t, answer)["status"])
				require.Equal(t, "free", a.status()["state"])
			}

			b.Run(request(b, "granted"))
			require.Equal(t, "returned", a.handBack("granted"))
			b.Run(request(b, "granted"))
			require.Equal(t, "free", a.status()["state"])
			require.Equal(t, "failed", a.outcomes())

			b.Run(request(b, "new"))
			require.Equal(t, "held", a.status()["state"])
		})
	}
}

func TestLockRemembersItsLast64HandBacksThoughItWasNeverUsed(t *testing.T) {
	_, a, _ := pair(t)
	for i := range 65 {
		a.handBack(fmt.Sprint(i))
		a.handBack(fmt.Sprint(i)) // a repeat takes no room
	}
	for i := 1; i < 65; i++ {
		require.Equal(t, "held", a.acquire(fmt.Sprint(i))["status"])
	}
	require.Equal(t, "acquired", a.acquire("0")["status"])
}

// The rival has read the expired run, and copied it into the history.
func TestRivalQueuedBehindAHandBackDoesNotKeepTheUndoneRun(t *testing.T) {
	db, a, b := pair(t)
	a.beginAs("gone", 0)
	a.Run("BEGIN")
	a.Run(`INSERT INTO dblock_runs (target_type, target_id, slot, run_no, token, attempt, owner, started_at, outcome)
		VALUES ('t', 'x', 1, 0, 0, 0, '', NOW(), '')`)
	answer := b.at(time.Hour).Queue("CALL proc_dm_begin_run('t', 'x', ?, 60000, NULL, NULL, 2)", ms(0))
	require.Equal(t, "returned", connect(t, db).handBack("gone"))
	a.Run("ROLLBACK")
	b.runs(answered(t, answer), 0, "1", "failed")
	b.runs(b.begin(0, 2), 0, "2", "failed")
	require.Equal(t, "failed failed", b.outcomes())
	require.Equal(t, "acquired", b.rerun(0)["status"], "no run has left the history")
}

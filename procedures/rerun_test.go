package procedures_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func (c caller) rerun(tick time.Duration) testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_begin_rerun('t', 'x', ?, 60000, NULL, NULL, FALSE)", ms(tick))
}

func (c caller) trigger(tick any) testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_trigger('t', 'x', ?)", tick)
}

func (c caller) takeTrigger(tick, requestID any) testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_begin_rerun('t', 'x', ?, 60000, 'node', ?, TRUE)", tick, requestID)
}

// refusesRerun checks every route to a tick that is no later than the last, and proc_dm_trigger's reason.
func (c caller) refusesRerun(tick time.Duration, reason string) {
	c.t.Helper()
	c.report(1, false)
	require.Equal(c.t, testdb.Row{"status": reason, "ticket": null}, c.trigger(ms(tick)))
	require.Subset(c.t, c.rerun(tick), testdb.Row{"status": "done", "token": null, "attempt": null, "tick_ms": null})
	require.Equal(c.t, "done", c.takeTrigger(ms(tick), nil)["status"])
	require.Equal(c.t, "done", c.begin(tick, 9)["status"])
	require.Empty(c.t, c.Run(c.sees("x").claim(tick, "2", "again")))
}

func TestTickThatSucceededIsNeverGrantedAgain(t *testing.T) {
	_, a, _ := pair(t)
	a.at(time.Hour).hosts("x")
	a.runs(a.begin(0, 2), 0, "1", "failed")
	require.Equal(t, "triggered", a.trigger(ms(0))["status"])
	a.runs(a.begin(0, 2), 0, "2", "succeeded")
	a.refusesRerun(0, "succeeded")

	a.beginAs("undone", time.Minute)
	a.handBack("undone")
	a.refusesRerun(0, "succeeded")

	a.runs(a.begin(time.Minute, 1), time.Minute, "1", "failed")
	a.skips(2*time.Minute, "late")
	a.skips(3*time.Minute, "held")
	a.runs(a.begin(3*time.Minute, 1), 3*time.Minute, "1", "succeeded")
	a.runs(a.rerun(time.Minute), time.Minute, "2", "succeeded")
	a.refusesRerun(time.Minute, "succeeded")
	a.runs(a.rerun(2*time.Minute), 2*time.Minute, "1", "succeeded")
	for tick := range time.Duration(4) {
		a.refusesRerun(tick*time.Minute, "succeeded")
	}
}

func TestTickWhoseSuccessHasLeftTheHistoryIsNotRerun(t *testing.T) {
	db, a, _ := pair(t)
	a.at(time.Hour)
	for _, overflow := range []string{"begin_run", "begin_rerun", "node_claim"} {
		db.Run("DELETE FROM config_log_quartz")
		db.Run("DELETE FROM dblock_runs")
		a.hosts("x")
		a.skips(0, "held") // which stays on record
		a.runs(a.rerun(0), 0, "1", "succeeded")
		a.runs(a.begin(time.Minute, 1), time.Minute, "1", "failed")
		db.Run("UPDATE config_log_quartz SET run_no = 1000") // stands for 998 more runs

		for tick := 2 * time.Minute; tick < 4*time.Minute; tick += time.Minute {
			switch overflow {
			case "begin_run":
				a.end(a.beginUnscheduled()["token"], "failed")
			case "begin_rerun":
				a.trigger(nil)
				a.end(a.takeTrigger(nil, nil)["token"], "failed")
			default:
				a.end(a.Row(a.sees("x").claim(tick, "1", ms(tick)))["token"], "failed")
			}
		}
		a.refusesRerun(0, "too-old")
		a.refusesRerun(-time.Minute, "too-old")
		require.Equal(t, "acquired", a.rerun(time.Minute)["status"], overflow)
	}
}

func TestOnlyATickThatFailedWasAbandonedOrWasSkippedIsRerun(t *testing.T) {
	_, a, b := pair(t)
	require.Equal(t, "done", a.rerun(0)["status"], "there is no such lock")
	a.at(time.Hour).hosts("x")
	a.runs(a.begin(0, 1), 0, "1", "failed")
	a.Row(a.sees("x").account(books{next: 4 * time.Minute, skipped: "no-node", more: 2}))
	a.skips(4*time.Minute, "paused")
	a.begin(6*time.Minute, 1)
	require.Equal(t, "unknown", a.trigger(ms(6 * time.Minute))["status"], "it is running")
	require.Equal(t, "held", a.rerun(0)["status"])

	b.at(2 * time.Hour).Run("CALL proc_dm_pause('t', 'x', NULL)")
	require.Equal(t, "paused", b.rerun(0)["status"])
	b.Run("CALL proc_dm_resume('t', 'x')")
	b.refusesRerun(5*time.Minute, "unknown")
	require.Equal(t, "done", b.rerun(7 * time.Minute)["status"])
	for tick, attempt := range map[time.Duration]string{0: "2", 1: "1", 2: "1", 3: "1", 4: "1", 6: "2"} {
		b.runs(b.rerun(tick*time.Minute), tick*time.Minute, attempt, "failed")
	}
	b.runs(b.rerun(0), 0, "3", "succeeded")
	require.Len(t, b.Run("CALL proc_dm_skips('t', 'x', NULL)"), 2, "the skips stay on record")
}

func TestRerunOfAnEarlierTickLeavesTheLastTickAlone(t *testing.T) {
	for name, end := range map[string]func(c caller, token string){
		"succeeded":  func(c caller, token string) { c.end(token, "succeeded") },
		"failed":     func(c caller, token string) { c.end(token, "failed") },
		"released":   func(c caller, token string) { c.release(token, nil) },
		"in a batch": func(c caller, _ string) { c.Row(c.sees("x").end(0)) },
		"handed back": func(c caller, token string) {
			c.handBack(c.Value("SELECT request_id FROM config_log_quartz WHERE token = ?", token))
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, a, _ := pair(t)
			a.hosts("x")
			rerun := func(tick time.Duration) {
				row := a.Row("CALL proc_dm_begin_rerun('t', 'x', ?, 60000, NULL, UUID(), FALSE)", ms(tick))
				require.Subset(t, row, testdb.Row{"status": "acquired", "tick_ms": ms(tick), "attempt": "2"})
				end(a, row["token"])
				require.Subset(t, a.status(), testdb.Row{"state": "free", "last_tick_ms": ms(0)})
			}
			a.runs(a.begin(-2*time.Minute, 1), -2*time.Minute, "1", "failed")
			a.runs(a.begin(-time.Minute, 1), -time.Minute, "1", "failed")
			a.runs(a.begin(0, 2), 0, "1", "failed")
			rerun(-2 * time.Minute)
			a.runs(a.begin(time.Minute, 1), 0, "2", "succeeded")
			rerun(-time.Minute)
			require.Equal(t, "done", a.begin(0, 9)["status"])
		})
	}
}

func TestRerunOfASkipAfterTheLastTickBecomesIt(t *testing.T) {
	_, a, _ := pair(t)
	a.hosts("x")
	a.runs(a.begin(-time.Minute, 1), -time.Minute, "1", "succeeded")
	a.skips(0, "held")
	require.Equal(t, ms(-time.Minute), a.status()["last_tick_ms"], "a skip never moves it")
	a.release(a.rerun(0)["token"], nil)
	require.Equal(t, ms(0), a.status()["last_tick_ms"])
	require.Equal(t, "exhausted", a.begin(0, 1)["status"])
	a.runs(a.rerun(0), 0, "2", "succeeded")
	require.Equal(t, "done", a.begin(0, 9)["status"])
}

func TestQueuedRerunLosesToTheSuccessOfItsTick(t *testing.T) {
	_, a, b := pair(t)
	token := a.begin(0, 1)["token"]
	a.at(time.Hour).Run("BEGIN")
	a.end(token, "succeeded")
	answer := b.at(time.Hour).Queue("CALL proc_dm_begin_rerun('t', 'x', ?, 60000, NULL, NULL, FALSE)", ms(0))
	a.Run("COMMIT")
	require.Equal(t, "done", answered(t, answer)["status"])
	require.Equal(t, "succeeded", a.outcomes())
}

func TestRepeatedRerunIsTheSameRun(t *testing.T) {
	_, a, b := pair(t)
	a.runs(a.begin(0, 1), 0, "1", "failed")
	const call = "CALL proc_dm_begin_rerun('t', 'x', ?, 60000, 'me', 'request', FALSE)"
	require.Equal(t, a.Row(call, ms(0)), b.Row(call, ms(0)))
	require.Equal(t, "running failed", a.outcomes())
}

func TestTriggerNeedsALiveNodeAndNoPause(t *testing.T) {
	_, a, _ := pair(t)
	require.Equal(t, "no-node", a.trigger(nil)["status"])
	a.hosts("x")
	require.Equal(t, "no-node", a.at(30 * time.Second).trigger(nil)["status"])
	a.report(1, false)
	a.Run("CALL proc_dm_pause('t', 'x', NULL)")
	require.Equal(t, "paused", a.trigger(nil)["status"])
	a.Run("CALL proc_dm_resume('t', 'x')")
	a.report(1, true)
	require.Equal(t, "no-node", a.trigger(nil)["status"])
	require.Equal(t, "done", a.takeTrigger(nil, nil)["status"], "none of them waits")
}

func TestTriggersThatWaitCountAsOne(t *testing.T) {
	_, a, _ := pair(t)
	a.hosts("x")
	a.runs(a.begin(0, 1), 0, "1", "failed")
	for _, tick := range []any{nil, ms(0), nil, ms(0)} {
		require.Equal(t, "triggered", a.trigger(tick)["status"])
	}
	a.takeTrigger(nil, "undone")
	a.handBack("undone")
	a.runs(a.takeTrigger(ms(0), nil), 0, "2", "failed")
	require.Equal(t, "done", a.takeTrigger(ms(0), nil)["status"])

	row := a.takeTrigger(nil, nil)
	require.Subset(t, row, testdb.Row{"status": "acquired", "tick_ms": null, "attempt": "1"})
	require.Equal(t, "done", a.takeTrigger(nil, nil)["status"])
	a.trigger(nil)
	require.Equal(t, "held", a.takeTrigger(nil, nil)["status"], "one that comes during the run waits for its end")
	a.end(row["token"], "succeeded")
	require.Equal(t, "acquired", a.takeTrigger(nil, nil)["status"])
	require.Equal(t, "running succeeded failed failed", a.outcomes())
}

func TestJobTakesAThousandTriggersAndRefusesMore(t *testing.T) {
	db, a, _ := pair(t)
	a.hosts("x")
	a.skips(0, "late")
	db.Run("UPDATE config_log_quartz SET dblock_triggers = REPEAT('1800000000000,', 999)")
	a.trigger(nil)
	require.Equal(t, "triggered", a.trigger(nil)["status"])
	a.Fails(31001, "CALL proc_dm_trigger('t', 'x', ?)", ms(0))
}

func TestTicketFollowsItsOwnRun(t *testing.T) {
	_, a, _ := pair(t)
	a.hosts("x")
	a.trigger(nil)
	earlier := a.takeTrigger(nil, nil)["token"]
	ticket := a.trigger(nil)["ticket"]
	answer := func() testdb.Row { return a.Row("CALL proc_dm_triggered('t', 'x', NULL, ?)", ticket) }

	a.end(earlier, "succeeded")
	a.end(a.beginUnscheduled()["token"], "succeeded")
	require.Equal(t, "waiting", answer()["status"])
	a.takeTrigger(nil, "undone")
	a.handBack("undone")
	require.Equal(t, "waiting", answer()["status"])
	a.Run("CALL proc_dm_pause('t', 'x', NULL)")
	require.Equal(t, "paused", answer()["status"])
	a.at(time.Minute).Run("CALL proc_dm_resume('t', 'x')")
	require.Equal(t, "no-node", answer()["status"])

	token := a.takeTrigger(nil, nil)["token"]
	require.Equal(t, "running", answer()["status"])
	a.Run("CALL proc_dm_end_run('t', 'x', ?, 'failed', 'why', NULL)", token)
	a.report(1, false)
	a.trigger(nil)
	a.end(a.takeTrigger(nil, nil)["token"], "succeeded")
	require.Equal(t, testdb.Row{"status": "failed", "owner": "node", "detail": "why"}, answer(), "not the next trigger's")

	ticket = a.trigger(nil)["ticket"]
	a.report(1, true)
	a.Run("CALL proc_dm_forget('t', 'x')")
	require.Equal(t, "dropped", answer()["status"])
}

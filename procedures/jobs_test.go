package procedures_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func (c caller) job() testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_jobs('t', 'x')")
}

// column joins one column of a call's rows.
func (c caller) column(name, call string, args ...any) string {
	c.t.Helper()
	var values []string
	for _, row := range c.Run(call, args...) {
		values = append(values, row[name])
	}
	return strings.Join(values, " ")
}

func TestJobsListsDeclaredJobsAlone(t *testing.T) {
	_, a, _ := pair(t)
	a.Run("CALL proc_dm_acquire('t', 'lock', 1000, NULL, NULL)")
	a.Run("CALL proc_dm_cancel('t', 'lock', NULL)")
	a.hosts("y", "x")
	a.claims(a.sees("x"), 0, "1")
	a.at(time.Second).Run(a.sees("x").end(time.Second))
	require.Subset(t, a.job(), testdb.Row{
		"target_type": "t", "target_id": "x", "schedule": "* * * * *", "zone": "UTC", "state": "ok", "next_tick_ms": ms(time.Minute),
		"last_tick_ms": ms(0), "last_outcome": "succeeded", "last_success_ms": ms(time.Second), "nodes": "1", "drift": "0", "stuck": "0",
	})
	for filter, want := range map[string]string{"NULL, NULL": "x y", "'T', NULL": "x y", "NULL, 'y'": "y", "'u', NULL": ""} {
		require.Equal(t, want, a.column("target_id", "CALL proc_dm_jobs("+filter+")"))
	}
}

func TestJobsStateIsTheFirstThatApplies(t *testing.T) {
	_, a, _ := pair(t)
	is := func(state string, at time.Duration, why string) {
		t.Helper()
		require.Equal(t, state, a.at(at).job()["state"], why)
	}
	a.hosts("x")
	is("ok", time.Minute, "its first tick has waited for just a minute")
	is("overdue", time.Minute+time.Millisecond, "with every node dead")
	a.Row(a.sees("x").account(books{maxLate: "5000"}))
	is("ok", 5*time.Second, "within max-late")
	is("overdue", 6*time.Second, "past max-late")
	a.Row(a.sees("x").account(books{maxLate: "3600000"}))
	is("overdue", 61*time.Second, "a long max-late hides nothing")

	a.at(0).Run(a.sees("x").claim(0, "1", "undone"))
	a.handBack("undone")
	require.Equal(t, ms(0), a.job()["next_tick_ms"])
	is("overdue", 61*time.Second, "a tick that was handed back waits again")

	a.at(0).claims(a.sees("x"), 0, "1")
	is("running", time.Second, "")
	is("failed", time.Minute, "abandoned")
	token := a.sees("x")[0]["token"]
	a.renew(token)
	a.skips(time.Minute, "held")
	is("skipped", 61*time.Second, "before running")
	is("overdue", 4*time.Minute, "before skipped")
	a.Run("CALL proc_dm_pause('t', 'x', NULL)")
	is("paused", 4*time.Minute, "before overdue")
	a.Run("CALL proc_dm_resume('t', 'x')")
	a.end(token, "succeeded")
	is("skipped", 2*time.Minute, "the end of an earlier tick's run changes nothing")
	a.runs(a.rerun(time.Minute), time.Minute, "1", "failed")
	is("failed", 2*time.Minute, "the skipped tick has been run")
	a.runs(a.rerun(time.Minute), time.Minute, "2", "succeeded")
	is("ok", 2*time.Minute, "")
}

func TestJobWhoseTicksAreAheadOfTheClockIsStuckUntilForced(t *testing.T) {
	_, a, _ := pair(t)
	a.hosts("x")
	a.at(time.Hour).skips(time.Hour, "no-node")
	require.Subset(t, a.at(0).job(), testdb.Row{"state": "overdue", "stuck": "1"})
	a.force()
	require.Subset(t, a.job(), testdb.Row{"state": "ok", "stuck": "0"})
	require.Equal(t, "x", a.at(time.Minute).claims(a.sees("x"), time.Minute, "1"))
}

func TestOnlyLiveNodesCountOrDrift(t *testing.T) {
	_, a, _ := pair(t)
	a.hosts("x")
	for node, digest := range map[int]string{2: "5", 3: "6"} {
		a.at(10*time.Second).report(node, false)
		a.Run(named("x").declare(node, digest))
	}
	require.Subset(t, a.job(), testdb.Row{"nodes": "3", "drift": "1"})
	a.report(3, true)
	a.report(3, false) // one that was overtaken
	require.Subset(t, a.job(), testdb.Row{"nodes": "2", "drift": "0"})
	require.Equal(t, "1", a.at(30 * time.Second).job()["nodes"])
	require.Equal(t, "0 1 0", a.column("live", "CALL proc_dm_nodes()"))
	require.Subset(t, a.at(time.Hour).job(), testdb.Row{"nodes": "0", "drift": "0"})
	require.Subset(t, a.Run("CALL proc_dm_nodes()")[1], testdb.Row{
		"owner": "node 2", "version": "v1", "started_ms": ms(10 * time.Second), "seen_ms": ms(10 * time.Second), "jobs": "2", "running": "1",
	})
}

func TestLiveNodeThatDeclaredAJobLastDecides(t *testing.T) {
	_, a, _ := pair(t)
	declare := func(node int, id string, at time.Duration) {
		a.at(at).report(node, false)
		require.Equal(t, "1", a.Value("CALL proc_dm_node_declare(1, 't', ?, 0, 1, ?, 5, ?, ?, ?)", id, ms(at), node, ms(at), ms(at)))
	}
	deciders := func() (nodes []int) {
		for node := 1; node <= 2; node++ {
			for _, row := range a.Run("CALL proc_dm_node_look(NULL, NULL, ?, TRUE, 30000)", node) {
				if row["decides"] == "1" {
					nodes = append(nodes, node)
				}
			}
		}
		return nodes
	}
	declare(2, "x", 0)
	declare(1, "x", time.Second)
	require.Equal(t, []int{1}, deciders())
	a.at(time.Minute).report(2, false)
	require.Contains(t, deciders(), 2, "the other is silent")
	a.report(1, false)
	require.Equal(t, []int{1}, deciders(), "it was only stalled, and keeps its rank")
	declare(1, "y", time.Minute)
	require.Equal(t, []int{1, 2}, deciders(), "its new declaration withdraws x")
}

func TestPauseIsRememberedFromItsFirstCallToItsEnd(t *testing.T) {
	_, a, _ := pair(t)
	for _, at := range []time.Duration{0, time.Second} {
		a.at(at).Run("CALL proc_dm_pause('t', 'x', NULL)")
	}
	require.Equal(t, ms(0), a.sees("x")[0]["paused_ms"])
	for _, at := range []time.Duration{time.Minute, time.Hour} {
		a.at(at).Run("CALL proc_dm_resume('t', 'x')")
	}
	row := a.sees("x")[0]
	require.Equal(t, null, row["paused_ms"])
	require.Equal(t, []string{ms(0), ms(time.Minute)}, strings.Fields(row["dblock_pauses"]))
}

func TestNodeThatIsNotLiveIsDroppedAfterADay(t *testing.T) {
	db, a, _ := pair(t)
	a.hosts("x")
	a.at(24*time.Hour-time.Second).report(2, false)
	require.Equal(t, "node 1 node 2", a.column("owner", "CALL proc_dm_nodes()"))
	require.Equal(t, "node 2", a.at(24*time.Hour).column("owner", "CALL proc_dm_nodes()"))
	a.report(2, false)
	require.Equal(t, "1 0", db.Value("SELECT CONCAT_WS(' ', COUNT(*), (SELECT COUNT(*) FROM dblock_node_jobs)) FROM dblock_nodes"))
	require.Equal(t, "overdue", a.job()["state"], "its job stays")
}

func TestForgetTakesOnlyRetiredJobsAndKeepsTheirHistory(t *testing.T) {
	_, a, _ := pair(t)
	forget := func(id any) string {
		row := a.Row("CALL proc_dm_forget('t', ?)", id)
		return row["status"] + " " + row["jobs"]
	}
	a.hosts("x", "y", "z")
	a.runs(a.begin(0, 1), 0, "1", "succeeded")
	a.skips(time.Minute, "held")
	a.at(time.Minute).report(2, false)
	a.Run(named("z").declare(2, "5"))
	require.Equal(t, "live 1", forget("z"))
	require.Equal(t, "live 1", forget(nil))
	require.Equal(t, "x y z", a.column("target_id", "CALL proc_dm_jobs(NULL, NULL)"))

	require.Equal(t, "forgotten 1", forget("x"))
	require.Equal(t, "unknown 0", forget("x"))
	a.report(2, true)
	require.Equal(t, "forgotten 2", forget(nil))
	require.Empty(t, a.Run("CALL proc_dm_jobs(NULL, NULL)"))
	require.Equal(t, "succeeded", a.outcomes())
	require.Equal(t, "held", a.column("reason", "CALL proc_dm_skips(NULL, NULL, NULL)"))
	require.Equal(t, "done", a.begin(0, 9)["status"])
}

func TestSkipsAreListedNewestFirst(t *testing.T) {
	_, a, _ := pair(t)
	a.hosts("y", "x")
	a.Run(a.sees("y", "x").account(books{next: 3 * time.Minute, skipped: "no-node", more: 2}))
	a.Run(a.sees("y", "x").account(books{next: 4 * time.Minute, skipped: "held"}))
	a.skips(4*time.Minute, "paused")
	all := a.Run("CALL proc_dm_skips(NULL, NULL, NULL)")
	require.Equal(t, "x x y x y", a.column("target_id", "CALL proc_dm_skips('t', NULL, NULL)"))
	require.Equal(t, "held no-node", a.column("reason", "CALL proc_dm_skips(NULL, 'y', NULL)"))
	require.Subset(t, all[4], testdb.Row{"first_tick_ms": ms(0), "tick_ms": ms(2 * time.Minute), "count": "3"})
	for n := 1; n <= len(all); n++ {
		require.Equal(t, all[:n], a.Run("CALL proc_dm_skips(NULL, NULL, ?)", n))
	}
}

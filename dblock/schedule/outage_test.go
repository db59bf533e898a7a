package schedule_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestTicksThatPassWhileTheDatabaseIsAway(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	n := f.node(proxy.Database, schedule.Options{}, threePolicies(nothing)...).run()
	require.NoError(t, n.Health())
	proxy.SetDown(true)
	f.moveClock(3.5)
	n.awaitLog("database call failed")
	f.await("the node to be unhealthy", func() bool { return n.Health() != nil })
	require.Empty(t, n.result)

	proxy.SetDown(false)
	for _, id := range []string{"skip", "latest"} {
		f.awaitHistory(id, "3#1 succeeded")
		f.awaitSkips(id, "1-2 late")
	}
	f.awaitHistory("all", "1#1 succeeded", "2#1 succeeded", "3#1 succeeded")
	f.await("the node to be healthy", func() bool { return n.Health() == nil })
}

func TestNodeThatStartsBeforeItsDatabaseRunsTheTickThatPassedMeanwhile(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	proxy.SetDown(true)
	waiting := f.node(proxy.Database, schedule.Options{}, hourly("x", nothing)).launch()
	leaving := f.node(proxy.Database, schedule.Options{}).launch()
	waiting.awaitLog("database call failed")
	f.moveClock(1) // which is after its start, by the time that it took to complain
	proxy.SetDown(false)
	require.NoError(t, leaving.shutDown())
	f.awaitHistory("x", "1#1 succeeded")
}

func TestCallWhoseReplyIsLostCostsNothing(t *testing.T) {
	for _, procedure := range []string{"proc_dm_node_account", "proc_dm_node_claim", "proc_dm_node_end"} {
		t.Run(procedure, func(t *testing.T) {
			f := setUp(t)
			proxy := f.app.Proxy()
			n := f.node(proxy.Database, schedule.Options{}, hourly("x", nothing)).run()
			lost := proxy.Inject(procedure, testdb.LoseReply)
			f.setClock(2)
			receive(t, lost)
			n.awaitEvent("x", schedule.Succeeded)
			f.awaitHistory("x", "2#1 succeeded")
			f.awaitSkips("x", "1-1 late")
		})
	}
}

func TestClaimThatIsNeverAnsweredIsHandedBackAndCostsNoAttempt(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	f.node(proxy.Database, schedule.Options{}, hourly("x", nothing)).run()
	handedBack := false
	proxy.SetRule(func(request []byte) testdb.Fault {
		handedBack = handedBack || bytes.Contains(request, []byte("proc_dm_hand_back"))
		if !handedBack && bytes.Contains(request, []byte("proc_dm_node_claim")) {
			return testdb.LoseReply
		}
		return 0
	})
	f.moveClock(1)
	f.awaitHistory("x", "1#1 succeeded")
}

func TestTicksOfAStallAreLateAndTheLatestRunsAsItsFirstAttempt(t *testing.T) {
	f := setUp(t)
	gate := make(chan struct{})
	proxy := f.app.Proxy()
	n := f.node(proxy.Database, schedule.Options{}, hourly("due", nothing), hourly("ending", until(gate))).run()
	f.call("proc_dm_trigger('t', 'ending', NULL)")
	n.awaitEvent("ending", schedule.Started)

	backup := f.store.Session("LOCK TABLES config_log_quartz READ")
	ending := proxy.Inject("proc_dm_node_end", 0)
	close(gate)
	receive(t, ending)
	givenUp := proxy.Inject(fmt.Sprintf("proc_dm_hand_back(_utf8mb4 X'74',_utf8mb4 X'%x'", "due"), 0)
	f.moveClock(1)
	receive(t, givenUp)
	f.moveClock(3.5)
	for range 2 { // the first look may have read the clock before it moved
		receive(t, proxy.Inject("proc_dm_node_look", 0))
	}
	backup.Run("UNLOCK TABLES")

	f.awaitHistory("due", "3#1 succeeded")
	f.awaitSkips("due", "1-2 late")
	f.awaitHistory("ending", "now#1 succeeded", "3#1 succeeded")
	f.awaitSkips("ending", "1-2 late")
}

func TestStalledRowsDoNotHoldUpOtherJobs(t *testing.T) {
	f := setUp(t)
	jobs := make([]schedule.Job, 20)
	for i := range jobs {
		jobs[i] = hourly(fmt.Sprint(i), nothing)
	}
	f.start(jobs...)
	stalled, session := jobs[:8], f.store.Session("BEGIN")
	for _, job := range stalled {
		session.Run("SELECT 1 FROM config_log_quartz WHERE target_type = 't' AND target_id = '" + job.Key.ID + "' FOR UPDATE")
	}
	f.setClock(1)
	for _, job := range jobs[8:] {
		f.awaitHistory(job.Key.ID, "1#1 succeeded")
	}
	session.Run("ROLLBACK")
	for _, job := range stalled {
		f.awaitHistory(job.Key.ID, "1#1 succeeded")
	}
}

func TestRunWhoseRowIsLockedAsItEndsKeepsItsTrueEnd(t *testing.T) {
	f := setUp(t)
	gate := make(chan struct{})
	proxy := f.app.Proxy()
	n := f.node(proxy.Database, schedule.Options{}, hourly("x", until(gate))).run()
	f.call("proc_dm_trigger('t', 'x', NULL)")
	n.awaitEvent("x", schedule.Started)

	holder := f.store.Session("BEGIN", "SELECT 1 FROM config_log_quartz WHERE target_type = 't' AND target_id = 'x' FOR UPDATE")
	ending := proxy.Inject("proc_dm_node_end", 0)
	close(gate)
	receive(t, ending)
	f.moveClock(0.75)
	receive(t, proxy.Inject("_end", 0)) // by either procedure
	holder.Run("ROLLBACK")

	f.awaitHistory("x", "now#1 succeeded")
	require.Less(t, hourOf(f.runs("x")[0].Int("ended_ms")), 0.75)
}

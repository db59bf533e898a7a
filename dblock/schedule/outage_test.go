package schedule_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestOutageIsLoggedAndOutlived(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	n := f.node(proxy.Database, schedule.Options{}, hourly("x", nothing)).run()
	f.setClock(1)
	n.awaitEvent("x", schedule.Succeeded)

	// The next tick comes due in the outage, by the node's own count.
	f.setClock(2 - 2.0/3600)
	proxy.SetDown(true)
	n.awaitLog("database call failed")
	require.Empty(t, n.result)

	proxy.SetDown(false)
	f.awaitHistory("x", "1#1 succeeded", "2#1 succeeded")
}

func TestNodeThatStartsInAnOutageWaitsForTheDatabase(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	proxy.SetDown(true)
	waiting := f.node(proxy.Database, schedule.Options{}, hourly("x", nothing)).launch()
	leaving := f.node(proxy.Database, schedule.Options{}).launch()
	waiting.awaitLog("database call failed")
	require.NoError(t, leaving.shutDown())

	proxy.SetDown(false)
	f.await("the node to start", func() bool { return !waiting.Now().IsZero() })
	f.setClock(1)
	f.awaitHistory("x", "1#1 succeeded")
}

func TestGrantWhoseReplyIsLostCostsNoAttempt(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	lost := proxy.Inject("proc_dm_begin_run", testdb.LoseReply)
	f.node(proxy.Database, schedule.Options{}, hourly("x", nothing)).run()
	f.setClock(1)
	receive(t, lost)
	f.awaitHistory("x", "1#1 succeeded")
}

func TestStalledLocksDoNotHoldUpOtherJobs(t *testing.T) {
	f := setUp(t)
	var stalled []schedule.Job
	for id := range schedule.MaxCalls {
		job := hourly(fmt.Sprint(id), nothing)
		job.TTL = time.Hour // so that the client does not give up
		f.store.Run("CALL proc_dm_pause('t', '" + job.Key.ID + "', '')")
		f.store.Run("CALL proc_dm_resume('t', '" + job.Key.ID + "')")
		stalled = append(stalled, job)
	}
	require.NoError(t, f.begin("x", 0).End(t.Context(), nil))
	session := f.store.Session("BEGIN")
	for _, job := range stalled {
		session.Run("SELECT 1 FROM config_log_quartz WHERE target_type = 't' AND target_id = '" + job.Key.ID + "' FOR UPDATE")
	}
	n := f.start(stalled...)
	f.setClock(1)
	f.await("the calls to stall", func() bool { return f.app.Stats().InUse >= len(stalled) })

	require.NoError(t, n.Add(runningMissed(hourly("x", nothing))))
	f.awaitHistory("x", "0#1 succeeded", "1#1 succeeded")
	session.Run("ROLLBACK")
	for _, job := range stalled {
		f.awaitHistory(job.Key.ID, "1#1 succeeded")
	}
}

package schedule_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestShutdownWaitsForRunningJobsAndStartsNoMore(t *testing.T) {
	f := setUp(t)
	gate := make(chan struct{})
	n := f.node(f.app, schedule.Options{ShutdownTimeout: patience}, runningMissed(hourly("x", until(gate)))).run()
	f.setClock(1)
	n.awaitLog("run started")
	f.setClock(2)
	n.stop()
	f.await("the shutdown to begin", func() bool { return n.Now().IsZero() })
	f.awaitHistory("x", "1#1 running")
	require.Empty(t, n.result)

	close(gate)
	require.NoError(t, receive(t, n.result))
	require.Len(t, n.reported("x", schedule.Succeeded), 1)
	f.awaitHistory("x", "1#1 succeeded")
}

func TestShutdownCancelsJobsAtItsDeadlineAndAnotherNodeReruns(t *testing.T) {
	f := setUp(t)
	n := f.node(f.app, schedule.Options{ShutdownTimeout: 50 * time.Millisecond}, attempts(2, hourly("x", until(nil)))).run()
	f.setClock(1)
	n.awaitLog("run started")
	require.ErrorIs(t, n.shutDown(), schedule.ErrShutdown)
	f.awaitHistory("x", "1#1 failed")
	require.Contains(t, f.runs("x")[0]["detail"], schedule.ErrShutdown.Error())

	f.start(attempts(2, hourly("x", nothing)))
	f.awaitHistory("x", "1#1 failed", "1#2 succeeded")
}

func TestShutdownWithNoJobRunningIsNoError(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	f.store.Run("CALL proc_dm_pause('t', 'x', '')")
	n := f.node(proxy.Database, schedule.Options{ShutdownTimeout: time.Nanosecond}, hourly("x", nothing)).run()
	asked := proxy.Inject("proc_dm_begin_run", testdb.Silence)
	f.setClock(1)
	receive(t, asked)
	require.NoError(t, n.shutDown())
}

func TestRunRefusesASetupThatCouldNeverWork(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	s := schedule.New(dblock.New(db.DB), schedule.Options{})
	require.ErrorIs(t, s.Run(t.Context()), dblock.ErrNotInstalled)
	require.ErrorContains(t, s.Run(t.Context()), "already been run")

	s = schedule.New(dblock.New(db.DB), schedule.Options{Owner: strings.Repeat("é", 256)})
	require.ErrorIs(t, s.Run(t.Context()), dblock.ErrInvalid)

	db.SetMaxOpenConns(1)
	require.ErrorContains(t, schedule.New(dblock.New(db.DB), schedule.Options{}).Run(t.Context()), "SetMaxOpenConns")
}

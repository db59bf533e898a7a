package schedule_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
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
	f.await("the shutdown to begin", func() bool { return f.job("x").Nodes == 0 })
	require.Equal(t, "1", f.call("proc_dm_nodes()")[0]["running"])
	f.awaitHistory("x", "1#1 running")
	require.Empty(t, n.result)

	close(gate)
	require.NoError(t, receive(t, n.result))
	require.Len(t, n.reported("x", schedule.Succeeded), 1)
	f.awaitHistory("x", "1#1 succeeded")
	require.Equal(t, "0", f.call("proc_dm_nodes()")[0]["running"])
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
	n := f.node(proxy.Database, schedule.Options{ShutdownTimeout: time.Nanosecond}, hourly("x", nothing)).run()
	asked := proxy.Inject("proc_dm_node_claim", testdb.Silence)
	f.moveClock(1)
	receive(t, asked)
	require.NoError(t, n.shutDown())
}

func TestShutdownWhileAFinishedJobIsBeingRecordedIsNoError(t *testing.T) {
	f := setUp(t)
	recording, gate := make(chan struct{}), make(chan struct{})
	n := f.node(f.app, schedule.Options{Observe: func(e schedule.Event) {
		if e.Kind == schedule.Succeeded {
			close(recording)
			<-gate
		}
	}}, hourly("x", nothing)).run()
	f.setClock(1)
	receive(t, recording)
	n.stop()
	f.await("the shutdown to begin", func() bool { return f.job("x").Nodes == 0 })
	close(gate)
	require.NoError(t, receive(t, n.result))
}

func TestRunRefusesASetupThatCouldNeverWork(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	s := schedule.New(dblock.New(db.DB), schedule.Options{})
	require.ErrorIs(t, s.Run(t.Context()), dblock.ErrNotInstalled)
	require.ErrorContains(t, s.Run(t.Context()), "already been run")

	s = schedule.New(dblock.New(db.DB), schedule.Options{Owner: strings.Repeat("é", 256)})
	require.ErrorIs(t, s.Run(t.Context()), dblock.ErrInvalid)

	require.ErrorContains(t, schedule.New(dblock.New(db.DB), schedule.Options{MaxJobs: -1}).Run(t.Context()), "MaxJobs is -1")

	db.Install(2)
	require.ErrorContains(t, schedule.New(dblock.New(db.DB), schedule.Options{}).Run(t.Context()), "dblock migrate up")

	db.SetMaxOpenConns(1)
	require.ErrorContains(t, schedule.New(dblock.New(db.DB), schedule.Options{}).Run(t.Context()), "SetMaxOpenConns")
}

func TestGrantThatComesDuringAShutdownIsHandedBack(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	n := f.node(proxy.Database, schedule.Options{}, hourly("x", failing)).run()
	proxy.SetRule(func(request []byte) testdb.Fault {
		if bytes.Contains(request, []byte("proc_dm_node_claim")) {
			n.stop()
		}
		return 0
	})
	n.away.Store(true)
	f.setClock(1)
	require.NoError(t, receive(t, n.result))
	require.Equal(t, at(1), f.job("x").LastTick)
	require.Equal(t, at(1), f.job("x").NextTick)
	f.awaitHistory("x")

	f.start(hourly("x", nothing))
	f.awaitHistory("x", "1#1 succeeded")
}

func TestFullNodeLeavesTicksWaitingForRoom(t *testing.T) {
	f := setUp(t)
	var running, most atomic.Int64
	gate := make(chan struct{})
	jobs := make([]schedule.Job, 7)
	for i := range jobs {
		jobs[i] = hourly(fmt.Sprint(i), func(ctx context.Context, _ *dblock.Lease) error {
			most.Store(max(most.Load(), running.Add(1)))
			defer running.Add(-1)
			return until(gate)(ctx, nil)
		})
	}
	f.node(f.app, schedule.Options{MaxJobs: 2}, jobs...).run()
	f.setClock(1)
	f.await("two runs", func() bool { return running.Load() == 2 })
	f.setClock(2)
	f.await("every job to skip a tick", func() bool { return len(f.call("proc_dm_skips('t', NULL, NULL)")) == 7 })
	first := map[string]bool{}
	for _, run := range f.call("proc_dm_history('t', NULL, NULL)") {
		first[run["target_id"]] = true
	}
	require.Len(t, first, 2)

	close(gate)
	for _, job := range jobs {
		if id := job.Key.ID; first[id] {
			f.awaitHistory(id, "1#1 succeeded")
			f.awaitSkips(id, "2-2 held")
		} else {
			f.awaitHistory(id, "2#1 succeeded")
			f.awaitSkips(id, "1-1 late")
		}
	}
	require.EqualValues(t, 2, most.Load())
}

package schedule_test

import (
	"bytes"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestBadJobsAreRefusedWithTheReason(t *testing.T) {
	s := schedule.New(dblock.New(nil), schedule.Options{})
	require.NoError(t, s.Add(hourly("taken", nothing)))
	for reason, spoil := range map[string]func(*schedule.Job){
		"needs a type and an ID": func(j *schedule.Job) { j.Key.ID = " " },
		"two jobs are named":     func(j *schedule.Job) { j.Key.ID = "TAKEN " },
		"minute":                 func(j *schedule.Job) { j.Cron = "61 * * * *" },
		"day of month":           func(j *schedule.Job) { j.Cron = "0 0 30 2 *" },
		"in the past":            func(j *schedule.Job) { j.Cron = "0 0 0 1 1 ? 1999" },
		"no Func":                func(j *schedule.Job) { j.Func = nil },
		"TTL is 1ms":             func(j *schedule.Job) { j.TTL = time.Millisecond },
		"TTL is 9000h":           func(j *schedule.Job) { j.TTL = 9000 * time.Hour },
		"Timeout is -1s":         func(j *schedule.Job) { j.Timeout = -time.Second },
		"Attempts is -1":         func(j *schedule.Job) { j.Attempts = -1 },
		"give 1 to 2147483647":   func(j *schedule.Job) { j.Attempts = 1<<31 - 1; j.Attempts++ },
		"RetryDelay is -1s":      func(j *schedule.Job) { j.RetryDelay = -time.Second },
		"RetryDelay is 9000h":    func(j *schedule.Job) { j.RetryDelay = 9000 * time.Hour },
	} {
		job := hourly("x", nothing)
		spoil(&job)
		for _, err := range []error{s.Add(job), s.Replace(hourly("taken", nothing), job)} {
			require.ErrorIs(t, err, dblock.ErrInvalid, reason)
			require.ErrorContains(t, err, reason)
		}
	}
}

func TestJobsCanBeAddedAndReplacedDuringRun(t *testing.T) {
	f := setUp(t)
	gate := make(chan struct{})
	n := f.start(hourly("changed", nothing), hourly("moved", nothing), hourly("removed", until(gate)))
	require.NoError(t, n.Add(hourly("added", nothing)))
	require.Error(t, n.Replace(hourly("refused", nothing), hourly("bad", nil)))
	f.setClock(1)
	for _, id := range []string{"changed", "moved", "added"} {
		n.awaitEvent(id, schedule.Succeeded)
	}
	f.awaitHistory("removed", "1#1 running")

	f.setClock(1.5)
	moved := hourly("moved", nothing)
	moved.Cron = "15 * * * *"
	require.NoError(t, n.Replace(hourly("changed", failing), moved, hourly("added", nothing)))
	close(gate)
	f.awaitHistory("removed", "1#1 succeeded")

	f.setClock(2.25)
	f.awaitHistory("changed", "1#1 succeeded", "2#1 failed")
	f.awaitHistory("added", "1#1 succeeded", "2#1 succeeded")
	f.awaitHistory("moved", "1#1 succeeded", "2.25#1 succeeded")
	f.awaitHistory("removed", "1#1 succeeded")
	f.awaitHistory("refused")
}

func TestJobRemovedInAnOutageStopsAskingForItsTick(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	var tries atomic.Int64
	proxy.SetRule(func(request []byte) testdb.Fault {
		if bytes.Contains(request, []byte("proc_dm_begin_run")) {
			tries.Add(1)
			return testdb.LoseRequest
		}
		return 0
	})
	n := f.node(proxy.Database, schedule.Options{}, hourly("x", nothing)).run()
	f.setClock(1)
	f.await("the node to ask", func() bool { return tries.Load() > 0 })
	require.NoError(t, n.Replace())
	before := tries.Load()
	time.Sleep(1500 * time.Millisecond) // three of the client's longest pauses between tries
	require.LessOrEqual(t, tries.Load(), before+1, "only a request that was on its way may follow")
}

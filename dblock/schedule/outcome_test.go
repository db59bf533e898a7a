package schedule_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
)

var errBoom = errors.New("boom")

func failing(context.Context, *dblock.Lease) error { return errBoom }

func panicking(context.Context, *dblock.Lease) error { panic("boom") }

func TestEveryKindOfFailureIsRecordedAndReleasesTheLock(t *testing.T) {
	f := setUp(t)
	slow := hourly("timeout", until(nil))
	slow.Timeout = 20 * time.Millisecond
	n := f.start(hourly("error", failing), hourly("panic", panicking), slow,
		hourly("goexit", func(context.Context, *dblock.Lease) error { runtime.Goexit(); return nil }))
	details := map[string]string{
		"error": "boom", "panic": "panic: boom", "goexit": "the job's goroutine exited",
		"timeout": "the job timed out after 20ms: context deadline exceeded",
	}

	f.setClock(1)
	for id, detail := range details {
		require.EqualError(t, n.awaitEvent(id, schedule.Failed).Err, detail)
		require.Equal(t, detail, f.runs(id)[0]["detail"])
		require.Equal(t, "free", f.stored(id, "state"))
	}
	require.ErrorIs(t, n.awaitEvent("timeout", schedule.Failed).Err, schedule.ErrTimeout)
	require.Contains(t, n.logged(), "schedule_test.panicking", "the log has the panic's stack")

	f.setClock(2)
	for id := range details {
		f.awaitHistory(id, "1#1 failed", "2#1 failed")
	}
}

func TestJobThatIgnoresItsTimeoutKeepsTheLockAndIsLogged(t *testing.T) {
	f := setUp(t)
	cause, gate := make(chan error, 1), make(chan struct{})
	job := hourly("x", func(ctx context.Context, lease *dblock.Lease) error {
		<-ctx.Done()
		cause <- context.Cause(ctx)
		return until(gate)(t.Context(), lease)
	})
	job.Timeout, job.TTL = time.Millisecond, 2*shortTTL
	n := f.start(job)
	f.setClock(1)
	require.ErrorIs(t, receive(t, cause), schedule.ErrTimeout)
	f.await("the log to say so twice", func() bool { return strings.Count(n.logged(), "told to stop, and is still running") >= 2 })

	expires := f.stored("x", "expires_ms")
	f.await("a renewal", func() bool { return f.stored("x", "expires_ms") > expires })
	f.awaitHistory("x", "1#1 running")
	close(gate)
	f.awaitHistory("x", "1#1 succeeded")
}

func TestObserverAndLogAreToldOfEachRun(t *testing.T) {
	f := setUp(t)
	forced := hourly("forced", until(nil))
	forced.TTL = shortTTL
	n := f.start(hourly("good", nothing), hourly("bad", failing), forced)
	f.setClock(1)
	started := n.awaitEvent("forced", schedule.Started)
	require.Equal(t, schedule.Event{Kind: schedule.Started, Key: key("forced"), Tick: at(1), Attempt: 1}, started)
	f.call("proc_dm_force_unlock('t', 'forced')")

	for _, want := range []schedule.Event{
		{Kind: schedule.Succeeded, Key: key("good"), Tick: at(1), Attempt: 1},
		{Kind: schedule.Failed, Key: key("bad"), Tick: at(1), Attempt: 1, Err: errBoom},
		{Kind: schedule.Lost, Key: key("forced"), Tick: at(1), Attempt: 1, Err: dblock.ErrLost},
	} {
		got := n.awaitEvent(want.Key.ID, want.Kind)
		require.ErrorIs(t, got.Err, want.Err)
		require.Positive(t, got.Duration)
		want.Err, want.Duration = got.Err, got.Duration
		require.Equal(t, want, got)
		require.Contains(t, n.logged(), `msg="run `+string(want.Kind)+`" job=`+want.Key.String()+" tick=2020-03-01T01:00:00.000Z attempt=1")
	}
	f.awaitHistory("forced", "1#1 abandoned")
	require.Equal(t, "node-0", f.runs("good")[0]["owner"])
}

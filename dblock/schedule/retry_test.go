package schedule_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
)

func attempts(n int, job schedule.Job) schedule.Job {
	job.Attempts = n
	return job
}

func TestFailedTickHasItsAttemptsAcrossNodesAndNoMore(t *testing.T) {
	f := setUp(t)
	hopeless := attempts(3, hourly("hopeless", failing))
	flaky := attempts(5, hourly("flaky", func(_ context.Context, lease *dblock.Lease) error {
		if lease.Attempt() == 1 {
			panic("boom")
		}
		return nil
	}))
	f.start(hopeless, flaky)
	f.start(hopeless, flaky)
	f.setClock(1)
	f.awaitHistory("hopeless", "1#1 failed", "1#2 failed", "1#3 failed")
	f.awaitHistory("flaky", "1#1 failed", "1#2 succeeded")
	f.setClock(2)
	f.awaitHistory("hopeless", "1#1 failed", "1#2 failed", "1#3 failed", "2#1 failed", "2#2 failed", "2#3 failed")
	f.awaitHistory("flaky", "1#1 failed", "1#2 succeeded", "2#1 failed", "2#2 succeeded")
}

func TestNoNodeRetriesBeforeTheDelay(t *testing.T) {
	f := setUp(t)
	const work, delay = 200 * time.Millisecond, 500 * time.Millisecond
	job := attempts(2, hourly("x", func(context.Context, *dblock.Lease) error {
		time.Sleep(work)
		return errBoom
	}))
	job.RetryDelay = delay
	f.start(job)
	f.start(job)
	f.setClock(1)
	f.awaitHistory("x", "1#1 failed", "1#2 failed")
	runs := f.runs("x")
	require.GreaterOrEqual(t, runs[1].Int("started_ms")-runs[0].Int("started_ms"), (work + delay).Milliseconds())
	require.Equal(t, "free", f.stored("x", "state"), "no delay follows the last attempt")
}

func TestSurvivorRerunsADeadHoldersTickWithoutWaitingForTheNext(t *testing.T) {
	f := setUp(t)
	f.start(attempts(2, hourly("x", nothing)), hourly("once", nothing))
	f.setClock(0.95)
	f.begin("once", 1, dblock.WithTTL(shortTTL))
	f.begin("x", 1, dblock.WithTTL(shortTTL), dblock.WithAttempts(2))
	f.setClock(1)
	f.awaitHistory("x", "1#1 abandoned", "1#2 succeeded")

	f.awaitHistory("once", "1#1 abandoned")
	f.setClock(2)
	f.awaitHistory("once", "1#1 abandoned", "2#1 succeeded")
}

func TestNodeThatStartsLaterRerunsADeadHoldersTick(t *testing.T) {
	f := setUp(t)
	f.begin("x", 0, dblock.WithTTL(500*time.Millisecond), dblock.WithAttempts(2))
	f.start(attempts(2, hourly("x", nothing)))
	f.awaitHistory("x", "0#1 abandoned", "0#2 succeeded")
}

func TestTickBegunBeforeAPauseIsRerunAfterIt(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.begin("x", 0, dblock.WithAttempts(2)).Release(t.Context()))
	f.call("proc_dm_pause('t', 'x', '')")
	f.start(attempts(2, hourly("x", nothing)))
	f.setClock(1)
	f.awaitSkips("x", "1-1 paused")
	f.awaitHistory("x", "0#1 failed")
	f.call("proc_dm_resume('t', 'x')")
	f.awaitHistory("x", "0#1 failed", "0#2 succeeded")
}

func TestRetryGoesToANodeOnWhichTheTickHasNotFailed(t *testing.T) {
	f := setUp(t)
	// The healthy node is busy at the tick, so the first attempt is the broken one's.
	gate := make(chan struct{})
	healthy := f.node(f.app, schedule.Options{MaxJobs: 1}, attempts(4, hourly("x", nothing)), hourly("busy", until(gate))).run()
	f.call("proc_dm_trigger('t', 'busy', NULL)")
	healthy.awaitEvent("busy", schedule.Started)
	failure := make(chan struct{})
	broken := f.start(attempts(4, hourly("x", func(ctx context.Context, _ *dblock.Lease) error {
		return errors.Join(errBoom, until(failure)(ctx, nil))
	})))
	f.setClock(1)
	broken.awaitEvent("x", schedule.Started)
	close(gate)
	healthy.awaitEvent("busy", schedule.Succeeded)
	close(failure)

	f.awaitHistory("x", "1#1 failed", "1#2 succeeded")
	require.Len(t, broken.reported("x", schedule.Started), 1)
}

func TestNoAttemptStartsLaterThanMaxLate(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.begin("x", 0, dblock.WithAttempts(2)).Release(t.Context()))
	job := attempts(2, hourly("x", nothing))
	job.MaxLate = 20 * time.Minute
	f.start(job)
	f.setClock(1)
	f.awaitHistory("x", "0#1 failed", "1#1 succeeded")
}

package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

const (
	maxRunningHooks = 16
	// maxHooks counts those that wait their turn too.
	maxHooks    = maxRunningHooks + 1000
	hookTimeout = time.Minute
	// hookGrace is the time that hooks get after the last job, though the shutdown timeout is over.
	hookGrace = 2 * time.Second
)

// hooks are the runs of --on-failure. They go on beside the schedule, which never waits for one.
type hooks struct {
	// ctx ends when they are to be killed.
	ctx  context.Context
	kill context.CancelCauseFunc
	// Each holds one of accepted until it has ended, and one of running for its turn.
	accepted, running *semaphore.Weighted
}

func newHooks() hooks {
	ctx, kill := context.WithCancelCause(context.Background())
	return hooks{ctx, kill, semaphore.NewWeighted(maxHooks), semaphore.NewWeighted(maxRunningHooks)}
}

// finish lets hooks run until ctx ends, then kills and drops the rest, and accepts no more.
func (h hooks) finish(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { h.kill(errors.New("dblock is shutting down")) })()
	_ = h.accepted.Acquire(context.Background(), maxHooks) // only a context can make it fail
}

func (d *daemon) startHook(e schedule.Event) {
	drop := func(why error) {
		d.metrics.hooksDropped.Inc()
		d.log.Error("--on-failure was dropped", "job", e.Key.String(), "error", why.Error())
	}
	h := d.hooks
	if !h.accepted.TryAcquire(1) {
		drop(errors.New("too many others are waiting"))
		return
	}
	go func() {
		defer h.accepted.Release(1)
		if h.running.Acquire(h.ctx, 1) != nil {
			drop(context.Cause(h.ctx))
			return
		}
		defer h.running.Release(1)
		if err := d.runHook(h.ctx, e); err != nil {
			d.log.Error("--on-failure failed", "job", e.Key.String(), "error", err.Error())
		}
	}()
}

// runHook passes what it knows in variables and as input, never in the shell line.
func (d *daemon) runHook(ctx context.Context, e schedule.Event) error {
	ctx, cancel := context.WithTimeoutCause(ctx, hookTimeout, fmt.Errorf("it ran for %v", hookTimeout))
	defer cancel()
	failed, _ := errors.AsType[job.Failure](e.Err)
	cause := e.Err
	if failed.Record { // the hook has the output as its input
		cause = failed.Err
	}
	run := job.Run{Key: e.Key, Tick: e.Tick, Attempt: e.Attempt}
	spec := process.Spec{
		Args:  process.Shell("", d.OnFailure),
		Env:   run.Environ("DBLOCK_ERROR=" + plain.Text(fmt.Sprintf("%.1024s", cause))),
		Stdin: bytes.NewReader(failed.Output),
	}
	defer d.capture(e.Key.String()+" on-failure", &spec)()
	p, err := process.Start(spec)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, p.Kill)()
	switch exit := p.Wait(); {
	case exit.Code == 0:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("it was killed: %w", context.Cause(ctx))
	default:
		return job.ExitError{Exit: exit}
	}
}

package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

const (
	// maxHooks run at once, and maxWaitingHooks more wait their turn.
	maxHooks        = 16
	maxWaitingHooks = 1000
	hookTimeout     = time.Minute
	// hookGrace is the time that hooks get after the last job, though the shutdown timeout is over.
	hookGrace = 2 * time.Second
)

var errHookShutdown = errors.New("dblock is shutting down")

// hooks are the runs of --on-failure. They go on beside the schedule, which never waits for one.
type hooks struct {
	// ctx ends when they are to be killed.
	ctx     context.Context
	kill    context.CancelCauseFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	waiting chan schedule.Event
	closed  bool
}

func (d *daemon) startHooks() {
	h := &d.hooks
	h.ctx, h.kill = context.WithCancelCause(context.Background())
	h.waiting = make(chan schedule.Event, maxWaitingHooks)
	for range maxHooks {
		h.workers.Go(func() {
			for e := range h.waiting {
				if h.ctx.Err() != nil {
					d.dropHook(e, errHookShutdown)
				} else if err := d.runHook(h.ctx, e); err != nil {
					d.log.Error("--on-failure failed", "job", e.Key.String(), "error", err.Error())
				}
			}
		})
	}
}

func (d *daemon) queueHook(e schedule.Event) {
	d.hooks.mu.Lock()
	defer d.hooks.mu.Unlock()
	if d.hooks.closed {
		d.dropHook(e, errHookShutdown)
		return
	}
	select {
	case d.hooks.waiting <- e:
	default:
		d.dropHook(e, fmt.Errorf("%d others are waiting", maxWaitingHooks))
	}
}

func (d *daemon) dropHook(e schedule.Event, why error) {
	d.metrics.hooksDropped.Inc()
	d.log.Error("--on-failure was dropped", "job", e.Key.String(), "error", why.Error())
}

// finishHooks lets hooks run until the deadline or a second signal, and then kills and drops the rest.
func (d *daemon) finishHooks(deadline time.Time) {
	h := &d.hooks
	h.mu.Lock()
	h.closed = true
	close(h.waiting)
	h.mu.Unlock()

	allowed, cancel := context.WithTimeout(d.abort, max(time.Until(deadline), hookGrace))
	defer cancel()
	context.AfterFunc(allowed, func() { h.kill(errHookShutdown) })
	h.workers.Wait()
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

package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

const (
	maxHooks    = 16
	hookTimeout = time.Minute
)

// hooks are the runs of --on-failure, each of which holds a slot.
type hooks struct{ slots chan struct{} }

// wait returns when no hook runs, and lets no more start.
func (h hooks) wait() {
	for range maxHooks {
		h.slots <- struct{}{}
	}
}

// startHook runs --on-failure beside the schedule. The job waits only if every slot is taken.
func (d *daemon) startHook(e schedule.Event) {
	d.hooks.slots <- struct{}{}
	go func() {
		defer func() { <-d.hooks.slots }()
		if err := d.runHook(e); err != nil {
			d.log.Error("--on-failure failed", "job", e.Key.String(), "error", err.Error())
		}
	}()
}

// runHook passes what it knows in variables and as input, never in the shell line.
func (d *daemon) runHook(e schedule.Event) error {
	failed, _ := errors.AsType[job.Failure](e.Err)
	cause := e.Err
	if failed.Record { // the hook has the output as its input
		cause = failed.Err
	}
	spec := process.Spec{
		Args:   process.Shell("", d.OnFailure),
		Env:    job.Environ([]string{"DBLOCK_ERROR=" + plain.Text(fmt.Sprintf("%.1024s", cause))}, e.Key, e.Tick, e.Attempt),
		Stdin:  bytes.NewReader(failed.Output),
		KillAt: time.Now().Add(hookTimeout),
	}
	ctx, cancel := context.WithDeadline(context.Background(), spec.KillAt)
	defer cancel()
	defer d.capture(ctx, e.Key.String()+" on-failure", &spec)()
	p, err := process.Start(spec)
	if err != nil {
		return err
	}
	if exit := p.Wait(); exit.Expired {
		return fmt.Errorf("it was killed after %v", hookTimeout)
	} else if exit.Code != 0 {
		return job.ExitError{Exit: exit}
	}
	return nil
}

// Package job runs a command as the job of a lease: for the daemon, or once in the foreground.
package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
	"github.com/mysqldblock/mysql-dblock/internal/timeline"
)

// ExitFailure is the exit status of dblock's own failures.
const ExitFailure = 125

// ErrTimeout is why a command that ran for its Timeout was stopped.
var ErrTimeout = errors.New("timed out")

// Command is a command and the terms that it runs on.
type Command struct {
	// Spec.Env is added to this process's environment.
	process.Spec
	// TTL is the lease's time to live.
	TTL time.Duration
	// Timeout stops the command after this long, unless it is zero.
	Timeout time.Duration
	// Grace is the time from SIGTERM to SIGKILL. The end of the lease can shorten it.
	Grace time.Duration
	// OutliveLease lets the command finish though the lease is lost.
	OutliveLease bool
	// Started, if set, is called once the command runs.
	Started func(*process.Process)
}

// Run runs the command until it ends, or stops it when ctx does. The error is
// nil only if it exited with status 0, by itself or in spite of a cancel.
func (c Command) Run(ctx context.Context, lease *dblock.Lease) (process.Exit, error) {
	life := timeline.Of(c.TTL)
	killAt := func() time.Time {
		if c.OutliveLease {
			return time.Time{}
		}
		return lease.Deadline().Add(-life.KillLeft())
	}
	run := Run{Key: lease.Key(), Token: lease.Token(), Attempt: lease.Attempt(), Tick: lease.Tick(), Triggered: lease.Triggered()}
	spec := c.Spec
	spec.Env, spec.KillAt = run.Environ(c.Env...), killAt()
	p, err := process.Start(spec)
	if err != nil {
		return process.Exit{}, err
	}
	if c.Started != nil {
		c.Started(p)
	}
	exited := make(chan process.Exit, 1)
	go func() { exited <- p.Wait() }()

	// The watcher holds the deadline too, for when this process is stopped.
	follow := time.NewTicker(life.Follow())
	defer follow.Stop()
	var timeout, kill <-chan time.Time
	if c.Timeout > 0 {
		timeout = time.After(c.Timeout)
	}
	var why error // It stays nil for a command that had exited by itself, whose outcome is its own.
	var graceEnds time.Time
	// A second reason sends no second SIGTERM, but can bring the kill forward.
	stop := func(reason error, grace time.Duration) {
		first := graceEnds.IsZero()
		if first && p.Terminate() {
			why = reason
		}
		if ends := time.Now().Add(grace); first || ends.Before(graceEnds) {
			graceEnds, kill = ends, time.After(grace)
		}
	}

	// A command that outlives its lease also outlives ctx, and must still hear of a cancel.
	cancellation := bridge.Cancellation(lease)
	for ended, cancelled := ctx.Done(), cancellation.Done(); ; {
		select {
		case <-follow.C:
			if next := killAt(); !next.Equal(spec.KillAt) {
				spec.KillAt = next
				p.KillAt(next)
			}
		case <-timeout:
			stop(fmt.Errorf("%w after %v", ErrTimeout, c.Timeout), c.Grace)
		case <-cancelled:
			cancelled = nil
			stop(context.Cause(cancellation), c.Grace)
		case <-ended:
			ended = nil
			if cause := context.Cause(ctx); !errors.Is(cause, dblock.ErrLost) {
				stop(cause, c.Grace)
			} else if !c.OutliveLease {
				stop(cause, min(c.Grace, life.CancelLeft())) // after a forced unlock, a successor may be running already
			}
		case <-kill:
			p.Kill()
		case exit := <-exited:
			if why == nil && exit.Expired {
				why = fmt.Errorf("%w: %q could not be renewed in time", dblock.ErrLost, lease.Key())
			}
			return exit, explain(exit, why)
		}
	}
}

func explain(exit process.Exit, why error) error {
	switch {
	case exit.Code == 0 && errors.Is(why, dblock.ErrCancelled):
		return nil
	case why != nil:
		return fmt.Errorf("%w: the command was stopped (%v)", why, exit)
	case exit.Code != 0:
		return ExitError{exit}
	}
	return nil
}

// End records a command's result before its job returns. The database then says whether the grant
// still stood, and a renewal that came too late is no loss. Lease.Run reports an end that fails again.
func End(ctx context.Context, lease *dblock.Lease, result error) { _ = lease.End(ctx, result) }

// ExitError is a command that failed by itself.
type ExitError struct{ process.Exit }

func (e ExitError) Error() string { return e.String() }

// Package job runs a command as the job of a lease: for the daemon, or once in the foreground.
package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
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

// WithTimeout returns a context that ends at about the time that the command is stopped.
func (c Command) WithTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, c.Timeout)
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
	spec := c.Spec
	spec.Env = append(Environ(c.Env, lease.Key(), lease.Tick(), lease.Attempt()), "DBLOCK_TOKEN="+strconv.FormatInt(lease.Token(), 10))
	spec.KillAt = killAt()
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
	var why error
	var graceEnds time.Time
	// A second reason sends no second SIGTERM, but can bring the kill forward.
	stop := func(reason error, grace time.Duration) {
		if ends := time.Now().Add(grace); why == nil || ends.Before(graceEnds) {
			graceEnds, kill = ends, time.After(grace)
		}
		if why == nil {
			why = reason
			p.Terminate()
		}
	}

	for cancelled := ctx.Done(); ; {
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

// ExitError is a command that failed by itself.
type ExitError struct{ process.Exit }

func (e ExitError) Error() string { return e.String() }

// Environ is this process's environment without the DSN, then more, then what describes a run.
func Environ(more []string, key dblock.Key, tick time.Time, attempt int) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.EqualFold(name, connect.EnvDSN)
	})
	tickMS := ""
	if !tick.IsZero() {
		tickMS = strconv.FormatInt(tick.UnixMilli(), 10)
	}
	return append(append(env, more...),
		"DBLOCK_TYPE="+key.Type, "DBLOCK_ID="+key.ID, "DBLOCK_TICK="+tickMS, "DBLOCK_ATTEMPT="+strconv.Itoa(attempt))
}

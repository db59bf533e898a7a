package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

// askTime bounds the retries of one request for the lock, so that a server that has fallen silent is an error soon.
const askTime = 10 * time.Second

// once is a command to run in the foreground, under a lock.
type once struct {
	key     dblock.Key
	command job.Command
	// The tick is the current one of ticks, or else fixedTick, which may be zero.
	ticks     *cron.Schedule
	fixedTick time.Time

	wait, minHold time.Duration
	attempts      int
	owner         string
	refusedStatus uint8
	verbose       bool
}

func (a *app) runOnce(o once) error {
	db, err := a.Open(briefLockWait)
	if err != nil {
		return err
	}
	var exit process.Exit
	if err = db.Check(context.Background()); err == nil {
		process.ReapOrphans()
		exit, err = o.runTicks(catchSignals(), dblock.New(db.DB))
	}
	_ = db.Close() // conclude may not return, and the server would log each connection as aborted
	return o.conclude(exit, err)
}

// runTicks runs an earlier tick that is unfinished, and then its own. The result is that of the last command run.
func (o once) runTicks(ctx context.Context, locks *dblock.Client) (exit process.Exit, result error) {
	tick, err := o.tick(ctx, locks)
	if err != nil {
		return exit, err
	}
	for ran := false; ; ran = true {
		lease, err := o.begin(ctx, locks, tick)
		if _, refused := errors.AsType[*dblock.Refusal](err); refused && ran {
			o.report("%v", err)
			return exit, result
		} else if err != nil {
			return process.Exit{}, err
		}
		exit, result = o.run(ctx, lease)
		if lease.Tick().UnixMilli() == tick.UnixMilli() || exit.Interrupted || ctx.Err() != nil || errors.Is(result, dblock.ErrLost) {
			return exit, result
		}
		if result != nil {
			say("the earlier tick %s failed: %v", formatTime(lease.Tick()), result)
		}
		o.wait = max(o.wait, o.minHold) // or the hold of that run would cost this one its tick
	}
}

func (o once) tick(ctx context.Context, locks *dblock.Client) (time.Time, error) {
	if o.ticks == nil {
		return o.fixedTick, nil
	}
	now, err := locks.Now(ctx)
	if err != nil {
		return time.Time{}, err
	}
	tick := currentTick(o.ticks, now)
	if tick.IsZero() {
		return tick, fmt.Errorf("--schedule %q has not fired yet: its first tick is %s", o.ticks, formatTime(o.ticks.Next(now)))
	}
	return tick, nil
}

// currentTick is the latest tick at or before now, or the next if that is
// near: this host's cron may fire early. It is zero before the first tick.
func currentTick(ticks *cron.Schedule, now time.Time) time.Time {
	last, next := ticks.Prev(now), ticks.Next(now)
	if allowance := min(time.Minute, next.Sub(last)/2); !next.IsZero() && next.Sub(now) <= allowance {
		return next
	}
	return last
}

func (o once) begin(ctx context.Context, locks *dblock.Client, tick time.Time) (*dblock.Lease, error) {
	options := []dblock.Option{dblock.WithTTL(o.command.TTL), dblock.WithMinHold(o.minHold), dblock.WithAttempts(o.attempts)}
	if o.owner != "" {
		options = append(options, dblock.WithOwner(o.owner))
	}
	ask := func(limit time.Duration, more ...dblock.Option) (*dblock.Lease, error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return locks.BeginRun(ctx, o.key, tick, append(options, more...)...)
	}
	lease, err := ask(askTime)
	// A waiter sits out a stall too. It does not wait for a wrong setup, such as a read-only server, to mend itself.
	if o.wait == 0 || (!errors.Is(err, dblock.ErrHeld) && !errors.Is(err, dblock.ErrPaused) && !errors.Is(err, context.DeadlineExceeded)) {
		return lease, err
	}
	o.report("%v: waiting", err)
	if lease, err = ask(o.wait, dblock.WithWait()); errors.Is(err, context.DeadlineExceeded) {
		return ask(askTime) // tells a refusal from an outage
	}
	return lease, err
}

func (o once) run(signals context.Context, lease *dblock.Lease) (exit process.Exit, err error) {
	o.report("running under %q: token %d, tick %s, attempt %d", o.key, lease.Token(), formatTime(lease.Tick()), lease.Attempt())
	command := o.command
	command.Attached, command.Stdout, command.Stderr = true, os.Stdout, os.Stderr
	if command.Stdin == nil {
		command.Stdin = os.Stdin
	}
	// From its start the command gets dblock's signals itself, so they must not cancel the job as well.
	command.Started = func(p *process.Process) {
		if signals.Err() != nil {
			p.Terminate()
		}
	}
	ctx, hurry := context.WithCancel(context.Background())
	defer hurry()
	succeeded := false
	err = lease.Run(ctx, func(ctx context.Context, lease *dblock.Lease) (err error) {
		defer func() { context.AfterFunc(signals, hurry) }() // a signal cuts short the retries of the release
		if signals.Err() != nil {
			return context.Cause(signals)
		}
		exit, err = command.Run(ctx, lease)
		succeeded = err == nil
		return err
	})
	if succeeded && errors.Is(err, dblock.ErrLost) {
		err = fmt.Errorf("the command succeeded, but perhaps not alone: %w", err)
	} else if succeeded && err != nil {
		err = fmt.Errorf("the command succeeded, but that may not be recorded: %w", err)
	}
	o.report("ended %q: %v", o.key, cmp.Or[any](err, exit))
	return exit, err
}

// conclude turns the outcome into dblock's exit.
func (o once) conclude(exit process.Exit, err error) error {
	_, refused := errors.AsType[*dblock.Refusal](err)
	_, failed := errors.AsType[job.ExitError](err)
	_, onlyFailed := err.(job.ExitError) //nolint:errorlint // wrapped, it has something of dblock's with it
	stopped, signalled := errors.AsType[interrupted](err)
	switch {
	case errors.Is(err, dblock.ErrExhausted):
		return exitError{1, fmt.Errorf("%w: it is exhausted; a higher --attempts runs it again", err)}
	case refused:
		o.report("%v", err)
		return exitError{status: int(o.refusedStatus)}
	case errors.Is(err, dblock.ErrLost):
		return err
	case errors.Is(err, job.ErrTimeout):
		return exitError{exitTimeout, err}
	case errors.Is(err, process.ErrNotFound):
		return exitError{exitNotFound, err}
	case errors.Is(err, process.ErrNotExecutable):
		return exitError{exitNotExecutable, err}
	case signalled:
		return stopped.die()
	case err != nil && !failed:
		return err
	case err != nil && !onlyFailed:
		say("%v", err)
	}
	exit.Mirror()
	return nil
}

func (o once) report(format string, args ...any) {
	if o.verbose {
		say(format, args...)
	}
}

package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
	"github.com/mysqldblock/mysql-dblock/internal/cli/show"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// askTime bounds the retries of one request for the lock, so that a server that has fallen silent is an error soon.
const askTime = 10 * time.Second

// The causes with which a request for the lock is given up, besides a signal.
var (
	errOutOfTime = errors.New("out of time")
	errStopped   = errors.New("the command for an earlier tick was interrupted")
)

// Once is a command to run in the foreground, under a lock.
type Once struct {
	Key     dblock.Key
	Command Command
	// The tick is the current one of Schedule, or else Tick, which may be zero.
	Schedule *cron.Schedule
	Tick     time.Time
	// LastTick stands for the latest tick that failed, was abandoned or was skipped.
	LastTick bool
	// Rerun runs Tick once more, though it is exhausted or a later one has begun.
	Rerun bool
	// Triggered gives the command the time at which it starts in place of a tick, and uses none up.
	Triggered bool

	Wait, MinHold time.Duration
	Attempts      int
	Owner         string
	// RecordOutput keeps the end of a failed command's output in its history.
	RecordOutput bool
	// Report is told of each step, and Warn of what the user should know in any case.
	Report, Warn func(format string, args ...any)
}

// foreground is a Once under way.
type foreground struct {
	Once
	locks   *dblock.Client
	signals context.Context
	// visiting is the bookkeeping that goes on beside the command.
	visiting sync.WaitGroup
	// last is the latest command that ran, if any has.
	last *ran
}

type ran struct {
	exit process.Exit
	err  error
	// final is set if no other command is to follow.
	final bool
}

// Run runs the command, first for an earlier tick if one is unfinished. The result is that of the last command run.
func (o Once) Run(source connect.Flags) (process.Exit, error) {
	db, err := source.Open(connect.BriefWaits())
	if err != nil {
		return process.Exit{}, err
	}
	defer func() { _ = db.Close() }()
	started := time.Now()
	waitEnds := started.Add(o.Wait)
	if err := db.Await(context.Background(), waitEnds, func(err error) { o.Report("%v: waiting", err) }); err != nil {
		return process.Exit{}, fmt.Errorf("%q was not run: %w", o.Key, err)
	}
	process.ReapOrphans()
	signals, stop := catchSignals()
	defer stop()
	f := &foreground{Once: o, locks: dblock.New(db.DB), signals: signals}
	ctx, cancel := context.WithTimeoutCause(f.signals, max(askTime, time.Until(waitEnds)), errOutOfTime)
	defer cancel()
	if f.Tick, err = o.tick(ctx, f.locks, min(time.Since(started), o.Wait)); err != nil {
		return process.Exit{}, err
	}
	f.visit(wire.Moment, false) // the command waits for this one, and a later one makes up for it
	exit, err := f.conclude(f.askAndWait(waitEnds))
	if f.visiting.Wait(); errors.Is(err, dblock.ErrHeld) || errors.Is(err, dblock.ErrPaused) {
		f.visit(askTime, true)
	}
	if f.last == nil && !refused(err) {
		o.Report("handing back any grant of %q", o.Key)
	}
	if !Settle(context.Background(), f.locks) {
		o.Warn("the database did not confirm that the request was withdrawn: if it was granted, %q is held for %v", o.Key, o.Command.TTL)
	}
	if refusal, ok := errors.AsType[*dblock.Refusal](err); ok && refusal.Superseded {
		return exit, f.superseded()
	}
	return exit, err
}

// Settle waits a while for requests that were given up to be withdrawn, and reports whether all were.
// By then the server has itself ended any that was waiting for a lock.
func Settle(ctx context.Context, locks *dblock.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, connect.BriefWait)
	defer cancel()
	return bridge.Pool(locks).Wait(ctx)
}

func (f *foreground) askAndWait(waitEnds time.Time) error {
	err := f.ask(askTime)
	if f.Wait == 0 || !f.worthWaiting(err) {
		return err
	}
	f.Report("%v: waiting", cmp.Or(err, dblock.ErrHeld))
	err = f.ask(time.Until(waitEnds), dblock.WithWait())
	waited, _ := errors.AsType[wire.WaitError](err)
	switch {
	case !errors.Is(err, errOutOfTime) || waited.Failure != nil:
	case waited.Refusal != nil:
		return fmt.Errorf("the wait of %v ran out: %w", f.Wait, waited.Refusal)
	case f.worthWaiting(err):
		return f.ask(askTime) // a short wait has ended before any answer
	}
	return err
}

// worthWaiting is true of a stall too. A wrong setup, such as a read-only server, does not mend itself.
func (f *foreground) worthWaiting(err error) bool {
	settled := []error{dblock.ErrDone, dblock.ErrExhausted, dblock.ErrLost, dblock.ErrReadOnly, dblock.ErrNotInstalled, dblock.ErrInvalid}
	_, barred := errors.AsType[fleet.Refusal](err)
	return !barred && f.signals.Err() == nil && (f.last == nil || !f.last.final) &&
		!slices.ContainsFunc(settled, func(target error) bool { return errors.Is(err, target) })
}

// ask runs the command if it gets the lock within limit.
func (f *foreground) ask(limit time.Duration, options ...dblock.Option) error {
	options = append(options, dblock.WithTTL(f.Command.TTL), dblock.WithMinHold(f.MinHold), dblock.WithAttempts(f.Attempts))
	if f.Owner != "" {
		options = append(options, dblock.WithOwner(f.Owner))
	}
	if f.Triggered {
		options = append(options, bridge.Triggered(time.UTC)) // the command gets it in epoch milliseconds
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	// A command gets dblock's signals itself, so ctx ends only while none runs.
	var running sync.Mutex
	giveUp := func(cause error) {
		running.Lock()
		defer running.Unlock()
		cancel(cause)
	}
	defer context.AfterFunc(f.signals, func() { giveUp(context.Cause(f.signals)) })()
	timer := time.AfterFunc(limit, func() { giveUp(errOutOfTime) })
	defer timer.Stop()

	return f.do(ctx, options, func(held context.Context, lease *dblock.Lease) error {
		running.Lock()
		defer running.Unlock()
		timer.Stop()
		if cause := cmp.Or(context.Cause(f.signals), context.Cause(ctx)); cause != nil {
			cancel(cause)
			return cause
		}
		earlier := !lease.Triggered() && lease.Tick().UnixMilli() != f.Tick.UnixMilli()
		if !earlier {
			f.visiting.Go(func() { f.visit(askTime, false) })
		}
		exit, err := f.run(held, lease)
		stopped := exit.Interrupted || f.signals.Err() != nil
		f.last = &ran{exit, err, stopped || !earlier}
		switch {
		case earlier && stopped:
			cancel(errStopped)
		case earlier && err != nil && !errors.Is(err, dblock.ErrLost):
			f.Warn("the earlier tick %s failed: %v", show.Time(lease.Tick()), err)
			fallthrough
		case earlier:
			timer.Reset(max(limit, askTime) + f.MinHold)
		}
		return err
	})
}

func (f *foreground) do(ctx context.Context, options []dblock.Option, job func(context.Context, *dblock.Lease) error) error {
	if !f.Rerun {
		return f.locks.DoTick(ctx, f.Key, f.Tick, job, options...)
	}
	lease, err := fleet.New(f.locks).Rerun(ctx, f.Key, show.Local(f.Tick), options...)
	if err != nil {
		return err
	}
	return lease.Run(ctx, job)
}

func (f *foreground) run(ctx context.Context, lease *dblock.Lease) (process.Exit, error) {
	f.Report("running under %q: token %d, tick %s, attempt %d", f.Key, lease.Token(), show.Time(lease.Tick()), lease.Attempt())
	command := f.Command
	command.Attached, command.Stdout, command.Stderr = true, os.Stdout, os.Stderr
	if command.Stdin == nil {
		command.Stdin = os.Stdin
	}
	command.Started = func(p *process.Process) {
		if f.signals.Err() != nil { // it came too early to be passed on
			p.Terminate()
		}
	}
	var exit process.Exit
	var err error
	if f.RecordOutput {
		exit, err = f.runRecorded(ctx, lease, command)
	} else {
		exit, err = command.Run(ctx, lease)
		End(ctx, lease, err)
	}
	f.Report("ended %q: %v", f.Key, cmp.Or[any](err, exit))
	return exit, err
}

// conclude says how the request bears on the last command, if one ran.
func (f *foreground) conclude(err error) (process.Exit, error) {
	switch last := f.last; {
	case last == nil && errors.Is(err, errOutOfTime):
		return process.Exit{}, fmt.Errorf("%q was not run: %w", f.Key, err)
	case last == nil:
		return process.Exit{}, err
	case errors.Is(err, dblock.ErrLost) && last.err == nil:
		return last.exit, fmt.Errorf("the command succeeded, but perhaps not alone: %w", err)
	case errors.Is(err, dblock.ErrLost):
		return last.exit, err
	case refused(err), errors.Is(err, errStopped):
		return last.exit, last.err
	case err != nil && last.err == nil && last.final:
		return last.exit, fmt.Errorf("the command succeeded, but that may not be recorded: %w", err)
	default:
		return last.exit, err
	}
}

func refused(err error) bool {
	_, ok := errors.AsType[*dblock.Refusal](err)
	return ok
}

package schedule

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A job that was told to stop, and has not, is logged after firstNag and then ever less often.
const firstNag, lastNag = time.Second, time.Minute

// startedWait is the longest that a run waits for its Started event to be observed.
const startedWait = time.Second

// start runs a step's grant.
func (n *node) start(s *step, e *entry) {
	grant, attempts := *s.Grant, 1
	if s.Claim != nil {
		attempts = int(s.Claim.Attempts)
	}
	if grant.Tick.IsZero() {
		grant.TriggeredAt = inZone(time.UnixMilli(s.Granted), e, s.Row.Plan)
	} else {
		grant.Tick = inZone(grant.Tick, e, s.Row.Plan)
	}
	grant.End = func(ctx context.Context) (bool, wire.Doubt) { return n.end(ctx, s) }
	lease := bridge.Adopt(n.locks, grant, dblock.WithTTL(s.entry.TTL), dblock.WithAttempts(attempts), dblock.WithRetryDelay(e.RetryDelay))
	n.running[e.lock] = lease
	if s.Claim == nil { // the trigger has left the row due
		n.all.by(time.Now())
	}
	event := Event{Key: e.Key, Tick: s.Grant.Tick, Attempt: grant.Attempt}
	go n.execute(e, lease, event, func(err error, cutShort bool) {
		n.post(func() { n.ended(s, err, cutShort) })
	})
}

// inZone is t in the zone that the fleet follows, which is the node's own unless that reads otherwise.
func inZone(t time.Time, e *entry, plan *decide.Plan) time.Time {
	own, planned := t.In(e.ticks.Zone()), t.In(plan.Timetable.Current().Location())
	if own.Format(time.DateTime) == planned.Format(time.DateTime) {
		return own
	}
	return planned
}

// ended is the event of a run whose lease is over.
func (n *node) ended(s *step, err error, cutShort bool) {
	delete(n.running, s.entry.lock)
	if cutShort {
		n.result = ErrShutdown
	}
	if j := n.jobs[s.entry.lock]; j != nil && err != nil && !s.Grant.Tick.IsZero() {
		j.failed = s.Grant.Tick.UnixMilli()
	}
	if err != nil || s.Claim == nil || s.Claim.Next <= n.clockAtMost() { // something may be waiting
		n.all.by(time.Now())
	}
}

// execute runs one attempt and reports how it went. cutShort is whether the job outlasted ShutdownTimeout.
func (n *node) execute(e *entry, lease *dblock.Lease, event Event, done func(err error, cutShort bool)) {
	var start time.Time
	var cutShort bool
	// All that follows the job is deferred, so that it also follows a panic or runtime.Goexit.
	err := errors.New("the job's goroutine exited")
	defer func() {
		var more []any
		if value := recover(); value != nil { // Run has recorded it
			err, more = fmt.Errorf("panic: %v", value), []any{"stack", string(debug.Stack())}
		}
		if !errors.Is(err, wire.ErrNotStarted) {
			event.Kind, event.Duration, event.Err = outcome(err), time.Since(start), err
			n.emit(event, more...)
		}
		done(err, cutShort)
	}()
	err = lease.Run(n.work, func(ctx context.Context, lease *dblock.Lease) error {
		defer func() { cutShort = n.work.Err() != nil }()
		start, event.Kind = time.Now(), Started
		if observed := n.emit(event); observed != nil {
			select {
			case <-observed:
			case <-time.After(startedWait):
			}
		}
		return n.callJob(ctx, e, lease, event.Tick)
	})
}

// callJob applies the timeout, and has the history say why a cancelled job failed.
func (n *node) callJob(ctx context.Context, e *entry, lease *dblock.Lease, tick time.Time) error {
	if e.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, e.Timeout, fmt.Errorf("%w after %v", ErrTimeout, e.Timeout))
		defer cancel()
	}
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() { n.nag(ctx, e.Key, tick, returned) })()

	err := e.Func(ctx, lease)
	cause := context.Cause(ctx)
	if err == nil || cause == nil || errors.Is(err, cause) || errors.Is(cause, dblock.ErrLost) { // Run adds a loss itself, if it was one
		return err
	}
	return fmt.Errorf("%w: %w", cause, err)
}

func (n *node) nag(ctx context.Context, key dblock.Key, tick time.Time, returned <-chan struct{}) {
	for told, pause := time.Now(), firstNag; ; pause = min(2*pause, lastNag) {
		select {
		case <-returned:
			return
		case <-time.After(pause):
		}
		n.warn(key, "the job was told to stop, and is still running", tickAttr(tick),
			"why", context.Cause(ctx).Error(), "for", time.Since(told).Round(time.Second))
	}
}

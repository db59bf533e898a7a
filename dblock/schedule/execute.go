package schedule

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A job that was told to stop, and has not, is logged after firstNag and then ever less often.
const firstNag, lastNag = time.Second, time.Minute

// start runs a step's grant. The caller holds mu.
func (n *node) start(s *step) {
	t, r, attempts := s.task, &run{}, 1
	if s.Claim != nil {
		attempts = int(s.Claim.Attempts)
	}
	var ended int64
	grant := *s.Grant
	grant.End = func(ctx context.Context) (bool, wire.Doubt) {
		return n.ends.add(ctx, s.entry.lock, fleet.Ending{Key: s.Key, Token: grant.Token, Ended: ended})
	}
	r.lease = bridge.Adopt(n.locks, grant, dblock.WithTTL(s.TTL), dblock.WithAttempts(attempts), dblock.WithRetryDelay(t.RetryDelay))
	ctx, cancel := context.WithCancelCause(n.work)
	r.cancel, t.run = cancel, r
	n.running++

	go n.execute(ctx, t.entry, r.lease, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		r.returned, ended = true, n.clock.atMost()
		n.cutShort = n.cutShort || n.work.Err() != nil
	}, func(err error) {
		cancel(nil)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.running--
		if t.run = nil; err != nil {
			t.wanted = true
			if !grant.Tick.IsZero() {
				t.failed = grant.Tick.UnixMilli()
			}
		}
		n.rest(t)
	})
}

// execute runs one attempt and reports how it went. It calls returned when the job has, and then done.
func (n *node) execute(ctx context.Context, e *entry, lease *dblock.Lease, returned func(), done func(error)) {
	event := Event{Key: e.Key, Tick: lease.Tick(), Attempt: lease.Attempt()}
	var start time.Time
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
		done(err)
	}()
	err = lease.Run(ctx, func(ctx context.Context, lease *dblock.Lease) error {
		defer returned()
		start, event.Kind = time.Now(), Started
		n.emit(event)
		return n.call(ctx, e, lease)
	})
}

// call applies the timeout, and has the history say why a cancelled job failed.
func (n *node) call(ctx context.Context, e *entry, lease *dblock.Lease) error {
	if e.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, e.Timeout, fmt.Errorf("%w after %v", ErrTimeout, e.Timeout))
		defer cancel()
	}
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() { n.nag(ctx, lease, returned) })()

	err := e.Func(ctx, lease)
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}

func (n *node) nag(ctx context.Context, lease *dblock.Lease, returned <-chan struct{}) {
	for told, pause := time.Now(), firstNag; ; pause = min(2*pause, lastNag) {
		select {
		case <-returned:
			return
		case <-time.After(pause):
		}
		n.log().Warn("the job was told to stop, and is still running", "job", lease.Key().String(), "tick", lease.Tick(),
			"why", context.Cause(ctx).Error(), "for", time.Since(told).Round(time.Second))
	}
}

package dblock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// Do runs job under a lease, or returns a [Refusal]. It is [Client.Acquire]
// and then [Lease.Run].
func (c *Client) Do(ctx context.Context, key Key, job func(context.Context, *Lease) error, options ...Option) error {
	lease, err := c.Acquire(ctx, key, options...)
	if err != nil {
		return err
	}
	return lease.Run(ctx, job)
}

// DoTick runs job once for tick across all nodes, and records the run. tick is
// the instant that the run was scheduled for, not the time now; the zero Time
// makes a run outside the schedule. Nodes that come second get a [Refusal].
//
// If an earlier tick is unfinished and has attempts left, job runs for that
// first, so it should read [Lease.Tick]. Unless that run loses its lease, DoTick
// waits out its minimum hold and asks again. The result is that of the last run made.
func (c *Client) DoTick(ctx context.Context, key Key, tick time.Time, job func(context.Context, *Lease) error, options ...Option) error {
	var result error
	for ran := false; ; ran = true {
		lease, err := c.BeginRun(ctx, key, tick, options...)
		if _, refused := errors.AsType[*Refusal](err); refused && ran {
			return result
		} else if err != nil {
			return errors.Join(err, result)
		}
		result = lease.Run(ctx, job)
		if lease.grant.Tick.UnixMilli() == tick.UnixMilli() || errors.Is(result, ErrLost) {
			return result
		}
		if hold := lease.settings.minHold; hold > 0 {
			// The margin is for two clocks that run at slightly different rates.
			wire.Sleep(ctx, time.Until(lease.granted.Add(hold+hold/1000+time.Millisecond)))
		}
	}
}

// Run calls job, renews the lease meanwhile, and ends it when job returns or
// panics. It returns job's error, joined with any from keeping or ending the lease.
//
// If the lease cannot be kept, job's context is cancelled before it can run
// out, with a cause that wraps [ErrLost], and Run's error wraps that too. A run
// is recorded as succeeded whenever job returns nil, so a job that stops early
// should return an error.
//
// If an operator cancels the run, job's context is cancelled at the next
// renewal, with a cause that wraps [ErrCancelled]. If job then fails, Run's error wraps that too.
//
// If ctx has already ended, job is not called and the grant is handed back, which costs no attempt.
//
// While any job runs, the client keeps a connection of the pool for renewals.
// The pool must allow at least two.
func (l *Lease) Run(ctx context.Context, job func(context.Context, *Lease) error) (err error) {
	jobCtx, cancelJob := context.WithCancelCause(ctx)
	defer cancelJob(nil)
	r := &renewer{lease: l, cancelJob: cancelJob}

	l.mu.Lock()
	spent := l.renewer != nil || l.ended
	if !spent {
		l.renewer = r
		if cause := context.Cause(l.cancellation); cause != nil {
			cancelJob(cause)
		}
		r.start(ctx, max(time.Until(l.deadline)-l.timeline().RenewLeft(), l.timeline().MinPause()))
	}
	l.mu.Unlock()
	if spent {
		return fmt.Errorf("%w: the lease on %q has ended or already has a job", ErrInvalid, l.key)
	}
	defer l.client.pool.Reserve(ctx, l.timeline())()

	if err := cmp.Or(context.Cause(jobCtx), l.renewIfShort(jobCtx), context.Cause(jobCtx)); err != nil {
		return errors.Join(fmt.Errorf("%w: %w", wire.ErrNotStarted, err), l.handBack(ctx, err))
	}
	err = errors.New("the job's goroutine exited")
	defer func() {
		if value := recover(); value != nil {
			_ = l.End(ctx, fmt.Errorf("panic: %v", value)) // the panic says more than this error could
			panic(value)
		}
		if cause := context.Cause(l.cancellation); err != nil && cause != nil && !errors.Is(err, ErrCancelled) {
			err = fmt.Errorf("%w: %w", cause, err)
		}
		err = l.conclude(ctx, r, err)
	}()
	return job(jobCtx, l)
}

// conclude ends the lease after its job, and gathers what went wrong.
func (l *Lease) conclude(ctx context.Context, r *renewer, err error) error {
	r.stopRenewing()
	err = l.outcome(err)

	l.mu.Lock()
	ended := l.ended // by the job itself, so the database has said that the grant stood to the last
	l.mu.Unlock()
	var lost error
	if cause := r.lost.Load(); cause != nil && !ended && !errors.Is(err, ErrLost) {
		lost = *cause
	}
	ending := l.End(ctx, err)
	if errors.Is(ending, ErrLost) && (lost != nil || errors.Is(err, ErrLost)) {
		ending = nil
	}
	if lost == nil && ending == nil {
		return err
	}
	return errors.Join(err, lost, ending)
}

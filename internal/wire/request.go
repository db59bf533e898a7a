package wire

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"math"
	"sync"
	"time"
)

const (
	// maxSent is the most attempts of one call on the server. maxActive also
	// counts those that are still finding out whether their connections live.
	maxSent   = 2
	maxActive = 16
	// maxDoublings is how often a call's timeouts are doubled.
	maxDoublings = 3

	forever = time.Duration(math.MaxInt64)
)

// A request is one call, with what its attempts share.
type request struct {
	Policy
	call Call
	// do sends the call on the attempt's connection, and reads the answer.
	do func(context.Context, *attempt) (any, error)
	// streams is set if do hands rows to the caller. Attempts then run on the caller's goroutine, and end with its context.
	streams bool

	pool *Pool
	// wanted ends when the caller leaves. It stops only the attempts that have not been sent.
	wanted   context.Context
	outcomes chan outcome

	mu sync.Mutex
	// queued counts the attempts that wait for a connection, and dequeued is when one last stopped waiting.
	queued   int
	dequeued time.Time
	// sent counts the attempts that are on the server, and doubt is that left by those that have failed.
	sent     int
	doubt    Doubt
	answered bool
}

// An outcome is an answer, a failure, or neither for an attempt that was not needed.
type outcome struct {
	answer      any
	failure     *Failure
	began, sent time.Time
	doublings   int
	// partial is set if rows came before the failure.
	partial bool
}

func (o outcome) isAnswer() bool { return o.failure == nil && !o.sent.IsZero() }

// send makes attempts until one is answered.
func (p *Pool) send(ctx context.Context, r *request) (any, Result, error) {
	if ctx.Err() != nil {
		return nil, Result{}, Cancelled(ctx, nil)
	}
	wanted, leave := context.WithCancel(ctx)
	defer leave()
	r.pool, r.wanted, r.outcomes = p, wanted, make(chan outcome, 2)
	o, err := r.run()
	leave() // so that no attempt is sent after the doubt is read
	return o.answer, Result{Sent: o.sent, Doubt: r.currentDoubt()}, err
}

// run is the loop that starts attempts, as retries or as hedges, and takes in their outcomes.
func (r *request) run() (outcome, error) {
	var (
		last              *Failure
		failingSince      = time.Now()
		interval          = cmp.Or(r.HedgeAfter, time.Second)
		backoff           = 2 * time.Millisecond
		active, doublings int
	)
	next := time.NewTimer(interval)
	defer next.Stop()
	r.start(doublings, last, active)
	active++

	for {
		select {
		case <-r.wanted.Done():
			return outcome{}, r.cancelled(last)

		case o := <-r.outcomes:
			if o.isAnswer() {
				return o, nil
			}
			active--
			if o.failure == nil || r.wanted.Err() != nil { // the cancellation itself explains nothing
				continue
			}
			if last == nil {
				failingSince = o.began
			}
			// However long it took to meet a deadlock or a bad connection, the next attempt may well meet neither.
			if RolledBack(o.failure) || errors.Is(o.failure, driver.ErrBadConn) {
				failingSince = failingSince.Add(time.Since(o.began))
			}
			last = o.failure
			if !r.mayRepeat(o) || time.Since(failingSince) > r.retryFor(last) {
				return outcome{}, last
			}
			if errors.Is(last, context.DeadlineExceeded) {
				doublings = max(doublings, min(o.doublings+1, maxDoublings))
			}
			next.Reset(Jitter(backoff))
			backoff = min(2*backoff, interval, 500*time.Millisecond)

		case <-next.C:
			next.Reset(interval)
			queued, sent, silent := r.progress()
			// A call that cannot get a connection gives up only if the pool's other calls have all been failing.
			if f, lasted := r.pool.failing(); f != nil && active == queued && min(time.Since(failingSince), lasted) > r.retryFor(f) {
				return outcome{}, cmp.Or(last, r.pool.classify(r.call.Procedure, f.causes[0], NoDoubt))
			}
			late := r.HedgeAfter > 0 && active > 0 && queued == 0 && silent >= r.HedgeAfter*9/10
			if late {
				r.pool.slowDown()
			}
			retry, hedge := active == 0, late && active < maxActive
			if (retry || hedge) && sent < maxSent {
				r.start(doublings, last, active)
				active++
			}
		}
	}
}

// start begins an attempt, after the failure last if there was one, and beside the active ones.
func (r *request) start(doublings int, last *Failure, active int) {
	r.locked(func() { r.queued++ })
	timeout := cmp.Or(r.Timeout, 10*time.Second)
	a := &attempt{
		request:      r,
		doublings:    doublings,
		timeout:      max(timeout, min(timeout<<doublings, time.Minute)),
		checkTimeout: min(timeout/2, 3*time.Second) << doublings,
		repeat:       last != nil || active > 0,
		hedge:        active > 0,
		stalled:      last != nil && errors.Is(last, ErrRowWait),
	}
	if r.streams {
		a.run()
	} else {
		go a.run()
	}
}

// mayRepeat reports whether another attempt is safe after a failure, and could succeed.
func (r *request) mayRepeat(o outcome) bool {
	switch {
	case r.streams && o.partial, r.Kind == Once && r.currentDoubt() != NoDoubt:
		return false
	case r.FailOnStall && errors.Is(o.failure, ErrRowWait):
		return false
	}
	return o.failure.Transient
}

// retryFor is how long a failure of this sort is retried.
func (r *request) retryFor(f *Failure) time.Duration {
	switch {
	case errors.Is(f, ErrNotInstalled):
		return Moment
	case r.RetryFor == 0:
		return forever
	case errors.Is(f, ErrRowWait) || errors.Is(f, errSilent):
		return 2 * r.RetryFor
	case !r.pool.worked.Load() && r.currentDoubt() == NoDoubt:
		return min(r.RetryFor, Moment)
	}
	return r.RetryFor
}

// cancelled is the error for a caller that has left, which says what it was waiting out.
func (r *request) cancelled(last *Failure) error {
	if last != nil {
		return Cancelled(r.wanted, last)
	}
	if _, sent, silent := r.progress(); sent > 0 && silent > shortWait {
		return Cancelled(r.wanted, r.pool.classify(r.call.Procedure, errSilent, MayStillRun))
	}
	return Cancelled(r.wanted, nil)
}

func (r *request) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *request) currentDoubt() Doubt {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sent > 0 {
		return MayStillRun
	}
	return r.doubt
}

func (r *request) progress() (queued, sent int, silent time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queued, r.sent, time.Since(r.dequeued)
}

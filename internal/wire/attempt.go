package wire

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// shortWait is the shortest lock wait that MySQL has. It looks once a second, and has answered by shortWaitLimit.
	shortWait      = time.Second
	shortWaitLimit = 3 * time.Second
)

// An attempt is one sending of a call, on one connection.
type attempt struct {
	*request
	// timeout limits the wait for the answer, and checkTimeout that for a connection to show that it lives.
	timeout, checkTimeout time.Duration
	// doublings counts the times that those have been doubled.
	doublings int
	// repeat is set for any attempt but the first, hedge if another is
	// under way, and stalled if the last one waited for a lock in vain.
	repeat, hedge, stalled bool

	conn  *conn
	began time.Time
	// hangUp closes the connection.
	hangUp context.CancelFunc
	// watchdog calls giveUp after timeout.
	watchdog *time.Timer
	// checked is set if the connection has just shown that it lives, and broken if it must not be used again.
	checked, broken bool
	// called is set if the CALL may have reached its procedure, and gotRows once a row has come.
	called, gotRows bool
	// reported is set once the request has had an outcome of this attempt, and abandoned once the pool counts it so.
	reported, abandoned atomic.Bool
}

// run waits for its turn and a connection, makes the call, and reports how that went.
func (a *attempt) run() {
	leaveQueue, err := a.pool.enter(a.wanted, a.queue())
	if err != nil {
		return
	}
	defer leaveQueue()
	if err := a.connect(); err != nil {
		if a.wanted.Err() == nil {
			a.report(outcome{failure: a.fail(err, NoDoubt)})
		}
		return
	}

	reusable := false
	release := sync.OnceFunc(func() { a.conn.release(reusable) })
	defer release() // a stream's reader can panic
	o := a.exchange()
	reusable = !a.broken && (o.failure == nil || o.failure.clean)
	if !a.conn.shortWaits { // otherwise the session must be put back, which the caller need not wait for
		release()
	}
	a.report(o)
}

func (a *attempt) queue() queue {
	switch {
	case a.Kind == Background:
		return backgroundQueue
	case a.stalled:
		return stalledQueue
	case a.hasPriority():
		return priorityQueue
	}
	return ordinaryQueue
}

func (a *attempt) connect() (err error) {
	dequeue := sync.OnceFunc(func() {
		a.began = time.Now()
		a.locked(func() { a.queued, a.dequeued = a.queued-1, a.began })
	})
	defer dequeue()
	if a.hasPriority() && a.pool.reservations() > 0 {
		a.conn, err = a.pool.takeEither(a.wanted, a.stalled || a.hedge, a.checkTimeout, dequeue)
	} else {
		a.conn, err = a.pool.take(a.wanted, a.checkTimeout, dequeue)
	}
	return err
}

// exchange prepares the connection, sends the call if it is still wanted, and waits for the answer.
func (a *attempt) exchange() (o outcome) {
	ctx := a.wanted
	if !a.streams {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, a.hangUp = context.WithCancel(ctx)
	defer a.hangUp()
	if err := a.prepare(ctx); err != nil {
		a.broken = true
		if errors.Is(err, context.DeadlineExceeded) {
			go a.pool.sweep()
		}
		return outcome{failure: a.fail(err, NoDoubt)}
	}

	a.locked(func() {
		if a.wanted.Err() == nil && a.sent < maxSent && !a.answered {
			a.sent++
			o.sent = time.Now()
		}
	})
	if o.sent.IsZero() {
		return o
	}
	a.watchdog = time.AfterFunc(a.timeout, func() { a.giveUp(ctx) })
	defer a.watchdog.Stop()
	answer, err := a.do(ctx, a)
	a.broken = a.broken || ctx.Err() != nil

	switch {
	case err == nil:
		o.answer = answer
		a.pool.noteAnswer(a.request, o.sent)
	case a.abandoned.Load():
		o.failure = a.pool.classify(a.call.Procedure, errSilent, MayStillRun)
	default:
		o.failure = a.fail(err, MayStillRun)
		if undone := a.Kind == Once && RolledBack(err); undone || !a.called { // a Once call has one write
			o.failure.doubt = NoDoubt
		}
		if !a.gotRows && mayLinger(err, time.Since(o.sent), a.conn.shortWaits) {
			a.pool.abandon(a.call.Procedure, a.Row)
		}
	}
	o.partial = a.gotRows
	a.locked(func() {
		a.sent--
		if err == nil {
			a.answered = true
		} else {
			a.doubt = max(a.doubt, o.failure.doubt)
		}
	})
	return o
}

// prepare fits the timeouts to the connection. If there is a reason to, it shortens the lock waits or pings.
func (a *attempt) prepare(ctx context.Context) error {
	shared := a.conn.reserved && a.pool.reservations() > 1
	neededAgain := shared || (a.conn.reserved && a.Kind != Final)
	mayStall := a.Row != "" && a.Kind != Background && (a.repeat || a.pool.inSlowMode())

	// A connection is not taken for dead while a short wait for a row can explain its silence.
	if a.FailOnStall || shared || a.stalled {
		a.timeout = max(a.timeout, shortWaitLimit)
	}
	if a.conn.reserved {
		a.checkTimeout = a.timeout
	}

	switch {
	case a.conn.shortWaits:
	case a.FailOnStall || neededAgain || mayStall:
		a.checked = true
		return a.conn.shortenWaits(ctx, a.checkTimeout)
	case a.repeat || a.streams: // a dead connection must not be waited for as long as a sort
		a.checked = true
		return a.conn.ping(ctx, a.checkTimeout)
	}
	return nil
}

// query sends the call, and hands every row to read. Time spent in read does not count towards the timeout.
func (a *attempt) query(ctx context.Context, read func(Row) error) error {
	qualifier, err := a.conn.locate(ctx)
	if err == nil && a.CheckSchema {
		err = a.conn.checkSchema(ctx, qualifier)
	}
	if err != nil {
		return err
	}
	if a.Kind == TextRead {
		restore, err := a.conn.useUTF8(ctx)
		if err != nil {
			return err
		}
		defer func() { a.broken = restore() != nil || a.broken }()
	}

	err = a.call.each(ctx, a.conn, qualifier, func(r Row) error {
		a.gotRows = true
		if a.watchdog.Stop() {
			defer a.watchdog.Reset(a.timeout)
		}
		return read(r)
	})
	// The driver says ErrBadConn only of a statement that had no effect: it could not be sent,
	// or under rejectReadOnly the server was read-only. On a living connection it is the second.
	a.called = !errors.Is(err, driver.ErrBadConn)
	if !a.called && a.checked && ctx.Err() == nil {
		return errRejected
	}
	return err
}

// giveUp reports that no answer has come, and hangs up as soon as the pool can afford to abandon the call.
func (a *attempt) giveUp(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	a.report(outcome{failure: a.fail(errSilent, MayStillRun)})
	for ; ctx.Err() == nil; Sleep(ctx, poll) {
		var answered bool
		a.locked(func() { answered = a.answered })
		if answered || a.pool.tryAbandon(a.call.Procedure, a.Row) {
			a.abandoned.Store(true)
			a.hangUp()
		}
	}
}

// fail classifies an error, and tells the pool of it. worst is the most doubt that it can leave.
func (a *attempt) fail(err error, worst Doubt) *Failure {
	f := a.pool.classify(a.call.Procedure, err, worst)
	a.pool.relocateAfter(err)
	if errors.Is(f, ErrRowWait) || errors.Is(f, context.DeadlineExceeded) {
		a.pool.slowDown()
	}
	if f.Transient && !errors.Is(f, ErrNotInstalled) && !errors.Is(f, context.Canceled) {
		a.pool.noteFailure(f)
	}
	return f
}

// report passes on the attempt's first outcome, and an answer that comes even after that.
func (a *attempt) report(o outcome) {
	if a.reported.Swap(true) && !o.isAnswer() {
		return
	}
	o.began, o.doublings = a.began, a.doublings
	select {
	case a.outcomes <- o:
	case <-a.wanted.Done():
	}
}

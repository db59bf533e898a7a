package wire

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// carefulWait is the shortest lock wait that MySQL has. It looks once a second, and has answered by carefulLimit.
	carefulWait  = time.Second
	carefulLimit = 3 * time.Second
	// maxSent is the most tries of one call on the server. maxFlying also
	// counts those that are still finding out whether their connections live.
	maxSent   = 2
	maxFlying = 16
	// maxRounds is how often a call's timeouts are doubled.
	maxRounds = 3

	forever = time.Duration(math.MaxInt64)
)

// An errand is one call, with what its tries share.
type errand struct {
	Terms
	procedure string
	talk      func(context.Context, *try) (any, error)
	// flowing is set once the caller has had rows, after which the call cannot be repeated.
	flowing atomic.Bool

	line *Line
	// wanted ends when the caller leaves. It stops only the tries that have not been sent.
	wanted   context.Context
	outcomes chan outcome

	mu sync.Mutex
	// waiting counts the tries that wait for a turn, and turn is when one last got it.
	waiting int
	turn    time.Time
	// sent counts the tries that are on the server, and failed is the doubt left by those that have failed.
	sent     int
	failed   Doubt
	answered bool
}

// An outcome is an answer, a failure, or neither for a try that was not needed.
type outcome struct {
	value       any
	failure     *Failure
	began, sent time.Time
	round       int
}

func (e *errand) locked(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
}

func (e *errand) doubt() Doubt {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sent > 0 {
		return MayYet
	}
	return e.failed
}

func (e *errand) progress() (waiting, sent int, idle time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.waiting, e.sent, time.Since(e.turn)
}

// A try is one sending of a call, on one connection.
type try struct {
	*errand
	// silence limits the wait for the answer, and greeting that for a connection to show that it lives.
	silence, greeting time.Duration
	// round counts the times that those have been doubled.
	round int
	// again is set for any try but the first, beside if another is under way, and stalled if the last waited for a lock in vain.
	again, beside, stalled bool

	link  *link
	began time.Time
	// cut closes the connection.
	cut context.CancelFunc
	// spoilt is set if the connection must not be used again.
	spoilt bool
	// news counts the beginnings and ends of rows, so it is odd while the caller has one.
	news atomic.Int64
	// reported is set once the call has had an outcome of this try, and counted once it is a ghost.
	reported, counted atomic.Bool
}

// report passes on the try's first outcome, and an answer that comes even after that.
func (t *try) report(o outcome) {
	if t.reported.Swap(true) && (o.failure != nil || o.sent.IsZero()) {
		return
	}
	o.began, o.round = t.began, t.round
	select {
	case t.outcomes <- o:
	case <-t.wanted.Done():
	}
}

func (t *try) fail(err error, sent bool) *Failure {
	f := t.line.classify(t.procedure, err, sent)
	if errors.Is(f, ErrRowWait) || errors.Is(f, context.DeadlineExceeded) {
		t.line.beWary()
	}
	if f.Passing && !errors.Is(f, ErrNotInstalled) && !errors.Is(f, context.Canceled) {
		t.line.heard(t.procedure, t.Terms, time.Time{}, f)
	}
	return f
}

// growStack gives a new goroutine the stack that the driver needs, in one step and while
// there is nothing to copy. Growing it on the way down is a tenth of the client's work.
//
//go:noinline
func growStack(i int) byte {
	var frame [10 << 10]byte
	return frame[i]
}

func (t *try) run() {
	growStack(0)
	l := t.line
	r, share := ordinary, 1
	switch {
	case t.Parting:
		r, share = parting, 4
	case t.stalled:
		r, share = suspect, 2
	case t.Keeping:
		r = keeping
	}
	weight := whole / int64(max(l.bound()/share, 1))
	if l.queues[r].Acquire(t.wanted, weight) != nil {
		return
	}
	defer l.queues[r].Release(weight)

	hasTurn := sync.OnceFunc(func() {
		t.began = time.Now()
		t.locked(func() { t.waiting, t.turn = t.waiting-1, t.began })
	})
	var err error
	if t.Keeping && l.reserving() {
		t.link, err = l.fetchOrSpare(t.wanted, t.stalled || t.beside, t.greeting, hasTurn)
	} else {
		t.link, err = l.fetch(t.wanted, t.greeting, hasTurn)
	}
	if hasTurn(); err != nil {
		if t.wanted.Err() == nil {
			t.report(outcome{failure: t.fail(err, false)})
		}
		return
	}

	o := t.exchange()
	if t.link.wait != 0 { // the caller need not wait for the session to be put back
		t.report(o)
	} else {
		defer t.report(o)
	}
	t.link.giveBack(!t.spoilt && (o.failure == nil || o.failure.clean))
}

// exchange prepares the connection, sends the call if it is still wanted, and waits for the answer.
func (t *try) exchange() (o outcome) {
	l := t.line
	ctx, cut := context.WithCancel(context.WithoutCancel(t.wanted))
	defer cut()
	t.cut = cut

	wary, shared := l.state()
	wait := t.RowWait
	if t.link.reserved && (shared || !t.Ending) || (wary || t.again) && t.Rows != "" && !t.Parting {
		wait = cmp.Or(wait, carefulWait)
	}
	// Others count on a reserved connection, so it is not taken for dead while a row can explain its silence.
	if t.RowWait > 0 || (t.link.reserved && shared) || t.stalled {
		t.silence = max(t.silence, wait-carefulWait+carefulLimit)
	}
	if t.link.reserved {
		t.greeting = t.silence
	}
	if wait != 0 {
		limited, cancel := context.WithTimeout(ctx, t.greeting)
		defer cancel()
		if err := t.link.limitWaits(limited, wait); err != nil {
			t.spoilt = true
			return outcome{failure: t.fail(err, false)}
		}
	}

	t.locked(func() {
		if t.wanted.Err() == nil && t.sent < maxSent && !t.answered {
			t.sent++
			o.sent = time.Now()
		}
	})
	if o.sent.IsZero() {
		return o
	}
	defer t.watch(ctx).Stop()
	value, err := t.talk(ctx, t)
	t.spoilt = t.spoilt || ctx.Err() != nil
	if err == nil {
		o.value = value
		l.heard(t.procedure, t.Terms, o.sent, nil)
	} else if t.counted.Load() {
		o.failure = l.classify(t.procedure, errSilent, true)
	} else if o.failure = t.fail(err, true); t.news.Load() == 0 && mayLinger(err, time.Since(o.sent), wait) {
		l.hangUp(t.procedure, t.Rows, true)
	}
	t.locked(func() {
		if t.sent--; err == nil {
			t.answered = true
		} else {
			t.failed = max(t.failed, o.failure.doubt)
		}
	})
	return o
}

// watch gives up on a try that has had no news for its silence. It closes the connection as soon as the line can afford that.
func (t *try) watch(ctx context.Context) *time.Timer {
	return time.AfterFunc(t.silence, func() {
		for seen := int64(0); ctx.Err() == nil; Sleep(ctx, t.silence) {
			news := t.news.Load()
			if news == seen && news%2 == 0 {
				break
			}
			seen = news
		}
		if ctx.Err() != nil {
			return
		}
		t.report(outcome{failure: t.fail(errSilent, true)})
		for ok := ctx.Err() == nil; ok; ok = Sleep(ctx, poll) {
			var answered bool
			t.locked(func() { answered = t.answered })
			if answered || t.line.hangUp(t.procedure, t.Rows, false) {
				t.counted.Store(true)
				t.cut()
			}
		}
	})
}

// each is [Call.each] on the try's connection.
func (t *try) each(ctx context.Context, call Call, read func(Row) error) error {
	if t.Names && !t.line.utf8.Load() {
		var charset sql.NullString
		if err := t.link.QueryRowContext(ctx, "SELECT @@character_set_results").Scan(&charset); err != nil {
			return err
		}
		if !charset.Valid || charset.String == "utf8mb4" {
			t.line.utf8.Store(true)
		} else if _, err := t.link.ExecContext(ctx, "SET character_set_results = utf8mb4"); err != nil {
			return err
		} else {
			defer func() {
				_, err := t.link.ExecContext(ctx, "SET character_set_results = ?", charset.String)
				t.spoilt = t.spoilt || err != nil
			}()
		}
	}
	return call.each(ctx, t.link, func(r Row) error {
		t.news.Add(1)
		defer t.news.Add(1)
		return read(r)
	})
}

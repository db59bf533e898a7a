package wire

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// Terms say how a call is made.
type Terms struct {
	// Rows names what the call may wait for. It is empty for a call that only reads.
	Rows string
	// Keeping is for a write that keeps or ends leases. It goes ahead of other
	// calls, and can use a connection that [Line.Reserve] has kept.
	Keeping bool
	// Ending is for a Keeping call that is its reservation's last.
	Ending bool
	// Parting is for a write that should stay on the server through a stall, even if this process exits.
	Parting bool
	// RowWait, if set, limits the server's wait for a row or a table. The call then fails with [ErrRowWait], and is not repeated.
	RowWait time.Duration
	// Once is for a call that must not be repeated if it may have taken effect.
	Once bool
	// Optional is for a procedure that older schemas lack, so that its absence is not waited out.
	Optional bool
	// Names is for an answer with users' text, which must come back whole in any connection character set.
	Names bool
	// Patience is how long failures are retried: twice as long for a stall, and only a [Moment]
	// on a line that was never answered. Zero is until the context ends. A turn at the pool costs none.
	Patience time.Duration
	// Silence is how long the first try's connection may say nothing: 10 seconds
	// if zero. It doubles each time that it runs out, in case the server is only slow.
	Silence time.Duration
	// Stagger, if set, is how long a try is waited for before another starts beside it.
	Stagger time.Duration
	// Doubt, if set, is raised to the doubt that the call leaves.
	Doubt *Doubt
}

// Doubt is what is unknown about the tries that were not answered.
type Doubt int

const (
	// Sure means that none has had any effect.
	Sure Doubt = iota
	// MayHave means that one may have taken effect.
	MayHave
	// MayYet means that one may also still be on the server, or on its way there.
	MayYet
)

// Moment is the time given to what should be quick, and to failures that more often mean a wrong setup than a passing fault.
const Moment = 2 * time.Second

// Ask makes a call, and returns its rows and when the try that got them was sent.
// Tries can overlap and can outlive Ask, so read must change nothing outside itself.
func Ask[T any](ctx context.Context, l *Line, call Call, t Terms, read func(Row) (T, error)) (rows []T, sent time.Time, err error) {
	answer, err := l.send(ctx, &errand{procedure: call.Procedure, Terms: t, talk: func(ctx context.Context, try *try) (any, error) {
		var rows []T
		err := try.each(ctx, call, func(r Row) error {
			row, err := read(r)
			rows = append(rows, row)
			return err
		})
		return rows, err
	}})
	rows, _ = answer.value.([]T)
	return rows, answer.sent, err
}

// AskOne is [Ask] for an answer of one row.
func AskOne[T any](ctx context.Context, l *Line, call Call, t Terms, read func(Row) (T, error)) (row T, sent time.Time, err error) {
	rows, sent, err := Ask(ctx, l, call, t, read)
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("dblock: %s answered with no row: run \"dblock doctor\"", call.Procedure)
	}
	if err != nil {
		return row, sent, err
	}
	return rows[0], sent, nil
}

// Talk is [Ask] for a call that takes several statements on one connection.
func Talk[T any](ctx context.Context, l *Line, procedure string, t Terms, talk func(context.Context, *sql.Conn) (T, error)) (T, error) {
	answer, err := l.send(ctx, &errand{procedure: procedure, Terms: t, talk: func(ctx context.Context, try *try) (any, error) {
		value, err := talk(ctx, try.link.Conn)
		try.spoilt = err != nil // it may have left a transaction open
		return value, err
	}})
	value, _ := answer.value.(T)
	return value, err
}

var (
	// Listing is the terms of a call that reads names.
	Listing = Terms{Names: true, Patience: 15 * time.Second}
	// Streaming is those of [Line.Stream]: the server may sort for minutes before the first row.
	Streaming = Terms{Names: true, Patience: 15 * time.Second, Silence: 10 * time.Minute}
)

// Stream hands each row to read as it arrives, on the caller's goroutine, and
// stops with read's error. The call is repeated only until its first row.
func (l *Line) Stream(ctx context.Context, call Call, read func(Row) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, resume, done := make(chan Row), make(chan struct{}), make(chan error, 1)
	defer close(resume)
	e := &errand{procedure: call.Procedure, Terms: Streaming}
	e.talk = func(ctx context.Context, try *try) (any, error) {
		// A dead connection must not be waited for as long as a sort.
		limited, cancel := context.WithTimeout(ctx, try.greeting)
		defer cancel()
		if err := try.link.PingContext(limited); err != nil {
			return nil, err
		}
		return nil, try.each(ctx, call, func(r Row) error {
			if e.flowing.Store(true); !try.reported.Load() { // or another try has taken over
				select {
				case rows <- r:
					<-resume
					return nil
				case <-e.wanted.Done():
				}
			}
			try.cut() // closing the rows would read them all
			return context.Canceled
		})
	}
	go func() {
		_, err := l.send(ctx, e)
		done <- err
	}()
	for {
		select {
		case r := <-rows:
			if err := read(r); err != nil {
				return err
			}
			resume <- struct{}{}
		case err := <-done:
			return err
		}
	}
}

// send makes tries at an errand until one is answered.
func (l *Line) send(ctx context.Context, e *errand) (outcome, error) {
	if ctx.Err() != nil {
		return outcome{}, Cancelled(ctx, nil)
	}
	wanted, leave := context.WithCancel(ctx)
	e.line, e.wanted, e.outcomes = l, wanted, make(chan outcome, 2)
	var (
		last          *Failure
		start         = time.Now()
		beat          = cmp.Or(e.Stagger, time.Second)
		delay         = 2 * time.Millisecond
		flying, round int
		stalled       bool
	)
	defer func() {
		leave()
		if e.Doubt != nil {
			*e.Doubt = max(*e.Doubt, e.doubt())
		}
	}()
	patience := func(f *Failure) time.Duration {
		switch {
		case errors.Is(f, ErrNotInstalled):
			return Moment
		case e.Patience == 0:
			return forever
		case errors.Is(f, ErrRowWait) || errors.Is(f, errSilent):
			return 2 * e.Patience
		case !l.answered.Load() && e.doubt() == Sure:
			return min(e.Patience, Moment)
		}
		return e.Patience
	}
	launch := func() {
		e.locked(func() { e.waiting++ })
		silence := cmp.Or(e.Silence, 10*time.Second)
		go (&try{
			errand: e, round: round, silence: max(silence, min(silence<<round, time.Minute)), greeting: min(silence/2, 3*time.Second) << round,
			again: last != nil || flying > 0, stalled: stalled, beside: flying > 0,
		}).run()
		flying++
	}
	next := time.NewTimer(beat)
	defer next.Stop()

	for launch(); ; {
		select {
		case <-ctx.Done():
			if _, sent, idle := e.progress(); last == nil && sent > 0 && idle > carefulWait {
				last = l.classify(e.procedure, errSilent, true)
			}
			if last == nil {
				return outcome{}, Cancelled(ctx, nil)
			}
			return outcome{}, Cancelled(ctx, last)

		case o := <-e.outcomes:
			f := o.failure
			if f == nil && !o.sent.IsZero() {
				return o, nil
			}
			if flying--; f == nil || ctx.Err() != nil { // the cancellation itself explains nothing
				continue
			}
			if last == nil {
				start = o.began
			}
			last, stalled = f, errors.Is(f, ErrRowWait)
			if !f.Passing || e.flowing.Load() || (e.Once && e.doubt() != Sure) || (stalled && e.RowWait > 0) ||
				(e.Optional && errors.Is(f, ErrNotInstalled)) || time.Since(start) > patience(f) {
				return outcome{}, f
			}
			if errors.Is(f, context.DeadlineExceeded) {
				round = max(round, min(o.round+1, maxRounds))
			}
			next.Reset(Jitter(delay))
			delay = min(2*delay, beat, 500*time.Millisecond)

		case <-next.C:
			next.Reset(beat)
			waiting, sent, idle := e.progress()
			// A call that cannot even be tried gives up only if those that were tried have all failed.
			if f := l.failing(0); f != nil && flying == waiting && time.Since(start) > patience(f) && l.failing(patience(f)) != nil {
				return outcome{}, cmp.Or(last, l.classify(e.procedure, f.causes[0], false))
			}
			late := e.Stagger > 0 && flying > 0 && waiting == 0 && idle >= e.Stagger*9/10
			if late {
				l.beWary()
			}
			if sent < maxSent && (flying == 0 || (late && flying < maxFlying)) {
				launch()
			}
		}
	}
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Jitter returns a time from half of d to d.
func Jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2+1) }

// WithGrace returns a context that ends after timeout, or a [Moment] after parent does.
func WithGrace(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), timeout)
	stop := context.AfterFunc(parent, func() {
		Sleep(ctx, Moment)
		cancel()
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

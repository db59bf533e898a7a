package dblock

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/timeline"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// Lease is one grant of a lock. Its methods are safe for concurrent use.
type Lease struct {
	client   *Client
	key      Key
	settings settings
	// grant has the lease's first deadline, which never changes.
	grant   wire.Grant
	granted time.Time
	// claimInFlight is set if another attempt at the lease's claim may still be on its way.
	claimInFlight bool
	// cancellation ends when an operator cancels the run, even if the job's context has ended before.
	cancellation context.Context
	cancel       context.CancelCauseFunc
	// used is set once the lease has guarded a transaction, after which it cannot be handed back.
	used atomic.Bool
	// writing is held by a renewal, or by a transaction from its guard to its commit. See takeTurn.
	writing chan struct{}

	mu       sync.Mutex
	deadline time.Time
	// renewer is set during Run.
	renewer *renewer
	// ended is set once the database is known to have ended the lease at our request.
	ended bool
	// finishErr is how the latest Finish failed, and final whether it had sent COMMIT.
	finishErr error
	final     bool
}

func (c *Client) newLease(g wire.Grant, s settings) *Lease {
	cancellation, cancel := context.WithCancelCause(context.Background())
	return &Lease{
		client: c, key: Key{g.Type, g.ID}, settings: s, grant: g,
		granted: time.Now(), deadline: g.Deadline, writing: make(chan struct{}, 1),
		cancellation: cancellation, cancel: cancel,
	}
}

func (l *Lease) timeline() timeline.Of { return timeline.Of(l.settings.ttl) }

// Key returns the lock's name.
func (l *Lease) Key() Key { return l.key }

// Token returns a number that is greater for each later grant of the lock.
// Pass it to other systems, so that they can turn away a holder that was overtaken.
func (l *Lease) Token() int64 { return l.grant.Token }

// Tick returns the tick to run, in the zone of its scheduled job, or of the time
// given to [Client.DoTick] or [Client.BeginRun]. For a [Lease.Triggered] run it is
// the time at which that started. For any other lease with no tick it is the zero Time.
func (l *Lease) Tick() time.Time {
	if l.Triggered() {
		return l.grant.TriggeredAt
	}
	return l.grant.Tick
}

// Triggered reports whether an operator started this run of a scheduled job, and named
// no tick. Such a run uses no tick up, so work that must happen once for each should refuse it.
func (l *Lease) Triggered() bool { return !l.grant.TriggeredAt.IsZero() }

// Attempt returns which run of its tick this is, from 1. It is 0 for a lease that is no run.
func (l *Lease) Attempt() int { return l.grant.Attempt }

// Deadline returns the earliest that the lease can expire, on this process's
// monotonic clock. Each renewal moves it.
func (l *Lease) Deadline() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.deadline
}

// Renew gives the lease its time to live again, even if it has expired, as
// long as nobody else was granted the lock. Otherwise the error wraps [ErrLost].
func (l *Lease) Renew(ctx context.Context) error { return l.renew(ctx, l.timeline().RetryFor()) }

// renewIfShort renews a grant that has too little time left for a job to start, as one that waited for its row can.
func (l *Lease) renewIfShort(ctx context.Context) error {
	if time.Until(l.Deadline()) < l.timeline().StartLeft() {
		return l.Renew(ctx)
	}
	return nil
}

func (l *Lease) renew(ctx context.Context, retryFor time.Duration) error {
	type answer struct {
		status       string
		expires, now sql.NullInt64
		cancelledBy  sql.NullString
	}
	t := l.timeline()
	policy := wire.Policy{Kind: wire.Priority, Row: l.key.String(), RetryFor: retryFor, Timeout: t.RenewTimeout(), HedgeAfter: t.RenewHedge()}
	call := l.key.call("proc_dm_renew", wire.Number(l.Token()), wire.Millis(l.settings.ttl))
	a, result, err := wire.QueryRow(ctx, l.client.pool, call, policy, func(r wire.Row) (a answer, err error) {
		err = r.Scan(&a.status, &a.expires, &a.now, &a.cancelledBy)
		return a, err
	})
	if err != nil {
		return err
	} else if a.status != "renewed" {
		return l.lose()
	}
	if a.cancelledBy.Valid {
		l.cancelBy(a.cancelledBy.String)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if deadline := result.Sent.Add(time.Duration(a.expires.Int64-a.now.Int64) * time.Millisecond); deadline.After(l.deadline) {
		l.deadline = deadline
	}
	return nil
}

// cancelBy stops the job, if one runs, because an operator has asked for that.
func (l *Lease) cancelBy(who string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cancel(cancelError{l.key, who})
	if l.renewer != nil {
		l.renewer.cancelJob(context.Cause(l.cancellation))
	}
}

// lose stops the job, if one runs, because the database says that the grant is not current.
func (l *Lease) lose() error {
	err := fmt.Errorf("%w: %q was forced, released or granted to another", ErrLost, l.key)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewer != nil && !l.final {
		l.renewer.lose(err)
	}
	return err
}

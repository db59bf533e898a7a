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
	// doubted is the lease's claim, if a try at it may still be on its way.
	doubted *claim
	// used is set once the lease has guarded a transaction, after which it cannot be handed back.
	used atomic.Bool
	// writing is held by a renewal, or by a transaction from its guard to its commit. See takeTurn.
	writing chan struct{}

	mu       sync.Mutex
	deadline time.Time
	// keeper is set during Run.
	keeper *keeper
	// ended is set once the database is known to have ended the lease at our request.
	ended bool
	// finishErr is how the latest Finish failed, and final whether it had sent COMMIT.
	finishErr error
	final     bool
}

func (c *Client) newLease(g wire.Grant, s settings) *Lease {
	return &Lease{
		client: c, key: Key{g.Type, g.ID}, settings: s, grant: g,
		granted: time.Now(), deadline: g.Deadline, writing: make(chan struct{}, 1),
	}
}

func (l *Lease) timeline() timeline.Of { return timeline.Of(l.settings.ttl) }

// Key returns the lock's name.
func (l *Lease) Key() Key { return l.key }

// Token returns a number that is greater for each later grant of the lock.
// Pass it to other systems, so that they can turn away a holder that was overtaken.
func (l *Lease) Token() int64 { return l.grant.Token }

// Tick returns the tick to run, or the zero Time if the lease is not for one.
func (l *Lease) Tick() time.Time { return l.grant.Tick }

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
func (l *Lease) Renew(ctx context.Context) error {
	_, err := l.renew(ctx, l.timeline().Patience())
	return err
}

// freshen renews a grant that has too little time left for a job to start, as one that waited for its row can.
func (l *Lease) freshen(ctx context.Context) error {
	if time.Until(l.Deadline()) < l.timeline().StartLeft() {
		return l.Renew(ctx)
	}
	return nil
}

func (l *Lease) renew(ctx context.Context, patience time.Duration) (lost bool, err error) {
	type answer struct {
		status       string
		expires, now sql.NullInt64
		cancelledBy  sql.NullString
	}
	t := l.timeline()
	terms := wire.Terms{Rows: l.key.String(), Keeping: true, Patience: patience, Silence: t.Silence(), Stagger: t.Stagger()}
	call := l.key.call("proc_dm_renew", wire.Number(l.Token()), wire.Millis(l.settings.ttl))
	a, sent, err := wire.AskOne(ctx, l.client.line, call, terms, func(r wire.Row) (a answer, err error) {
		err = r.Scan(&a.status, &a.expires, &a.now, &a.cancelledBy)
		return a, err
	})
	if err != nil {
		return false, err
	} else if a.status != "renewed" {
		return true, l.lose()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if deadline := sent.Add(time.Duration(a.expires.Int64-a.now.Int64) * time.Millisecond); deadline.After(l.deadline) {
		l.deadline = deadline
	}
	if a.cancelledBy.Valid && l.keeper != nil {
		l.keeper.cancelJob(fmt.Errorf("%w: %q, by %q", ErrCancelled, l.key, a.cancelledBy.String))
	}
	return false, nil
}

// lose stops the job, if one runs, because the database says that the grant is not current.
func (l *Lease) lose() error {
	err := fmt.Errorf("%w: %q was forced, released or granted to another", ErrLost, l.key)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keeper != nil && !l.final {
		l.keeper.lose(err)
	}
	return err
}

package dblock

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// Release ends the lease, and records a run as failed: [Lease.End] can record
// success. If the grant was not current, the error wraps [ErrLost].
//
// It works after ctx is cancelled, so that it can be deferred, and then keeps
// trying for at most two seconds. A second call does nothing.
func (l *Lease) Release(ctx context.Context) error {
	return l.end(ctx, l.by(l.release(l.settings.minHold)))
}

// End is [Lease.Release] with an outcome for the history: succeeded if result
// is nil, and otherwise failed, with its text.
func (l *Lease) End(ctx context.Context, result error) error {
	if l.Attempt() == 0 {
		return l.Release(ctx)
	}
	result = l.outcome(result)
	detail, hold := "", l.settings.minHold
	if result != nil {
		detail = fmt.Sprintf("%.1024s", result.Error())
		if l.settings.retryDelay > 0 && !l.Tick().IsZero() && l.Attempt() < l.settings.attempts {
			// The database counts a hold from the grant.
			hold = min(max(hold, time.Since(l.granted)+l.settings.retryDelay), maxDuration)
		}
	}
	return l.end(ctx, func(ctx context.Context, terms wire.Terms) (bool, error) {
		if l.grant.End != nil && result == nil && hold == 0 {
			if released, doubt := l.grant.End(ctx); released {
				return true, nil
			} else if doubt {
				*terms.Doubt = wire.MayYet
			}
		}
		return l.by(l.endRun(result == nil, detail, hold))(ctx, terms)
	})
}

// outcome keeps a Finish that failed from being passed off as a success.
func (l *Lease) outcome(result error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if result == nil {
		return l.finishErr
	}
	return result
}

func (l *Lease) release(hold time.Duration) wire.Call {
	return l.key.call("proc_dm_release", wire.Number(l.Token()), wire.Millis(hold))
}

func (l *Lease) endRun(succeeded bool, detail string, hold time.Duration) wire.Call {
	if succeeded {
		return l.key.call("proc_dm_end_run", wire.Number(l.Token()), "'succeeded'", wire.Null, wire.Millis(hold))
	}
	return l.key.call("proc_dm_end_run", wire.Number(l.Token()), "'failed'", wire.Text(detail), wire.Millis(hold))
}

// handBack ends a lease whose job never started, as if it had not been granted.
// If the schema or the account lacks the procedure for that, it is released.
func (l *Lease) handBack(ctx context.Context, why error) error {
	if l.used.Load() || errors.Is(why, ErrCancelled) { // a cancelled tick must not come round again
		return l.End(ctx, why)
	}
	return l.end(ctx, func(ctx context.Context, terms wire.Terms) (bool, error) {
		err := l.client.handBack(ctx, l.key, l.grant.RequestID, terms)
		failure, failed := errors.AsType[*wire.Failure](err)
		if errors.Is(err, ErrNotInstalled) || (failed && !failure.Passing) {
			return l.by(l.release(0))(ctx, terms)
		} else if err != nil {
			(&claim{client: l.client, key: l.key, settings: l.settings, id: l.grant.RequestID}).withdraw(false)
		}
		return true, err
	})
}

// An ending asks the database to end a lease, and reports whether it was current until then.
type ending func(ctx context.Context, terms wire.Terms) (released bool, err error)

// by is the ending that makes a call which answers as proc_dm_release does.
func (l *Lease) by(call wire.Call) ending {
	type answer struct {
		status string
		forced sql.NullBool
	}
	return func(ctx context.Context, terms wire.Terms) (bool, error) {
		a, _, err := wire.AskOne(ctx, l.client.line, call, terms, func(r wire.Row) (a answer, err error) {
			if err = r.Scan(&a.status, &a.forced); a.status == "pending" {
				err = errors.New("the pool's connection had a transaction open")
			}
			return a, err
		})
		if errors.Is(err, ErrLost) { // in such a transaction, which the server has rolled back
			return false, nil
		}
		// Before its deadline, a grant that was not forced can only have been ended
		// by us: by a try whose reply was lost, which a successor has followed.
		ours := *terms.Doubt != wire.Sure && a.forced.Valid && !a.forced.Bool && time.Now().Before(l.Deadline())
		return a.status == "released" || ours, err
	}
}

func (l *Lease) end(ctx context.Context, ask ending) error {
	l.mu.Lock()
	ended, keeper, left := l.ended, l.keeper, time.Until(l.deadline)
	l.mu.Unlock()
	if ended {
		return nil
	}
	if keeper != nil {
		keeper.stopRenewing()
	}
	terms := l.key.terms(l.settings.ttl)
	terms.Keeping, terms.Ending, terms.Doubt = true, keeper != nil, new(wire.Doubt)
	terms.Patience = max(min(terms.Patience, left), wire.Moment) // past the deadline, the lock frees itself
	ctx, cancel := wire.WithGrace(ctx, terms.Patience+time.Minute)
	defer cancel()

	if released, err := ask(ctx, terms); err != nil {
		return err
	} else if !released {
		return l.lose()
	}
	l.mu.Lock()
	l.ended = true
	l.mu.Unlock()
	if l.doubted != nil { // a try that arrived now would find the lock free
		l.doubted.withdraw(false)
	}
	return nil
}

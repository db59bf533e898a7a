package dblock

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// Release ends the lease, and records a run as failed: [Lease.End] can record
// success. If the grant was not current, the error wraps [ErrLost].
//
// It works after ctx is cancelled, so that it can be deferred, and then keeps
// trying for at most two seconds. A second call does nothing.
func (l *Lease) Release(ctx context.Context) error {
	call := l.key.call("proc_dm_release", wire.Number(l.Token()), wire.Millis(l.settings.minHold))
	return l.end(ctx, func(ctx context.Context, policy wire.Policy) (bool, error) {
		return l.askToEnd(ctx, call, policy, wire.NoDoubt)
	})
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
		detail = l.detail(result)
		if l.settings.retryDelay > 0 && !l.grant.Tick.IsZero() && l.Attempt() < l.settings.attempts {
			// The database counts a hold from the grant.
			hold = min(max(hold, time.Since(l.granted)+l.settings.retryDelay), maxDuration)
		}
	}
	return l.end(ctx, func(ctx context.Context, policy wire.Policy) (released bool, err error) {
		doubt := wire.NoDoubt
		if result == nil { // worth recording past the deadline too, or the tick may run again
			policy.RetryFor = l.timeline().RetryFor()
		}
		if l.grant.End != nil && result == nil && hold == 0 {
			if released, doubt = l.grant.End(ctx); released {
				return true, nil
			}
		}
		return l.askToEnd(ctx, l.endRun(result == nil, detail, hold), policy, doubt)
	})
}

// detail is a failure's text for the history. A cancel is put in the history's own words, which that then does not repeat.
func (l *Lease) detail(failure error) string {
	text := failure.Error()
	if c, ok := errors.AsType[cancelError](context.Cause(l.cancellation)); ok {
		text = strings.ReplaceAll(text, c.Error(), "cancelled by "+c.who)
	}
	return fmt.Sprintf("%.1024s", text)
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

func (l *Lease) endRun(succeeded bool, detail string, hold time.Duration) wire.Call {
	if succeeded {
		return l.key.call("proc_dm_end_run", wire.Number(l.Token()), "'succeeded'", wire.Null, wire.Millis(hold))
	}
	return l.key.call("proc_dm_end_run", wire.Number(l.Token()), "'failed'", wire.Text(detail), wire.Millis(hold))
}

// handBack ends a lease whose job never started, as if it had not been granted.
func (l *Lease) handBack(ctx context.Context, why error) error {
	if l.used.Load() || errors.Is(why, ErrCancelled) { // a cancelled tick must not come round again
		return l.End(ctx, why)
	}
	return l.end(ctx, func(ctx context.Context, policy wire.Policy) (bool, error) {
		err := l.client.handBack(ctx, l.key, l.grant.RequestID, policy)
		if err != nil {
			l.client.withdraw(l.key, l.grant.RequestID)
		}
		return true, err
	})
}

// askToEnd makes a call that answers as proc_dm_release does, and reports whether
// the lease was current until we ended it. doubt is that left by earlier calls.
func (l *Lease) askToEnd(ctx context.Context, call wire.Call, policy wire.Policy, doubt wire.Doubt) (released bool, err error) {
	type answer struct {
		status string
		forced bool
	}
	a, result, err := wire.QueryRow(ctx, l.client.pool, call, policy, func(r wire.Row) (a answer, err error) {
		err = r.Scan(&a.status, &a.forced)
		if a.status == "pending" {
			err = errors.New("the pool's connection had a transaction open")
		}
		return a, err
	})
	if errors.Is(err, ErrLost) { // in such a transaction, which the server has rolled back
		return false, nil
	} else if err != nil {
		return false, err
	}
	// Before its deadline, a grant that was not forced can only have been ended
	// by us: by an attempt whose reply was lost, which a successor has followed.
	ours := max(doubt, result.Doubt) != wire.NoDoubt && !a.forced && time.Now().Before(l.Deadline())
	return a.status == "released" || ours, nil
}

// end stops the renewals and calls ask, which reports whether the lease was current until then.
func (l *Lease) end(ctx context.Context, ask func(context.Context, wire.Policy) (released bool, err error)) error {
	l.mu.Lock()
	ended, renewer, left := l.ended, l.renewer, time.Until(l.deadline)
	l.mu.Unlock()
	if ended {
		return nil
	}
	policy := l.key.policy(l.settings.ttl)
	policy.Kind = wire.Priority
	if renewer != nil {
		renewer.stopRenewing()
		policy.Kind = wire.Final
	}
	policy.RetryFor = max(min(policy.RetryFor, left), wire.Moment) // past the deadline, the lock frees itself
	ctx, cancel := wire.WithGrace(ctx, policy.RetryFor+time.Minute)
	defer cancel()

	if released, err := ask(ctx, policy); err != nil {
		return err
	} else if !released {
		return l.lose()
	}
	l.mu.Lock()
	l.ended = true
	l.mu.Unlock()
	if l.claimInFlight { // if it arrived now, it would find the lock free
		l.client.withdraw(l.key, l.grant.RequestID)
	}
	return nil
}

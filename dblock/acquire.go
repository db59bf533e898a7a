package dblock

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

const (
	// maxPoll is the longest that a waiter sleeps between two claims.
	maxPoll = 600 * time.Millisecond
	// withdrawFor is how long a claim's withdrawal goes on after its caller has left.
	withdrawFor = time.Hour
)

// Acquire takes a lease, or returns a [Refusal]. Nothing renews the lease
// unless the caller does, with [Lease.Run] or [Lease.Renew].
//
// After an error, a grant that the database made or makes even so is handed
// back: within a second, or else in the background.
func (c *Client) Acquire(ctx context.Context, key Key, options ...Option) (*Lease, error) {
	return c.obtain(ctx, key, options, wire.Claim{Call: func(ttl, owner, requestID wire.Arg) wire.Call {
		return key.call("proc_dm_acquire", ttl, owner, requestID)
	}})
}

// BeginRun is [Client.Acquire] for a lease that is recorded in the lock's
// history. tick is the instant that the run was scheduled for, or the zero
// Time for a run outside the schedule. A grant that is handed back costs no attempt.
//
// The lease can be for an earlier tick that is unfinished and has attempts
// left. Run [Lease.Tick], and ask again afterwards.
func (c *Client) BeginRun(ctx context.Context, key Key, tick time.Time, options ...Option) (*Lease, error) {
	asked := wire.Null
	if !tick.IsZero() {
		asked = wire.Number(tick.UnixMilli())
	}
	attempts := wire.Number(int64(c.apply(options).attempts))
	return c.obtain(ctx, key, options, wire.Claim{Zone: tick.Location(), Call: func(ttl, owner, requestID wire.Arg) wire.Call {
		return key.call("proc_dm_begin_run", asked, ttl, owner, requestID, attempts)
	}})
}

// A claim is one request for a lease. Every attempt at it has the same id, so that a grant whose reply was lost is found again.
type claim struct {
	wire.Claim
	client   *Client
	key      Key
	settings settings
	id       string
	doubt    wire.Doubt
}

func (c *Client) obtain(ctx context.Context, key Key, options []Option, how wire.Claim) (*Lease, error) {
	s := c.apply(options)
	if err := cmp.Or(s.check(), c.pool.CheckSize(), key.Validate()); err != nil {
		return nil, err
	}
	cl := &claim{Claim: how, client: c, key: key, settings: s, id: rand.Text()}
	lease, err := cl.await(ctx)
	if err == nil {
		lease.claimInFlight = cl.doubt == wire.MayStillRun
	} else if cl.doubt != wire.NoDoubt {
		c.withdraw(key, cl.id)
	}
	return lease, err
}

// await asks once, or with WithWait until it has the lease.
func (cl *claim) await(ctx context.Context) (*Lease, error) {
	waited := wire.WaitError{Lock: cl.key.String()}
	for poll := 50 * time.Millisecond; ; poll = min(2*poll, maxPoll) {
		lease, err := cl.ask(ctx)
		if err == nil {
			if err = lease.renewIfShort(ctx); err == nil {
				return lease, nil
			}
			cl.doubt = max(cl.doubt, wire.MayHaveRun)
		}
		if !cl.settings.wait {
			return nil, err
		}
		pause := wire.Jitter(poll)
		refusal, refused := errors.AsType[*Refusal](err)
		failure, failed := errors.AsType[*wire.Failure](err)
		switch {
		case refused && (errors.Is(err, ErrHeld) || errors.Is(err, ErrPaused)):
			waited.Refusal, waited.Failure = refusal, nil
			if refusal.Remaining > 0 {
				pause = min(pause, refusal.Remaining+wire.Jitter(20*time.Millisecond))
			}
		case errors.Is(err, ErrLost), ctx.Err() != nil && !failed:
		case failed && failure.Transient && !errors.Is(err, ErrNotInstalled):
			waited.Failure = failure
		default:
			return nil, err
		}
		if !wire.Sleep(ctx, pause) {
			return nil, wire.Cancelled(ctx, waited)
		}
	}
}

var refusals = map[string]error{"held": ErrHeld, "paused": ErrPaused, "done": ErrDone, "exhausted": ErrExhausted}

func (cl *claim) ask(ctx context.Context) (*Lease, error) {
	type answer struct {
		status                             string
		owner, tickOutcome                 sql.NullString
		token, expires, now, attempt, tick sql.NullInt64
	}
	s := cl.settings
	call := cl.Call(wire.Millis(s.ttl), wire.Text(s.owner), wire.Text(cl.id))
	policy := cl.key.policy(s.ttl)
	policy.CheckSchema = true
	if s.wait { // one call lasts through an outage, so that its timeouts grow to suit a slow server
		policy.RetryFor = 0
	}
	a, result, err := wire.QueryRow(ctx, cl.client.pool, call, policy, func(r wire.Row) (a answer, err error) {
		columns := []any{&a.status, &a.token, &a.expires, &a.owner, &a.now}
		if cl.Zone != nil {
			columns = append(columns, &a.attempt, &a.tick, &a.tickOutcome)
		}
		err = r.Scan(columns...)
		return a, err
	})
	cl.doubt = max(cl.doubt, result.Doubt)
	if err != nil {
		return nil, err
	}
	remaining := time.Duration(a.expires.Int64-a.now.Int64) * time.Millisecond
	if reason := refusals[a.status]; reason != nil {
		superseded := a.tickOutcome.Valid && a.tickOutcome.String != string(Succeeded)
		return nil, &Refusal{Key: cl.key, Reason: reason, Owner: a.owner.String, Remaining: max(remaining, 0), Superseded: superseded}
	} else if a.status != "acquired" {
		return nil, fmt.Errorf("dblock: %s answered %q: run \"dblock doctor\"", call.Procedure, a.status)
	}

	grant := wire.Grant{
		Type: cl.key.Type, ID: cl.key.ID, RequestID: cl.id, Token: a.token.Int64,
		Attempt: int(a.attempt.Int64), Deadline: result.Sent.Add(remaining),
	}
	if a.tick.Valid {
		grant.Tick = wire.Instant(a.tick).In(cl.Zone)
	} else if s.triggeredIn != nil {
		grant.TriggeredAt = wire.Instant(a.now).In(s.triggeredIn)
	}
	return cl.client.newLease(grant, s), nil
}

func (c *Client) handBack(ctx context.Context, key Key, requestID string, policy wire.Policy) error {
	_, err := first[string](ctx, c, key.call("proc_dm_hand_back", wire.Text(requestID)), policy)
	return err
}

// withdraw undoes any grant that a claim has, and bars any that an attempt still
// on its way would get. It waits a second for that, and goes on in the background.
func (c *Client) withdraw(key Key, requestID string) {
	done := make(chan struct{})
	c.pool.Go(func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), withdrawFor)
		defer cancel()
		policy := key.policy(DefaultTTL)
		policy.Kind, policy.RetryFor = wire.Background, 0
		_ = c.handBack(ctx, key, requestID, policy) // a grant that stays expires by itself
	})
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

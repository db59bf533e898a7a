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
	// maxPoll is the longest that a waiter sleeps between two tries.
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
	return c.obtain(ctx, key, options, func(s settings, requestID wire.Arg) wire.Call {
		return key.call("proc_dm_acquire", wire.Millis(s.ttl), wire.Text(s.owner), requestID)
	})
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
	return c.obtain(ctx, key, options, func(s settings, requestID wire.Arg) wire.Call {
		return key.call("proc_dm_begin_run", asked, wire.Millis(s.ttl), wire.Text(s.owner), requestID, wire.Number(int64(s.attempts)))
	})
}

// A claim is one request for a lease. Every try at it has the same id, so that a grant whose reply was lost is found again.
type claim struct {
	client   *Client
	key      Key
	settings settings
	id       string
	call     wire.Call
	doubt    wire.Doubt
}

func (c *Client) obtain(ctx context.Context, key Key, options []Option, build func(s settings, requestID wire.Arg) wire.Call) (*Lease, error) {
	s := c.apply(options)
	if err := cmp.Or(c.check(s), key.Validate()); err != nil {
		return nil, err
	}
	cl := &claim{client: c, key: key, settings: s, id: rand.Text()}
	cl.call = build(s, wire.Text(cl.id))
	lease, err := cl.await(ctx)
	if err != nil && cl.doubt != wire.Sure {
		cl.withdraw(true)
	} else if cl.doubt == wire.MayYet {
		lease.doubted = cl
	}
	return lease, err
}

// await asks once, or with WithWait until it has the lease.
func (cl *claim) await(ctx context.Context) (*Lease, error) {
	waited := wire.Waited{Lock: cl.key.String()}
	for poll := 50 * time.Millisecond; ; poll = min(2*poll, maxPoll) {
		lease, err := cl.ask(ctx, cl.key.terms(cl.settings.ttl))
		if err == nil {
			if err = lease.freshen(ctx); err == nil {
				return lease, nil
			}
			cl.doubt = max(cl.doubt, wire.MayHave)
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
		case failed && failure.Passing && !errors.Is(err, ErrNotInstalled):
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

func (cl *claim) ask(ctx context.Context, terms wire.Terms) (*Lease, error) {
	type answer struct {
		status                             string
		owner                              sql.NullString
		token, expires, now, attempt, tick sql.NullInt64
	}
	terms.Doubt = &cl.doubt
	a, sent, err := wire.AskOne(ctx, cl.client.line, cl.call, terms, func(r wire.Row) (a answer, err error) {
		err = r.Scan(&a.status, &a.token, &a.expires, &a.owner, &a.now, &a.attempt, &a.tick)
		return a, err
	})
	if err != nil {
		return nil, err
	}
	remaining := time.Duration(a.expires.Int64-a.now.Int64) * time.Millisecond
	if reason := refusals[a.status]; reason != nil {
		return nil, &Refusal{Key: cl.key, Reason: reason, Owner: a.owner.String, Remaining: max(remaining, 0)}
	} else if a.status != "acquired" {
		return nil, fmt.Errorf("dblock: %s answered %q: run \"dblock doctor\"", cl.call.Procedure, a.status)
	}
	return cl.client.newLease(wire.Grant{
		Type: cl.key.Type, ID: cl.key.ID, RequestID: cl.id, Token: a.token.Int64,
		Tick: wire.Instant(a.tick), Attempt: int(a.attempt.Int64), Deadline: sent.Add(remaining),
	}, cl.settings), nil
}

// parting is the terms of a call that nobody waits for.
func parting(key Key) wire.Terms {
	terms := key.terms(DefaultTTL)
	terms.Parting, terms.Patience = true, 0
	return terms
}

func (c *Client) handBack(ctx context.Context, key Key, requestID string, terms wire.Terms) error {
	terms.Optional = true
	_, err := first[string](ctx, c, key.call("proc_dm_hand_back", wire.Text(requestID)), terms)
	return err
}

// withdraw undoes any grant that the claim has, and bars any that a try still
// on its way would get. It waits a second for that, and goes on in the background.
//
// A schema without proc_dm_hand_back can only release a grant, which needs its
// token. If the claim is open, which is to say that it has had no lease, asking again finds that.
func (cl *claim) withdraw(open bool) {
	done := make(chan struct{})
	cl.client.line.Go(func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), withdrawFor)
		defer cancel()
		terms := parting(cl.key)
		if cl.client.handBack(ctx, cl.key, cl.id, terms) == nil || !open {
			return
		}
		terms.Parting = false
		if lease, err := cl.ask(ctx, terms); err == nil {
			_, _ = first[string](ctx, cl.client, lease.release(0), terms) // it expires anyway
		}
	})
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

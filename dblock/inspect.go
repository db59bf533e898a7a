package dblock

import (
	"context"
	"database/sql"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// State says whether a lock is taken.
type State string

// The states of a lock.
const (
	Free State = "free"
	Held State = "held"
	// Expired is a lock that others may take, but nobody has. Its holder can still renew a lease.
	Expired State = "expired"
)

// Kind says how a lock was taken.
type Kind string

// The kinds of grant.
const (
	Classic Kind = "classic"
	Leased  Kind = "lease"
)

// Outcome says how a run went.
type Outcome string

// The outcomes of a run.
const (
	Running   Outcome = "running"
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	// Abandoned is a run whose lease expired or was forced before it ended.
	Abandoned Outcome = "abandoned"
)

// Status describes a lock. Its times are the database's, and zero where there is none.
type Status struct {
	Key   Key
	State State
	// Kind, Owner, Since and Expires describe the grant. They are zero if the lock is free.
	Kind           Kind
	Owner          string
	Since, Expires time.Time
	Paused         bool
	PauseReason    string
	// LastTick is the last tick granted, LastOutcome that of the latest run,
	// and LastSuccess when a run last ended in success.
	LastTick    time.Time
	LastOutcome Outcome
	LastSuccess time.Time
	// Now is when the database answered.
	Now time.Time
}

// Run is an entry in a lock's history. Its times are the database's.
type Run struct {
	Key Key
	// Tick is zero for a run outside the schedule.
	Tick    time.Time
	Attempt int
	Owner   string
	// Ended is zero for a run that is running or abandoned.
	Started, Ended time.Time
	Outcome        Outcome
	Detail         string
}

// Status lists locks by name. An empty Type or ID in match stands for any.
func (c *Client) Status(ctx context.Context, match Key) ([]Status, error) {
	states, _, err := wire.Query(ctx, c.pool, statusCall(match), wire.Listing, readStatus)
	return states, err
}

// EachStatus is [Client.Status] for a long list: it holds one lock at a time,
// and passes it to visit. It stops with visit's error, if there is one.
// A connection is in use until it returns.
func (c *Client) EachStatus(ctx context.Context, match Key, visit func(Status) error) error {
	return each(ctx, c, statusCall(match), readStatus, visit)
}

// History lists runs, newest first: at most limit of them, or all if that is
// 0. An empty Type or ID in match stands for any. Each lock keeps its last 1,000.
func (c *Client) History(ctx context.Context, match Key, limit int) ([]Run, error) {
	runs, _, err := wire.Query(ctx, c.pool, historyCall(match, limit), wire.Listing, readRun)
	return runs, err
}

// EachRun is to [Client.History] what [Client.EachStatus] is to [Client.Status].
func (c *Client) EachRun(ctx context.Context, match Key, limit int, visit func(Run) error) error {
	return each(ctx, c, historyCall(match, limit), readRun, visit)
}

func each[T any](ctx context.Context, c *Client, call wire.Call, read func(wire.Row) (T, error), visit func(T) error) error {
	return c.pool.Stream(ctx, call, func(r wire.Row) error {
		item, err := read(r)
		if err != nil {
			return err
		}
		return visit(item)
	})
}

func statusCall(match Key) wire.Call {
	return wire.NewCall("proc_dm_status", wire.OrAny(match.Type), wire.OrAny(match.ID))
}

func historyCall(match Key, limit int) wire.Call {
	maxRows := wire.Null
	if limit != 0 {
		maxRows = wire.Number(int64(limit))
	}
	return wire.NewCall("proc_dm_history", wire.OrAny(match.Type), wire.OrAny(match.ID), maxRows)
}

func readStatus(r wire.Row) (s Status, err error) {
	var kind, owner, reason, outcome sql.NullString
	var since, expires, tick, success, now sql.NullInt64
	err = r.Scan(&s.Key.Type, &s.Key.ID, &s.State, &kind, &owner, &since, &expires, &reason, &tick, &outcome, &success, &now)
	s.Kind, s.Owner, s.Since, s.Expires = Kind(kind.String), owner.String, wire.Instant(since), wire.Instant(expires)
	s.Paused, s.PauseReason = reason.Valid, reason.String
	s.LastTick, s.LastOutcome, s.LastSuccess, s.Now = wire.Instant(tick), Outcome(outcome.String), wire.Instant(success), wire.Instant(now)
	return s, err
}

func readRun(r wire.Row) (run Run, err error) {
	var tick, started, ended sql.NullInt64
	var detail sql.NullString
	err = r.Scan(&run.Key.Type, &run.Key.ID, &tick, &run.Attempt, &run.Owner, &started, &ended, &run.Outcome, &detail)
	run.Tick, run.Started, run.Ended, run.Detail = wire.Instant(tick), wire.Instant(started), wire.Instant(ended), detail.String
	return run, err
}

package fleet

import (
	"context"
	"database/sql"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// The states of a job, of which the first that applies counts.
const (
	StatePaused  = "paused"
	StateOverdue = "overdue"
	StateSkipped = "skipped"
	StateRunning = "running"
	StateFailed  = "failed"
	StateOK      = "ok"
)

// Job describes a declared job. Its times are the database's, and zero where there is none.
type Job struct {
	Key dblock.Key
	// Schedule is the deciding node's text.
	Schedule, Zone string
	State          string
	// NextTick is the first tick not yet begun or skipped.
	NextTick, LastTick time.Time
	LastOutcome        dblock.Outcome
	LastSuccess        time.Time
	// Nodes counts the live nodes that have the job, and Drift is set while they disagree.
	Nodes int
	Drift bool
	// Stuck is set while its ticks are ahead of the database's clock, as in error 31005.
	Stuck bool
	Now   time.Time
}

// Jobs visits jobs by name. An empty Type or ID in match stands for any.
func (s *Store) Jobs(ctx context.Context, match dblock.Key, visit func(Job) error) error {
	return s.line.Stream(ctx, matching("proc_dm_jobs", match), func(r wire.Row) error {
		var j Job
		var next, last, success, maxLate, now sql.NullInt64
		var outcome sql.NullString
		var planText string
		var accounted int64
		err := r.Scan(&j.Key.Type, &j.Key.ID, &j.Schedule, &j.Zone, &j.State, &next, &last, &outcome, &success,
			&j.Nodes, &j.Drift, &j.Stuck, &maxLate, &now, &planText, &accounted)
		if err != nil {
			return err
		}
		j.NextTick, j.LastTick, j.LastSuccess, j.Now = wire.Instant(next), wire.Instant(last), wire.Instant(success), wire.Instant(now)
		j.LastOutcome = dblock.Outcome(outcome.String)
		if !next.Valid {
			j.workOutNext(planText, accounted)
		}
		return visit(j)
	})
}

// workOutNext does what SQL cannot, for a job whose next tick another caller has begun.
func (j *Job) workOutNext(planText string, accounted int64) {
	p, _ := plans{}.read(planText) // the database's answer stands if this host cannot do better
	if p == nil {
		return
	}
	next := p.Timetable.next(max(accounted, millis(j.LastTick, None)))
	j.NextTick = instant(next)
	limit := int64(overdueAfter)
	if p.MaxLate > 0 {
		limit = min(limit, p.MaxLate)
	}
	if j.State != StatePaused && next < j.Now.UnixMilli()-limit {
		j.State = StateOverdue
	}
}

// Node describes a scheduler that has reported in the last day.
type Node struct {
	Owner, Version     string
	Started, Seen, Now time.Time
	Live               bool
	Jobs, Running      int
}

// Nodes lists the schedulers by owner.
func (s *Store) Nodes(ctx context.Context) ([]Node, error) {
	nodes, _, err := wire.Ask(ctx, s.line, wire.NewCall("proc_dm_nodes"), wire.Listing, func(r wire.Row) (n Node, err error) {
		var started, seen, now sql.NullInt64
		err = r.Scan(&n.Owner, &n.Version, &started, &seen, &n.Live, &n.Jobs, &n.Running, &now)
		n.Started, n.Seen, n.Now = wire.Instant(started), wire.Instant(seen), wire.Instant(now)
		return n, err
	})
	return nodes, err
}

// Skip is adjoining ticks that were skipped for one reason.
type Skip struct {
	Key         dblock.Key
	First, Last time.Time
	Count       int64
	// Reason is NoNode, Held, Paused or Late.
	Reason string

	timetable string
}

// Has reports whether t is one of the skipped ticks.
func (s Skip) Has(t time.Time) bool {
	if !t.After(s.First) || !t.Before(s.Last) {
		return t.Equal(s.First) || t.Equal(s.Last)
	}
	return record{timetable: s.timetable}.periods().prev(t.UnixMilli()) == t.UnixMilli()
}

// Skips visits skips, newest first: at most limit of them, or all if that is 0. match is as for [Store.Jobs].
func (s *Store) Skips(ctx context.Context, match dblock.Key, limit int, visit func(Skip) error) error {
	return s.line.Stream(ctx, matching("proc_dm_skips", match, orNull(noneFor(0, int64(limit)))), func(r wire.Row) error {
		var skip Skip
		var first, last sql.NullInt64
		if err := r.Scan(&skip.Key.Type, &skip.Key.ID, &first, &last, &skip.Count, &skip.Reason, &skip.timetable); err != nil {
			return err
		}
		skip.First, skip.Last = wire.Instant(first), wire.Instant(last)
		return visit(skip)
	})
}

// Failures is [dblock.Client.EachRun] for the runs that failed or were abandoned.
func (s *Store) Failures(ctx context.Context, match dblock.Key, limit int, visit func(dblock.Run) error) error {
	return s.line.Stream(ctx, matching("proc_dm_failures", match, orNull(noneFor(0, int64(limit)))), func(r wire.Row) error {
		run, err := wire.ReadRun(r)
		if err != nil {
			return err
		}
		return visit(run.(dblock.Run))
	})
}

// matching calls a procedure whose first arguments are a name, in which an empty part is NULL.
func matching(procedure string, match dblock.Key, more ...wire.Arg) wire.Call {
	return wire.NewCall(procedure, append([]wire.Arg{wire.OrAny(match.Type), wire.OrAny(match.ID)}, more...)...)
}

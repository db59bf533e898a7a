package jobs

import (
	"context"
	"database/sql"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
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
	// RunStarted and RunOwner describe the present run, and Paused is when the present pause began.
	RunStarted, Paused time.Time
	RunOwner           string
	Now                time.Time
}

// Jobs visits jobs by name. An empty Type or ID in match stands for any.
func (s *Store) Jobs(ctx context.Context, match dblock.Key, visit func(Job) error) error {
	return s.pool.Stream(ctx, fleet.Matching("proc_dm_jobs", match), func(r wire.Row) error {
		var j Job
		var next, last, success, maxLate, now, started, paused sql.NullInt64
		var outcome, owner sql.NullString
		var planText string
		var accounted int64
		err := r.Scan(&j.Key.Type, &j.Key.ID, &j.Schedule, &j.Zone, &j.State, &next, &last, &outcome, &success,
			&j.Nodes, &j.Drift, &j.Stuck, &maxLate, &now, &planText, &accounted, &started, &owner, &paused)
		if err != nil {
			return err
		}
		j.NextTick, j.LastTick, j.LastSuccess, j.Now = wire.Instant(next), wire.Instant(last), wire.Instant(success), wire.Instant(now)
		j.LastOutcome = dblock.Outcome(outcome.String)
		j.RunStarted, j.RunOwner, j.Paused = wire.Instant(started), owner.String, wire.Instant(paused)
		if !next.Valid {
			j.workOutNext(planText, time.UnixMilli(accounted), time.Duration(maxLate.Int64)*time.Millisecond)
		}
		return visit(j)
	})
}

// overdueAfter is how late a tick may be before its job is overdue, as in proc_dm_jobs.
const overdueAfter = time.Minute

// workOutNext does what SQL cannot, for a job whose next tick another caller has begun.
func (j *Job) workOutNext(planText string, accounted time.Time, maxLate time.Duration) {
	if j.LastTick.After(accounted) {
		accounted = j.LastTick
	}
	next, ok := fleet.NextTick(planText, accounted)
	if !ok {
		return // the database's answer stands
	}
	j.NextTick = next
	limit := overdueAfter
	if maxLate > 0 {
		limit = min(limit, maxLate)
	}
	if j.State != StatePaused && !next.IsZero() && j.Now.Sub(next) > limit {
		j.State = StateOverdue
	}
}

// The states of a node.
const (
	NodeLive = "live"
	// NodeStopped has begun to shut down.
	NodeStopped = "stopped"
	// NodeSilent has ceased to report with no shutdown: it has crashed, or is stalled or cut off.
	NodeSilent = "silent"
)

// Node describes a scheduler that has reported in the last day.
type Node struct {
	Owner, Version     string
	Started, Seen, Now time.Time
	State              string
	Jobs, Running      int
}

// Nodes lists the schedulers by owner.
func (s *Store) Nodes(ctx context.Context) ([]Node, error) {
	nodes, _, err := wire.Query(ctx, s.pool, wire.NewCall("proc_dm_nodes"), wire.Listing, func(r wire.Row) (n Node, err error) {
		var started, seen, now sql.NullInt64
		err = r.Scan(&n.Owner, &n.Version, &started, &seen, new(bool), &n.Jobs, &n.Running, &now, &n.State)
		n.Started, n.Seen, n.Now = wire.Instant(started), wire.Instant(seen), wire.Instant(now)
		return n, err
	})
	return nodes, err
}

// Failures is [dblock.Client.EachRun] for the runs that failed or were abandoned.
func (s *Store) Failures(ctx context.Context, match dblock.Key, limit int, visit func(dblock.Run) error) error {
	return s.pool.Stream(ctx, fleet.Matching("proc_dm_failures", match, fleet.Limit(limit)), func(r wire.Row) error {
		run, err := bridge.ReadRun(r)
		if err != nil {
			return err
		}
		return visit(run)
	})
}

package fleet

import (
	"context"
	"database/sql"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// Skip is adjoining ticks that were skipped for one reason.
type Skip struct {
	Key         dblock.Key
	First, Last time.Time
	Count       int64
	// Reason is "no-node", "held", "paused" or "late".
	Reason string

	timetable string
}

// Has reports whether t is one of the skipped ticks.
func (s Skip) Has(t time.Time) bool {
	if !t.After(s.First) || !t.Before(s.Last) {
		return t.Equal(s.First) || t.Equal(s.Last)
	}
	return decide.ReadTimetable(s.timetable).Prev(t.UnixMilli()) == t.UnixMilli()
}

// Latest returns the last n of the skipped ticks, newest first.
func (s Skip) Latest(n int) (ticks []time.Time) {
	timetable := decide.ReadTimetable(s.timetable)
	for tick := s.Last.UnixMilli(); len(ticks) < n && tick >= s.First.UnixMilli(); tick = timetable.Prev(tick - 1) {
		ticks = append(ticks, decide.Instant(tick))
	}
	return ticks
}

// Skips visits skips, newest first: at most limit of them, or all if that is 0.
// An empty Type or ID in match stands for any.
func (s *Store) Skips(ctx context.Context, match dblock.Key, limit int, visit func(Skip) error) error {
	return s.pool.Stream(ctx, Matching("proc_dm_skips", match, Limit(limit)), func(r wire.Row) error {
		var skip Skip
		var first, last sql.NullInt64
		if err := r.Scan(&skip.Key.Type, &skip.Key.ID, &first, &last, &skip.Count, &skip.Reason, &skip.timetable); err != nil {
			return err
		}
		skip.First, skip.Last = wire.Instant(first), wire.Instant(last)
		return visit(skip)
	})
}

// Matching calls a procedure whose first arguments are a name, in which an empty part is NULL.
func Matching(procedure string, match dblock.Key, more ...wire.Arg) wire.Call {
	return wire.NewCall(procedure, append([]wire.Arg{wire.OrAny(match.Type), wire.OrAny(match.ID)}, more...)...)
}

// Limit is the most rows to return, where 0 stands for all.
func Limit(rows int) wire.Arg { return orNull(noneFor(0, int64(rows))) }

// NextTick returns the first tick after t of a stored plan, or the zero Time if there is none.
// ok is false if this host cannot read the plan.
func NextTick(planText string, t time.Time) (next time.Time, ok bool) {
	plan, _ := decide.ReadPlan(planText)
	if plan == nil {
		return time.Time{}, false
	}
	return decide.Instant(plan.Timetable.Next(t.UnixMilli())), true
}

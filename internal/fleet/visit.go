package fleet

import (
	"context"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A Visitor runs one tick of a job by a timer of its own, and is no node.
type Visitor struct {
	Key      dblock.Key
	Schedule *cron.Schedule
	Attempts int
	Tick     time.Time
}

// Visit declares the visitor's job and records the ticks before its own that were
// missed, unless a live node has the job. Call it before asking for the tick, and again once
// that is begun, or refused because the lock is held or paused: the tick is then skipped too.
func (s *Store) Visit(ctx context.Context, v Visitor, refused bool) error {
	tick := v.Tick.UnixMilli()
	spec := decide.NewSpec(v.Schedule, decide.Settings{Missed: decide.MissedSkip, Attempts: int64(v.Attempts)})
	view := decide.View{
		Since: decide.Never, Visit: &decide.Visit{Tick: tick, Refused: refused},
		Edit: &decide.Edit{Spec: spec, At: tick - 1, From: tick - 1},
	}
	for made := false; ; {
		rows, err := s.look(ctx, wire.Ordinary, wire.Text(v.Key.Type), wire.Text(v.Key.ID), wire.Null, boolean(false), wire.Null)
		if err == nil && len(rows) == 0 && !made {
			if _, err = s.declare(ctx, []Declaration{{Key: v.Key}}, wire.Null, wire.Null, wire.Null); err == nil {
				made = true
				continue
			}
		}
		if err != nil || len(rows) == 0 || rows[0].Nodes > 0 {
			return err
		}

		work := NewWork(v.Key, rows[0], view)
		// A write that was lost is left to whoever changed the row, or has it locked.
		if err := s.write(ctx, []*Work{&work}); err != nil || !work.Written || !work.More {
			return err
		}
	}
}

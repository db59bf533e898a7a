package fleet

import (
	"context"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A Visitor runs one tick of a job by a timer of its own, and is no node.
type Visitor struct {
	Key      dblock.Key
	Schedule *cron.Schedule
	Attempts int
	Tick     time.Time
}

type visit struct {
	tick int64
	// refused is set once the visitor has been refused its tick.
	refused bool
}

// Visit declares the visitor's job and records the ticks before its own that were
// missed, unless a live node has the job. Call it before asking for the tick, and again once
// that is begun, or refused because the lock is held or paused: the tick is then skipped too.
func (s *Store) Visit(ctx context.Context, v Visitor, refused bool) error {
	tick := v.Tick.UnixMilli()
	edit := &Edit{Spec: NewSpec(v.Schedule, Settings{Missed: MissedSkip, Attempts: int64(v.Attempts)}), At: tick - 1, From: tick - 1}
	policy := wire.Policy{RetryFor: patience}
	for made := false; ; {
		rows, _, err := s.look(ctx, policy, wire.Text(v.Key.Type), wire.Text(v.Key.ID), wire.Null, boolean(false), wire.Null)
		if err == nil && len(rows) == 0 && !made {
			if _, err = s.declare(ctx, []Declaration{{Key: v.Key}}, wire.Null, wire.Null, wire.Null); err == nil {
				made = true
				continue
			}
		}
		if err != nil || len(rows) == 0 || rows[0].nodes > 0 {
			return err
		}

		row, view := rows[0], View{Since: Never, visit: &visit{tick, refused}}
		if p := row.plan; p == nil || p.Settings != edit.Settings || !p.Timetable.current().sameText(edit.period) || row.decider != 0 {
			view.Edit = edit
		}
		work := &Work{Key: v.Key, Step: Decide(row, view)}
		// A write that was lost is left to whoever changed the row, or has it locked.
		if err := s.write(ctx, []*Work{work}); err != nil || !work.Written || !work.More {
			return err
		}
	}
}

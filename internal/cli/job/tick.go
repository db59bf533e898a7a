package job

import (
	"context"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

const (
	// earlyBy is how long before a tick a host's timer may fire for it, and lateBy how long after.
	earlyBy, lateBy = time.Minute, time.Minute
	// imminent is how near a tick is when it wins over an earlier one that nobody has begun.
	imminent = 10 * time.Second
)

// tick finds the tick to ask for, which is zero for a run outside any schedule.
func (o Once) tick(ctx context.Context, locks *dblock.Client) (time.Time, error) {
	if o.Schedule == nil {
		return o.Tick, nil
	}
	now, err := locks.Now(ctx)
	if err != nil {
		return time.Time{}, err
	}
	tick := currentTick(o.Schedule, now, func(tick time.Time) bool {
		// An account that may not ask, or a table that is locked, must not stop the run.
		ctx, cancel := context.WithTimeout(ctx, wire.Moment)
		defer cancel()
		found, err := locks.Status(ctx, o.Key)
		return err != nil || (len(found) == 1 && !found[0].LastTick.Before(tick))
	})
	if tick.IsZero() {
		return tick, fmt.Errorf("--schedule %q has not fired yet: its first tick is %s", o.Schedule, formatTick(o.Schedule.Next(now)))
	}
	return tick, nil
}

// visit declares the job of a schedule, and records the ticks that it has missed: with refused,
// its own too. The run goes ahead whatever comes of that, also on a schema that knows no jobs.
func (f *foreground) visit(limit time.Duration, refused bool) {
	if f.Schedule == nil {
		return
	}
	ctx, cancel := context.WithTimeout(f.signals, limit)
	defer cancel()
	visitor := fleet.Visitor{Key: f.Key, Schedule: f.Schedule, Attempts: f.Attempts, Tick: f.Tick}
	if err := fleet.New(f.locks).Visit(ctx, visitor, refused); err != nil {
		f.Report("%q was not declared as a job: %v", f.Key, err)
	}
}

// currentTick is the latest tick at or before now, or the next if that is near, since this
// host's timer may fire early. But it may as well be late, if nobody has begun a tick that is
// only just past. The result is zero before the first tick.
func currentTick(ticks *cron.Schedule, now time.Time, begun func(tick time.Time) bool) time.Time {
	last, next := ticks.Prev(now), ticks.Next(now)
	early := !next.IsZero() && next.Sub(now) <= min(earlyBy, next.Sub(last)/2)
	late := now.Sub(last) < lateBy && next.Sub(now) > imminent
	if early && (!late || begun(last)) {
		return next
	}
	return last
}

func formatTick(tick time.Time) string {
	if tick.IsZero() {
		return "-"
	}
	return tick.UTC().Format(time.RFC3339)
}

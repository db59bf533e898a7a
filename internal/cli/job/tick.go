package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/cli/show"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

const (
	// earlyBy is how long before a tick a host's timer may fire for it, and lateBy how long after.
	earlyBy, lateBy = time.Minute, time.Minute
	// imminent is how near a tick is when it wins over an earlier one that nobody has begun.
	imminent = 10 * time.Second
)

// ParseSchedule reads a timer's expression. With no zone it is in UTC, unless the host's timer may mean other ticks.
func ParseSchedule(expr string, zone *time.Location) (*cron.Schedule, error) {
	ticks, err := cron.Parse(expr, zone)
	if err == nil && zone == nil && dependsOnZone(ticks, time.Local, time.Now()) {
		return nil, errors.New("this host is not on UTC all year, and --schedule has other ticks in its zone: " +
			"pass the timer's zone, such as --zone Europe/Berlin or --zone UTC")
	}
	return ticks, err
}

// dependsOnZone reports whether a schedule in UTC would have another latest tick in the host's zone, or others in the coming year.
func dependsOnZone(utc *cron.Schedule, host *time.Location, now time.Time) bool {
	local, err := cron.Parse(utc.String(), host)
	if err != nil || !local.Prev(now).Equal(utc.Prev(now)) {
		return true
	}
	// Zones move whole hours of a dense schedule, so one tick in each hour is enough.
	for at, end := now, now.AddDate(1, 0, 0); at.Before(end); at = at.Add(time.Hour) {
		if !local.Next(at).Equal(utc.Next(at)) {
			return true
		}
	}
	return false
}

// tick finds the tick to ask for, which is zero for a run outside any schedule.
// The timer fired before the wait for the database, which does not make it a later tick's.
func (o Once) tick(ctx context.Context, locks *dblock.Client, waited time.Duration) (time.Time, error) {
	switch {
	case o.LastTick:
		tick, outcome, err := jobs.New(locks).LastUnfinished(ctx, o.Key)
		if err == nil {
			o.Warn("the last unfinished tick is %s (%s)", show.Time(tick), outcome)
		}
		return tick, err
	case o.Schedule == nil:
		return o.Tick, nil
	}
	now, err := locks.Now(ctx)
	if err != nil {
		return time.Time{}, err
	}
	now = now.Add(-waited)
	tick := currentTick(o.Schedule, now, func(tick time.Time) bool {
		// An account that may not ask, or a table that is locked, must not stop the run.
		ctx, cancel := context.WithTimeout(ctx, wire.Moment)
		defer cancel()
		found, err := locks.Status(ctx, o.Key)
		return err != nil || (len(found) == 1 && !found[0].LastTick.Before(tick))
	})
	if tick.IsZero() {
		return tick, fmt.Errorf("--schedule %q has not fired yet: its first tick is %s", o.Schedule, show.Time(o.Schedule.Next(now)))
	}
	return tick, nil
}

// visit declares the job of a schedule, and records the ticks that it has missed: with refused,
// its own too. The run goes ahead whatever comes of that.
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

// superseded is the error for a tick that has not succeeded, and is refused since a later one has begun. It names the cure.
func (f *foreground) superseded() error {
	ctx, cancel := context.WithTimeout(f.signals, askTime)
	defer cancel()
	tick := show.Local(f.Tick).Format(time.RFC3339Nano)
	cure := fmt.Sprintf("--tick %s --rerun runs it now", tick)
	if _, barred := errors.AsType[fleet.Refusal](fleet.New(f.locks).CheckRerun(ctx, f.Key, f.Tick)); barred {
		cure = "--rerun needs a record that it failed or was skipped, so do its work by a run with no tick"
	}
	return fleet.Refusal(fmt.Sprintf("the tick %s of %q was not run: a later one has begun, and the history shows no success for it: %s",
		tick, f.Key, cure))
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

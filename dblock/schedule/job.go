package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
	"github.com/mysqldblock/mysql-dblock/internal/lockname"
)

// Job is a function and when to run it. If nodes differ in its Cron, Zone,
// Attempts, Missed or MaxLate, all follow the live one that declared it last.
type Job struct {
	// Key names the job's lock and its history. Keys that differ only in case,
	// accents or trailing spaces name one lock.
	Key dblock.Key
	// Cron is an expression that [cron.Parse] accepts.
	Cron string
	// Zone is where Cron is read. The default is UTC.
	Zone *time.Location
	// Func does the work for [dblock.Lease.Tick], which is in the job's zone. For a run that was triggered
	// by hand, that is when it started: see [dblock.Lease.Triggered]. An error or a panic is recorded
	// as a failure. With [dblock.Lease.Finish] it can commit its writes and its success together.
	Func func(context.Context, *dblock.Lease) error

	// TTL is how long a node that dies keeps the job from the others. The default is [dblock.DefaultTTL].
	TTL time.Duration
	// Timeout cancels Func's context, with [ErrTimeout] as the cause. The lock is
	// kept until Func returns, and what it returns is the outcome. The default is none.
	Timeout time.Duration
	// Attempts is how many runs a tick may have. With more than the default of 1, a tick that
	// failed, or whose node died, is run again without waiting for the next, on another node if possible.
	Attempts int
	// RetryDelay is the pause after a failure, before the next attempt. The lock
	// stays held meanwhile, as in an overrun. The default is none.
	RetryDelay time.Duration
	// Missed says what becomes of ticks that could not run at their time. The default is [MissedSkip].
	Missed Missed
	// MaxLate is how long after its tick an attempt may still start, whatever Missed says. The default is no limit.
	MaxLate time.Duration
}

// Missed says what becomes of ticks that pass while no node has a job, its lock is held or the
// database is away. Those that do not run are recorded as skipped, as are all that pass in a pause.
type Missed string

const (
	// MissedSkip runs the latest tick after an outage of the database, or if a node comes
	// within a minute of it. It runs none that passed while the lock was held.
	MissedSkip Missed = decide.MissedSkip
	// MissedLatest runs the latest tick.
	MissedLatest Missed = decide.MissedLatest
	// MissedAll runs every tick, oldest first, and goes back at most 1,000.
	MissedAll Missed = decide.MissedAll
)

// An entry is a job that has been checked. It never changes.
type entry struct {
	Job
	// lock is equal for jobs that have one lock.
	lock  string
	ticks *cron.Schedule
	spec  decide.Spec
	// given is when the scheduler got the entry.
	given time.Time
}

func check(job Job) (*entry, error) {
	if err := job.Key.Validate(); err != nil {
		return nil, err
	}
	if lockname.Blank(job.Key.Type) || lockname.Blank(job.Key.ID) {
		return nil, fmt.Errorf("%w: the name %+q needs a type and an ID, and the database ignores invisible characters and accents",
			dblock.ErrInvalid, job.Key)
	}
	job.TTL, job.Attempts, job.Missed = cmp.Or(job.TTL, dblock.DefaultTTL), cmp.Or(job.Attempts, 1), cmp.Or(job.Missed, MissedSkip)
	const year = 365 * 24 * time.Hour
	ticks, err := cron.Parse(job.Cron, job.Zone)
	switch {
	case err != nil:
	case job.Func == nil:
		err = errors.New("it has no Func")
	case job.TTL < 100*time.Millisecond || job.TTL > year:
		err = fmt.Errorf("its TTL is %v: give 100ms to a year", job.TTL)
	case job.Timeout < 0:
		err = fmt.Errorf("its Timeout is %v: give 0 or more", job.Timeout)
	case job.Attempts < 0 || job.Attempts > math.MaxInt32:
		err = fmt.Errorf("its Attempts is %d: give 1 to %d", job.Attempts, math.MaxInt32)
	case job.RetryDelay < 0 || job.RetryDelay > year:
		err = fmt.Errorf("its RetryDelay is %v: give 0 to a year", job.RetryDelay)
	case job.Missed != MissedSkip && job.Missed != MissedLatest && job.Missed != MissedAll:
		err = fmt.Errorf("its Missed is %q: give skip, latest or all", job.Missed)
	case job.MaxLate < 0 || job.MaxLate > year:
		err = fmt.Errorf("its MaxLate is %v: give 0 to a year", job.MaxLate)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: job %q: %w", dblock.ErrInvalid, job.Key, err)
	}
	spec := decide.NewSpec(ticks, decide.Settings{Missed: string(job.Missed), MaxLate: millis(job.MaxLate), Attempts: int64(job.Attempts)})
	return &entry{Job: job, lock: lockname.Fold(job.Key.Type, job.Key.ID), ticks: ticks, spec: spec, given: time.Now()}, nil
}

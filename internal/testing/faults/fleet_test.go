//go:build faults

package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
)

const (
	fleetTTL = 1500 * time.Millisecond
	// period is the time between a job's ticks.
	period = time.Second
	// otherPeriod is what some deploys give to some jobs. Each of its ticks is one of period's too.
	otherPeriod = 2 * period
)

var fleetWorkload = workload{
	task: task{Schedules: true, Locks: 36, Dawdles: 30}, size: 6, ttl: fleetTTL, calm: 12 * time.Second,
	lanes: [][]fault{
		networkFaults, slices.Concat(processFaults, deployFaults), serverFaults, clockFaults, operatorFaults,
	},
	outcomes: []string{"run succeeded", "run failed", "run abandoned", "retry", "triggered run", "skipped held", "skipped paused"},
	watch:    watchFleet,
}

// A jobKind is the settings of a job. The jobs go through every combination of all but ttl.
type jobKind struct {
	missed       schedule.Missed
	attempts     int
	ttl, maxLate time.Duration
	// finishes is whether it makes a transfer in Finish, or only returns.
	finishes bool
	// edited is whether a node with the other schedule gives it otherPeriod.
	edited bool
}

func kindOf(n int) jobKind {
	return jobKind{
		missed:   []schedule.Missed{schedule.MissedSkip, schedule.MissedLatest, schedule.MissedAll}[n%3],
		attempts: []int{1, maxAttempts}[n/3%2],
		ttl:      []time.Duration{fleetTTL, fleetTTL, fleetTTL, 10 * time.Second, 10 * time.Second}[n%5],
		finishes: n/6%2 == 0,
		maxLate:  []time.Duration{0, 0, 3 * time.Second}[n/12%3],
		edited:   n%7 == 0,
	}
}

func (k jobKind) schedule(other bool) string {
	if other && k.edited {
		return fmt.Sprint("@every ", otherPeriod)
	}
	return fmt.Sprint("@every ", period)
}

// runScheduler is one node of a fleet, until ctx ends.
func runScheduler(ctx context.Context, p plan, db *sql.DB, record *recorder) {
	db.SetMaxOpenConns(10)
	scheduler := schedule.New(dblock.New(db), schedule.Options{Owner: fmt.Sprint(p.Number), ShutdownTimeout: patience})
	jobs := make([]schedule.Job, p.Locks)
	for n := range jobs {
		k, lock := kindOf(n), lockName(p.Round, n)
		jobs[n] = schedule.Job{
			Key: keyOf(lock), Cron: k.schedule(p.OtherSchedule),
			TTL: k.ttl, Missed: k.missed, Attempts: k.attempts, MaxLate: k.maxLate,
			Func: func(ctx context.Context, lease *dblock.Lease) error {
				w := worker{recorder: record, plan: p, random: rand.New(rand.NewPCG(p.Seed, uint64(lease.Token())))}
				return w.job(ctx, lease, lock, k)
			},
		}
	}
	if err := errors.Join(scheduler.Replace(jobs...), scheduler.Run(ctx)); err != nil {
		panic(err)
	}
}

// job records its start as a grant, whose outcome is what the job means to return. Some overrun, and some fail.
func (w worker) job(ctx context.Context, lease *dblock.Lease, lock string, k jobKind) error {
	if lease.Triggered() {
		w.end(w.begin(grant, operation{Lock: lock, Token: lease.Token()}), ok, nil)
		return nil
	}
	run := w.begin(grant, operation{Lock: lock, Token: lease.Token(), Tick: lease.Tick().UnixMilli(), Attempt: lease.Attempt()})
	if w.random.IntN(w.plan.Dawdles) == 0 {
		time.Sleep(period + period/3)
	}
	if w.random.IntN(10) == 0 {
		w.end(run, failed, nil)
		return errNotDone
	}
	w.end(run, ok, nil)
	if !k.finishes {
		return nil
	}
	_, err := w.work(ctx, lease, run)
	return err
}

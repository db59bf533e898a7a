//go:build faults

package faults

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

var errUnaccounted = errors.New("a tick is not accounted for")

// A skip is a record of the ticks from first to last.
type skip struct {
	first, last, count int64
	reason             string
}

// A jobRecord is all that is known of a job after a round.
type jobRecord struct {
	jobKind
	// first is a tick that the database once showed as the next, and next the one that it shows now.
	first, next int64
	// runs are oldest first.
	runs  []dblock.Run
	skips []skip
	// starts are what the nodes recorded.
	starts []operation
}

// nextTicks reads the first tick of each of the round's jobs that is neither begun nor skipped.
func (r *round) nextTicks() map[string]int64 {
	ticks := map[string]int64{}
	for _, row := range r.writer.Rows("CALL proc_dm_jobs('faults', NULL)") {
		if tick, err := strconv.ParseInt(row["next_tick_ms"], 10, 64); err == nil && slices.Contains(r.names, row["target_id"]) {
			ticks[row["target_id"]] = tick
		}
	}
	return ticks
}

func watchFleet(r *round) (settled func(), judge func([]operation) error) {
	var first map[string]int64
	await(r.t, "the jobs to be declared", func() bool {
		first = r.nextTicks()
		return len(first) == len(r.names)
	})
	return r.awaitCatchUp, func(history []operation) error {
		starts := map[string][]operation{}
		for _, op := range history {
			if op.Kind == grant {
				starts[op.Lock] = append(starts[op.Lock], op)
			}
		}
		var errs []error
		next := r.nextTicks()
		for n, name := range r.names {
			job := r.readJob(name)
			job.jobKind, job.first, job.next, job.starts = kindOf(n), first[name], next[name], starts[name]
			if err := errors.Join(job.checkTicks(), job.checkRuns()); err != nil {
				errs = append(errs, fmt.Errorf("job %s, %+v: %w", name, job.jobKind, err))
			}
			if job.finishes {
				errs = append(errs, audit(r.t, r.writer, name))
			}
			r.tally.addJob(job)
		}
		return errors.Join(errs...)
	}
}

// awaitCatchUp waits until no job has a tick left from the time of the faults.
func (r *round) awaitCatchUp() {
	for _, name := range r.names {
		await(r.t, name+" to be resumed", func() bool {
			_, err := r.writer.Exec("CALL proc_dm_resume('faults', '" + name + "')")
			return err == nil // on Galera it can lose to a node's write
		})
	}
	end, err := dblock.New(r.writer.DB).Now(r.t.Context())
	require.NoError(r.t, err)
	for reached := int64(0); reached <= end.UnixMilli(); {
		before := reached
		await(r.t, "the job that is furthest behind to move on", func() bool {
			time.Sleep(period / 2)
			reached = slices.Min(slices.Collect(maps.Values(r.nextTicks())))
			return reached > before
		})
	}
}

func (r *round) readJob(name string) (job jobRecord) {
	runs, err := dblock.New(r.writer.DB).History(r.t.Context(), keyOf(name), 0)
	require.NoError(r.t, err)
	require.Less(r.t, len(runs), 1000, "the round was too long for the history to keep all of it")
	slices.Reverse(runs)
	job.runs = runs
	for _, row := range r.writer.Rows("CALL proc_dm_skips('faults', ?, NULL)", name) {
		job.skips = append(job.skips, skip{row.Int("first_tick_ms"), row.Int("tick_ms"), row.Int("count"), row["reason"]})
	}
	return job
}

// checkTicks checks that each tick before the next is begun or skipped, and only one of those, once.
func (j jobRecord) checkTicks() error {
	step := period.Milliseconds()
	fates := map[int64][]string{}
	for _, run := range j.runs {
		if run.Attempt == 1 {
			fates[run.Tick.UnixMilli()] = append(fates[run.Tick.UnixMilli()], fmt.Sprintf("%+v", run))
		}
	}
	for _, s := range j.skips {
		if s.count != (s.last-s.first)/step+1 {
			return fmt.Errorf("%w: a skip has the wrong count: %+v", errUnaccounted, s)
		}
		if j.missed == "all" && j.maxLate == 0 && s.reason != "paused" {
			return fmt.Errorf("%w: all were to run, but there is the skip %+v", errUnaccounted, s)
		}
		for tick := s.first; tick <= s.last; tick += step {
			fates[tick] = append(fates[tick], fmt.Sprintf("skip %+v", s))
		}
	}
	from := slices.Min(append(slices.Collect(maps.Keys(fates)), j.first))
	for tick := from; tick < j.next; tick += step {
		if len(fates[tick]) != 1 {
			return fmt.Errorf("%w: %d, of %d to %d, has %q\n  before it: %q\n  after it: %q",
				errUnaccounted, tick, from, j.next, fates[tick], fates[tick-step], fates[tick+step])
		}
	}
	for tick, fate := range fates {
		if tick >= j.next || (tick-from)%step != 0 {
			return fmt.Errorf("%w: the next tick is %d, and yet %d has %q", errUnaccounted, j.next, tick, fate)
		}
	}
	return nil
}

// checkRuns checks the order of the history, and compares it with what the nodes did.
func (j jobRecord) checkRuns() error {
	type attempt struct {
		tick   int64
		number int
	}
	starts := map[attempt]operation{}
	for _, op := range j.starts {
		if other, found := starts[attempt{op.Tick, op.Attempt}]; found {
			return fmt.Errorf("%w: an attempt was started twice: %+v and %+v", errUnaccounted, other, op)
		}
		starts[attempt{op.Tick, op.Attempt}] = op
	}
	var before dblock.Run
	for _, run := range j.runs {
		retry := run.Tick.Equal(before.Tick) && run.Attempt == before.Attempt+1 && before.Outcome != dblock.Succeeded
		if fresh := run.Tick.After(before.Tick) && run.Attempt == 1; (!fresh && !retry) || run.Attempt > j.attempts {
			return fmt.Errorf("%w: %+v follows %+v", errUnaccounted, run, before)
		}
		before = run

		// A node may die between a grant and its start, so a run need not have one.
		key := attempt{run.Tick.UnixMilli(), run.Attempt}
		op, started := starts[key]
		delete(starts, key)
		if (started && run.Owner != fmt.Sprint(op.ID>>32)) || (run.Outcome == dblock.Succeeded && op.Outcome != ok) ||
			(run.Outcome == dblock.Failed && !started) {
			return fmt.Errorf("%w: the history has %+v, but the nodes did %+v", errUnaccounted, run, op)
		}
	}
	for _, op := range starts {
		return fmt.Errorf("%w: the history lacks a run that node %d started: %+v", errUnaccounted, op.ID>>32, op)
	}
	return nil
}

//go:build faults

package faults

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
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
	// runs are those of ticks, oldest first, and triggered the others.
	runs, triggered []dblock.Run
	skips           []skip
	// starts are what the nodes recorded.
	starts, triggeredStarts []operation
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
	settled = func() {
		r.awaitTheLastDeclared()
		r.awaitCatchUp()
	}
	return settled, func(history []operation) error {
		starts, triggered := map[string][]operation{}, map[string][]operation{}
		for _, op := range history {
			if op.Kind == grant && op.Tick == 0 {
				triggered[op.Lock] = append(triggered[op.Lock], op)
			} else if op.Kind == grant {
				starts[op.Lock] = append(starts[op.Lock], op)
			}
		}
		var errs []error
		next := r.nextTicks()
		for n, name := range r.names {
			job := r.readJob(name)
			job.jobKind, job.first, job.next = kindOf(n), first[name], next[name]
			job.starts, job.triggeredStarts = starts[name], triggered[name]
			if err := errors.Join(job.checkTicks(), job.checkRuns(), job.checkTriggered()); err != nil {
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
	for _, run := range slices.Backward(runs) {
		if run.Tick.IsZero() {
			job.triggered = append(job.triggered, run)
		} else {
			job.runs = append(job.runs, run)
		}
	}
	for _, row := range r.writer.Rows("CALL proc_dm_skips('faults', ?, NULL)", name) {
		job.skips = append(job.skips, skip{row.Int("first_tick_ms"), row.Int("tick_ms"), row.Int("count"), row["reason"]})
	}
	return job
}

// sureOf reports whether a time is a tick under whichever schedule the job had then.
func (j jobRecord) sureOf(tick int64) bool { return !j.edited || tick%otherPeriod.Milliseconds() == 0 }

// checkTicks checks that each tick before the next is begun or skipped, and only one of those, once.
func (j jobRecord) checkTicks() error {
	step := period.Milliseconds()
	outcomes := map[int64][]string{}
	for _, run := range j.runs {
		if run.Attempt == 1 {
			outcomes[run.Tick.UnixMilli()] = append(outcomes[run.Tick.UnixMilli()], fmt.Sprintf("%+v", run))
		}
	}
	for _, s := range j.skips {
		if j.missed == "all" && j.maxLate == 0 && s.reason != "paused" {
			return fmt.Errorf("%w: all were to run, but there is the skip %+v", errUnaccounted, s)
		}
		var least, most int64
		for tick := s.first; tick <= s.last; tick += step {
			most++
			if j.sureOf(tick) || tick == s.first || tick == s.last {
				least++
				outcomes[tick] = append(outcomes[tick], fmt.Sprintf("skip %+v", s))
			}
		}
		if s.count < least || s.count > most {
			return fmt.Errorf("%w: a skip has the wrong count: %+v", errUnaccounted, s)
		}
	}
	from := slices.Min(append(slices.Collect(maps.Keys(outcomes)), j.first))
	for tick := from; tick < j.next; tick += step {
		if n := len(outcomes[tick]); n > 1 || (n == 0 && j.sureOf(tick)) {
			return fmt.Errorf("%w: %d, of %d to %d, has %q\n  before it: %q\n  after it: %q",
				errUnaccounted, tick, from, j.next, outcomes[tick], outcomes[tick-step], outcomes[tick+step])
		}
	}
	for tick, outcome := range outcomes {
		if tick >= j.next || (tick-from)%step != 0 {
			return fmt.Errorf("%w: the next tick is %d, and yet %d has %q", errUnaccounted, j.next, tick, outcome)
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

		// A node may die between a grant and its start, or hear of a cancel, so a run need not have one.
		key := attempt{run.Tick.UnixMilli(), run.Attempt}
		op, started := starts[key]
		delete(starts, key)
		if (started && run.Owner != fmt.Sprint(op.ID>>32)) || (run.Outcome == dblock.Succeeded && op.Outcome != ok) ||
			(run.Outcome == dblock.Failed && !started && !strings.HasPrefix(run.Detail, "cancelled by ")) {
			return fmt.Errorf("%w: the history has %+v, but the nodes did %+v", errUnaccounted, run, op)
		}
	}
	for _, op := range starts {
		return fmt.Errorf("%w: the history lacks a run that node %d started: %+v", errUnaccounted, op.ID>>32, op)
	}
	return nil
}

// checkTriggered checks that the history has each run that a trigger started, and shows no other as succeeded.
func (j jobRecord) checkTriggered() error {
	succeeded := slices.DeleteFunc(slices.Clone(j.triggered), func(run dblock.Run) bool { return run.Outcome != dblock.Succeeded })
	if started := len(j.triggeredStarts); started < len(succeeded) || started > len(j.triggered) {
		return fmt.Errorf("%w: triggers started %+v, but the history has %+v", errUnaccounted, j.triggeredStarts, j.triggered)
	}
	return nil
}

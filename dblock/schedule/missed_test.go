package schedule_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

func runningMissed(job schedule.Job) schedule.Job {
	job.Missed = schedule.MissedLatest
	return job
}

// threePolicies is an hourly job for each policy, named after it.
func threePolicies(do work) (jobs []schedule.Job) {
	for _, missed := range []schedule.Missed{schedule.MissedSkip, schedule.MissedLatest, schedule.MissedAll} {
		job := hourly(string(missed), do)
		job.Missed = missed
		jobs = append(jobs, job)
	}
	return jobs
}

func TestTicksThatPassWithNoNode(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.start(threePolicies(nothing)...).shutDown())
	f.setClock(3.5)
	require.Equal(t, jobs.StateOverdue, f.job("skip").State)
	require.Equal(t, at(1), f.job("skip").NextTick)

	a, b := f.node(f.app, schedule.Options{}, threePolicies(nothing)...), f.node(f.app, schedule.Options{}, threePolicies(nothing)...)
	a.launch()
	b.run()
	f.awaitSkips("skip", "1-3 no-node")
	f.awaitSkips("latest", "1-2 no-node")
	f.awaitHistory("latest", "3#1 succeeded")
	f.awaitHistory("all", "1#1 succeeded", "2#1 succeeded", "3#1 succeeded")
	f.awaitSkips("all")
	require.Equal(t, jobs.StateSkipped, f.job("skip").State)

	f.setClock(4)
	f.awaitHistory("skip", "4#1 succeeded")
	require.Equal(t, []schedule.Event{{Kind: schedule.Skipped, Key: key("skip"), Tick: at(3), Count: 3, Reason: "no-node"}},
		append(a.reported("skip", schedule.Skipped), b.reported("skip", schedule.Skipped)...))
	require.Equal(t, jobs.StateOK, f.job("skip").State)
}

func TestTickBetweenOneProcessAndTheNextRuns(t *testing.T) {
	f := setUp(t)
	jobs := make([]schedule.Job, 200)
	for i := range jobs {
		jobs[i] = hourly(fmt.Sprint(i), nothing)
	}
	require.NoError(t, f.start(jobs...).shutDown())
	f.setClock(1 + 5.0/3600)
	f.start(jobs...)
	f.await("every job to run", func() bool { return len(f.call("proc_dm_history('t', NULL, NULL)")) == 200 })
	require.Empty(t, f.call("proc_dm_skips(NULL, NULL, NULL)"))
}

func TestJobCountsFromItsLastTickOrElseFromItsNodesStart(t *testing.T) {
	f := setUp(t)
	f.call("proc_dm_pause('t', 'known', '')") // gives it a row
	f.call("proc_dm_resume('t', 'known')")
	require.NoError(t, f.begin("old", -2).End(t.Context(), nil))
	f.start(runningMissed(hourly("new", nothing)), runningMissed(hourly("known", nothing)), runningMissed(hourly("old", nothing)))
	f.awaitHistory("old", "-2#1 succeeded", "0#1 succeeded")
	f.awaitSkips("old", "-1--1 no-node")

	f.setClock(1)
	for _, id := range []string{"new", "known"} {
		f.awaitHistory(id, "1#1 succeeded")
		f.awaitSkips(id)
	}
}

func TestTicksThatPassWhileTheLockIsHeld(t *testing.T) {
	f := setUp(t)
	var calls atomic.Int64
	gate := make(chan struct{})
	jobs := threePolicies(func(ctx context.Context, lease *dblock.Lease) error {
		calls.Add(1)
		return until(gate)(ctx, lease)
	})
	f.start(jobs...)
	f.setClock(1)
	f.await("the runs", func() bool { return calls.Load() == 3 })
	f.start(jobs...)
	f.setClock(2)
	f.awaitSkips("skip", "2-2 held")
	f.setClock(3.5)
	f.awaitSkips("skip", "2-3 held")
	f.awaitSkips("latest", "2-2 held")
	require.EqualValues(t, 3, calls.Load(), "a job overlapped itself")

	close(gate)
	f.awaitHistory("latest", "1#1 succeeded", "3#1 succeeded")
	f.awaitHistory("all", "1#1 succeeded", "2#1 succeeded", "3#1 succeeded")
	f.awaitHistory("skip", "1#1 succeeded")
	f.setClock(4)
	f.awaitHistory("skip", "1#1 succeeded", "4#1 succeeded")
}

func TestTicksThatPassInAPauseNeverRunThoughNoNodeSawIt(t *testing.T) {
	f := setUp(t)
	policies := threePolicies(nothing)
	each := func(call string) {
		for _, job := range policies {
			f.call(call, job.Key.ID)
		}
	}
	n := f.start(policies...)
	each("proc_dm_pause('t', '%s', 'maintenance')")
	f.setClock(1)
	f.awaitSkips("all", "1-1 paused")
	require.Equal(t, jobs.StatePaused, f.job("all").State)
	require.NoError(t, n.shutDown())
	f.setClock(2 + 5.0/3600)
	each("proc_dm_resume('t', '%s')")

	f.start(policies...)
	for _, job := range policies {
		f.awaitSkips(job.Key.ID, "1-2 paused")
	}
	f.setClock(3)
	for _, job := range policies {
		f.awaitHistory(job.Key.ID, "3#1 succeeded")
	}
}

func TestMaxLateDropsWhatMissedWouldRun(t *testing.T) {
	f := setUp(t)
	jobs := threePolicies(nothing)
	jobs[1].MaxLate, jobs[2].MaxLate = 10*time.Minute, 2*time.Hour
	require.NoError(t, f.start(jobs...).shutDown())
	f.setClock(4.5)
	f.start(jobs...)
	f.awaitSkips("latest", "1-3 no-node", "4-4 late")
	f.awaitHistory("latest")
	f.awaitSkips("all", "1-2 late")
	f.awaitHistory("all", "3#1 succeeded", "4#1 succeeded")
}

func TestTicksThatAnotherCallerRanAreNotSkipped(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.start(hourly("x", nothing)).shutDown())
	f.setClock(5.5)
	for _, hour := range []float64{1, 3, 4} {
		require.NoError(t, f.begin("x", hour).End(t.Context(), nil))
	}
	require.Equal(t, at(5), f.job("x").NextTick)
	require.Equal(t, jobs.StateOverdue, f.job("x").State)

	f.start(hourly("x", nothing))
	f.awaitSkips("x", "2-2 no-node", "5-5 no-node")
	require.Equal(t, at(4), f.job("x").LastTick, "a skip moved the last tick")
	require.NoError(t, f.begin("x", 5).End(t.Context(), nil))
	f.setClock(6)
	f.awaitHistory("x", "1#1 succeeded", "3#1 succeeded", "4#1 succeeded", "5#1 succeeded", "6#1 succeeded")
	f.awaitSkips("x", "2-2 no-node", "5-5 no-node")
}

func TestCallerWithItsOwnTimerDeclaresItsJobAndRecordsWhatItMissed(t *testing.T) {
	f := setUp(t)
	ticks, err := cron.Parse("@hourly", nil)
	require.NoError(t, err)
	visit := func(hour float64, refused bool) {
		require.NoError(t, f.fleet.Visit(t.Context(), fleet.Visitor{Key: key("x"), Schedule: ticks, Attempts: 1, Tick: at(hour)}, refused))
	}
	for _, hour := range []float64{0, 3} {
		f.setClock(hour + 0.5)
		visit(hour, false)
		require.NoError(t, f.begin("x", hour).End(t.Context(), nil))
		visit(hour, false)
		require.Equal(t, at(hour+1).UnixMilli(), f.call("proc_dm_jobs('t', 'x')")[0].Int("next_tick_ms"))
	}
	f.awaitSkips("x", "1-2 no-node")

	f.call("proc_dm_pause('t', 'x', '')")
	f.setClock(4)
	visit(4, true)
	f.awaitSkips("x", "1-2 no-node", "4-4 paused")

	f.start(at15("x"))
	visit(4, false)
	require.Equal(t, "15 * * * *", f.job("x").Schedule, "a live node decides")
}

package schedule_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
)

func TestFiveNodesRunEveryTickOnceThoughTheirClocksAreYearsOff(t *testing.T) {
	f := setUp(t)
	job := schedule.Job{Key: key("x"), Cron: "* * * * * ?", Func: func(_ context.Context, lease *dblock.Lease) error {
		time.Sleep(time.Millisecond)
		_, err := f.app.Exec("INSERT INTO ledger VALUES (?)", lease.Tick().UnixMilli())
		return err
	}}
	for range 5 {
		n := f.node(f.app, schedule.Options{ShutdownTimeout: patience}, job)
		n.SetPace(5 * time.Second)
		n.run()
	}

	// A machine that stalls for a second does skip a tick, so the count starts again at a gap.
	f.await("five ticks in a row, shared among nodes", func() bool {
		runs, owners, row := f.runs("x"), map[string]bool{}, 0
		for i, run := range runs {
			if i > 0 && run.Int("tick_ms") > runs[i-1].Int("tick_ms")+1000 {
				row = 0
			}
			row++
			owners[run["owner"]] = true
		}
		return row >= 5 && len(owners) > 1
	})
	skipped := map[int64]bool{}
	for _, n := range f.nodes {
		require.NoError(t, n.shutDown())
		for _, e := range n.reported("x", schedule.Skipped) {
			for back := range int64(e.Count) {
				skipped[e.Tick.UnixMilli()-1000*back] = true
			}
		}
	}

	var ticks []int64
	for i, run := range f.runs("x") {
		tick := run.Int("tick_ms")
		require.Equal(t, "succeeded", run["outcome"])
		require.GreaterOrEqual(t, run.Int("started_ms"), tick, "a tick ran early")
		if i > 0 {
			require.Greater(t, tick, ticks[i-1], "a tick ran twice")
			for missing := ticks[i-1] + 1000; missing < tick; missing += 1000 {
				require.True(t, skipped[missing], "a tick was neither run nor reported")
			}
		}
		ticks = append(ticks, tick)
	}
	require.Equal(t, ticks, f.ledger())
}

func TestJobsSpreadOverNodesWithSmallPools(t *testing.T) {
	f := setUp(t)
	var calls atomic.Int64
	jobs := make([]schedule.Job, 150)
	for i := range jobs {
		jobs[i] = hourly(fmt.Sprint(i), func(context.Context, *dblock.Lease) error { calls.Add(1); return nil })
	}
	for range 3 {
		n := f.node(f.app.With("parseTime=true"), schedule.Options{}, jobs...)
		n.pool.SetMaxOpenConns(2)
		n.run()
	}

	owners := map[string]bool{}
	for hour := 1; len(owners) < 3; hour++ {
		require.Less(t, hour, 10, "only %v got any", owners)
		// Nodes learn of a leap one by one, and the first would have a tick that it has passed to itself.
		f.setClock(float64(hour) - time.Second.Hours())
		f.await("every job to run", func() bool {
			const succeeded = "SELECT COUNT(*) FROM config_log_quartz WHERE last_tick_ms = ? AND tick_succeeded"
			return f.store.Value(succeeded, at(float64(hour)).UnixMilli()) == "150"
		})
		require.EqualValues(t, 150*hour, calls.Load())
		for _, run := range f.call("proc_dm_history(NULL, NULL, NULL)") {
			owners[run["owner"]] = true
		}
	}
}

func TestTicksFollowTheDatabasesClockWhenItJumps(t *testing.T) {
	f := setUp(t)
	inKathmandu := schedule.Job{Key: key("zoned"), Cron: "45 6 * * *", Zone: time.FixedZone("", (5*60+45)*60), Func: nothing}
	n := f.start(hourly("x", nothing), inKathmandu)
	f.setClock(1)
	f.awaitHistory("x", "1#1 succeeded")
	f.awaitHistory("zoned", "1#1 succeeded")
	n.awaitEvent("x", schedule.Succeeded)

	f.setClock(4.5)
	f.awaitHistory("x", "1#1 succeeded", "4#1 succeeded")
	f.awaitSkips("x", "2-3 late")
	f.await("the run to end", func() bool { return len(n.reported("x", schedule.Succeeded)) == 2 })

	// The ticks that come round again have been run, but a job that is new has them.
	f.setClock(3.5)
	require.True(t, f.job("x").Stuck)
	require.NoError(t, n.Add(hourly("new", nothing)))
	f.setClock(4)
	f.awaitHistory("new", "4#1 succeeded")
	f.setClock(5)
	f.awaitHistory("x", "1#1 succeeded", "4#1 succeeded", "5#1 succeeded")
}

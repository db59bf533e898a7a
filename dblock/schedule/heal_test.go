package schedule_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
)

// before is so long before an hour.
func before(hour float64, d time.Duration) float64 { return hour - d.Hours() }

func TestSchedulesLastTickOutlivesARestartAndAReload(t *testing.T) {
	inVirtualTime(t, before(1, 5*time.Second), func(t *testing.T, f *fixture) {
		job := attempts(2, hourly("x", failing))
		job.Cron, job.RetryDelay = "0 0 1 1 3 ? 2020", 10*time.Second
		first := f.start(job)
		require.NoError(t, first.shutDown())
		require.NotContains(t, first.logged(), "no tick to come")

		f.sleepUntil(1, 5*time.Second)
		second := f.start(job)
		time.Sleep(time.Second)
		require.Equal(t, []string{"1#1 failed"}, f.history("x"))
		require.Contains(t, second.logged(), "no tick to come")
		job.Func = nothing
		require.NoError(t, second.Replace(job))
		time.Sleep(10 * time.Second)
		require.Equal(t, []string{"1#1 failed", "1#2 succeeded"}, f.history("x"))
	})
}

func TestNewJobWhoseRowIsLockedHoldsUpNoOther(t *testing.T) {
	f := setUp(t)
	rival := f.store.Session("BEGIN", "INSERT INTO config_log_quartz (id_key, target_type, target_id) VALUES ('', 't', 'locked')")
	n := f.node(f.app, schedule.Options{}, hourly("a", nothing), hourly("locked", nothing), hourly("z", nothing)).launch()
	n.awaitLog("job=t/locked")
	f.moveClock(1)
	f.awaitHistory("a", "1#1 succeeded")
	f.awaitHistory("z", "1#1 succeeded")
	rival.Run("ROLLBACK")
	f.awaitHistory("locked", "1#1 succeeded")
}

func TestWhatIsLostFromTheTablesIsMended(t *testing.T) {
	for name, damage := range map[string]string{
		"all declarations": "DELETE FROM dblock_node_jobs",
		"one declaration":  "DELETE FROM dblock_node_jobs WHERE target_id = 'x'",
		"the node":         "DELETE FROM dblock_nodes",
		"the numbers":      "DELETE FROM dblock_cells",
		"the lock":         "DELETE FROM config_log_quartz",
		"the plan":         `UPDATE config_log_quartz SET dblock_plan = REPLACE(dblock_plan, 'UTC', 'Mars/Olympus')`,
	} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, before(1, 25*time.Second), func(t *testing.T, f *fixture) {
				f.start(hourly("x", nothing), hourly("y", nothing))
				f.sleepUntil(1, -12*time.Second)
				f.operator.Run(damage)
				f.sleepUntil(1, time.Second)
				require.Equal(t, []string{"1#1 succeeded"}, f.history("x"))
				require.Equal(t, 1, f.job("x").Nodes)
			})
		})
	}
}

func TestTicksOfAPlanThatCannotBeReadAreRecorded(t *testing.T) {
	inVirtualTime(t, 0.1, func(t *testing.T, f *fixture) {
		require.NoError(t, f.start(at15("x")).shutDown())
		f.operator.Run("UPDATE config_log_quartz SET dblock_plan = '{'")
		f.moveClock(2.5)
		f.start(hourly("x", nothing))
		require.Equal(t, []string{"0.25-2 no-node"}, f.skips("x"))
		require.Equal(t, "3", f.call("proc_dm_skips('t', 'x', NULL)")[0]["count"])
	})
}

func TestRaisingAttemptsRevivesNoTick(t *testing.T) {
	inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
		n := f.start(hourly("x", failing))
		f.sleepUntil(1, 5*time.Second)
		require.NoError(t, n.Replace(attempts(3, hourly("x", failing))))
		time.Sleep(15 * time.Second)
		require.Equal(t, []string{"1#1 failed"}, f.history("x"))
	})
}

func TestTickOfAPauseIsSkippedHoweverManyPausesFollow(t *testing.T) {
	inVirtualTime(t, before(1, 5*time.Second), func(t *testing.T, f *fixture) {
		job := runningMissed(hourly("x", nothing))
		require.NoError(t, f.start(job).shutDown())
		for range 60 {
			f.call("proc_dm_pause('t', 'x', '')")
			time.Sleep(10 * time.Second)
			f.call("proc_dm_resume('t', 'x')")
			time.Sleep(time.Second)
		}
		f.start(job)
		require.Equal(t, []string{"1-1 paused"}, f.skips("x"))
		require.Empty(t, f.history("x"))
	})
}

func TestLeaseHasItsTickInTheJobsZoneOrElseWhenItWasTriggered(t *testing.T) {
	inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
		leases := make(chan *dblock.Lease, 2)
		job := hourly("x", func(_ context.Context, lease *dblock.Lease) error { leases <- lease; return nil })
		job.Zone = time.FixedZone("mine", 8*3600)
		n := f.start(job)
		lease := <-leases
		require.Equal(t, at(1).In(job.Zone), lease.Tick())
		require.False(t, lease.Triggered())

		f.sleepUntil(1, 10*time.Second)
		f.call("proc_dm_trigger('t', 'x', NULL)")
		lease = <-leases
		synctest.Wait()
		require.True(t, lease.Triggered())
		require.Equal(t, time.UnixMilli(f.runs("x")[1].Int("started_ms")).In(job.Zone), lease.Tick())
		require.Equal(t, []string{"1#1 succeeded", "now#1 succeeded"}, f.history("x"))
		events := n.reported("x", schedule.Succeeded)
		require.Equal(t, []time.Time{at(1), {}}, []time.Time{events[0].Tick, events[1].Tick})
		require.Contains(t, n.logged(), `msg="run succeeded" job=t/x attempt=1`)
	})
}

func TestJobThatEndsItsOwnLeaseIsRecordedWithItsTrueLength(t *testing.T) {
	inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
		f.start(hourly("x", func(ctx context.Context, lease *dblock.Lease) error {
			time.Sleep(7 * time.Second)
			assert.NoError(t, lease.End(ctx, nil))
			time.Sleep(time.Second)
			return nil
		}))
		f.sleepUntil(1, 10*time.Second)
		run := f.runs("x")[0]
		require.EqualValues(t, 7000, run.Int("ended_ms")-run.Int("started_ms"))
	})
}

type stuckHandler struct {
	slog.Handler
	gate chan struct{}
}

func (h stuckHandler) Handle(ctx context.Context, r slog.Record) error {
	<-h.gate
	return h.Handler.Handle(ctx, r)
}

func TestStuckObserverOrLoggerHoldsUpNoTickAndNoReport(t *testing.T) {
	for _, stuck := range []string{"observer", "logger"} {
		t.Run(stuck, func(t *testing.T) {
			inVirtualTime(t, before(1, time.Second/2), func(t *testing.T, f *fixture) {
				gate, seen := make(chan struct{}), new(node)
				options := schedule.Options{Logger: slog.New(stuckHandler{slog.NewTextHandler(seen, nil), gate}), Observe: seen.observe}
				if stuck == "observer" {
					options.Logger = slog.New(slog.NewTextHandler(seen, nil))
					options.Observe = func(e schedule.Event) { <-gate; seen.observe(e) }
				}
				job := hourly("x", nothing)
				job.Cron = "@every 2s"
				n := f.node(f.app, options, job).run()
				f.sleepUntil(1, 119*time.Second)
				require.Len(t, f.history("x"), 60)
				require.NoError(t, n.Health())

				close(gate)
				synctest.Wait()
				require.Contains(t, seen.logged(), "count=19")
				for i, e := range seen.events {
					require.Equal(t, []schedule.EventKind{schedule.Started, schedule.Succeeded}[i%2], e.Kind, fmt.Sprint("event ", i))
				}
			})
		})
	}
}

func TestLiftingMaxLateRevivesNoTick(t *testing.T) {
	inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
		job := attempts(3, hourly("x", failing))
		job.RetryDelay, job.MaxLate = 10*time.Second, 5*time.Second
		n := f.start(job)
		f.sleepUntil(1, 15*time.Second)
		job.MaxLate = 0
		require.NoError(t, n.Replace(job))
		time.Sleep(15 * time.Second)
		require.Equal(t, []string{"1#1 failed"}, f.history("x"))
	})
}

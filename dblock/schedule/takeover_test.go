package schedule_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
)

func TestNodeThatComesAndGoesBetweenTwoReportsLeavesNoScheduleBehind(t *testing.T) {
	inVirtualTime(t, 0.5, func(t *testing.T, f *fixture) {
		f.start(hourly("x", nothing))
		time.Sleep(7 * time.Second)
		brief := f.start(at15("x"))
		require.Equal(t, "15 * * * *", f.job("x").Schedule)
		require.NoError(t, brief.shutDown())
		time.Sleep(15 * time.Second)
		require.Equal(t, "@hourly", f.job("x").Schedule)
	})
}

func TestWriteThatLandsAfterItsNodeHasLeftIsUndone(t *testing.T) {
	inVirtualTime(t, 0.5, func(t *testing.T, f *fixture) {
		f.start(hourly("x", nothing))
		time.Sleep(4 * time.Second)
		require.NoError(t, f.start(at15("x")).shutDown())
		const columns = "dblock_schedule, dblock_plan, dblock_decider"
		f.operator.Run("SELECT " + columns + " INTO @schedule, @plan, @decider FROM config_log_quartz")
		time.Sleep(2 * time.Second)
		require.Equal(t, "@hourly", f.job("x").Schedule)
		f.operator.Run("UPDATE config_log_quartz SET dblock_schedule = @schedule, dblock_plan = @plan, dblock_decider = @decider")
		time.Sleep(13 * time.Second)
		require.Equal(t, "@hourly", f.job("x").Schedule)
	})
}

func TestTakeoverRunsTheTicksSinceTheDeadNodesLastReportAndNoEarlierOnes(t *testing.T) {
	inVirtualTime(t, before(1, 40*time.Second), func(t *testing.T, f *fixture) {
		after, earlier := hourly("after", nothing), hourly("earlier", nothing)
		after.Cron, earlier.Cron = "0 1 * * *", "35 59 0 * * *"
		f.start(after, earlier)
		killed := f.start(at15("after"), at15("earlier"))
		f.sleepUntil(1, -10*time.Second)
		killed.link.cut.Store(true)
		time.Sleep(45 * time.Second)
		require.Equal(t, []string{"1#1 succeeded"}, f.history("after"))
		require.Equal(t, "35 59 0 * * *", f.job("earlier").Schedule)
		require.Empty(t, f.history("earlier"))
		require.Empty(t, f.skips("earlier"))
	})
}

func TestJobThatAReloadWithdrawsFollowsTheNextNodeAndLosesNoTick(t *testing.T) {
	inVirtualTime(t, before(1, 19*time.Second), func(t *testing.T, f *fixture) {
		f.start(hourly("x", nothing))
		other := f.start(at15("x"))
		f.sleepUntil(1, -time.Second)
		require.NoError(t, other.Replace())
		time.Sleep(15 * time.Second)
		require.Equal(t, []string{"1#1 succeeded"}, f.history("x"))
	})
}

func TestDecidingNodesDataForAZoneHoldsOnEveryNode(t *testing.T) {
	inVirtualTime(t, before(1, 10*time.Second), func(t *testing.T, f *fixture) {
		ticks := make(chan time.Time, 2)
		daily := func(hours int) schedule.Job {
			job := hourly("x", func(_ context.Context, lease *dblock.Lease) error { ticks <- lease.Tick(); return nil })
			job.Cron, job.Zone = "0 3 * * *", time.FixedZone("Europe/Berlin", hours*3600)
			return job
		}
		f.start(daily(1))
		deciding := f.start(daily(2))
		deciding.link.cut.Store(true) // so the other runs the tick, before it takes over
		f.sleepUntil(1, time.Second)
		require.Equal(t, []string{"1#1 succeeded"}, f.history("x"))
		require.Equal(t, "03:00", (<-ticks).Format("15:04"))

		time.Sleep(45 * time.Second)
		require.Equal(t, at(26), f.job("x").NextTick)
	})
}

// deploy gives the fleet a new declaration of a job that n has.
func (f *fixture) deploy(how string, n *node, job schedule.Job) {
	switch how {
	case "reload":
		require.NoError(f.t, n.Replace(job))
	case "restart":
		require.NoError(f.t, n.shutDown())
		f.start(job)
	default:
		f.start(job)
	}
}

var deploys = []string{"reload", "restart", "another node"}

func TestDeployDuringATakeoverLosesNoTick(t *testing.T) {
	// The deciding node last reports half a second before it dies. Each pair is that death and the deploy, from the tick.
	for _, times := range [][2]time.Duration{{-10 * time.Second, 12 * time.Second}, {-time.Second, time.Second}} {
		for _, how := range deploys {
			t.Run(fmt.Sprint(how, times), func(t *testing.T) {
				inVirtualTime(t, before(1, 20500*time.Millisecond-times[0]), func(t *testing.T, f *fixture) {
					n := f.start(hourly("x", nothing))
					killed := f.start(at15("x"))
					f.sleepUntil(1, times[0])
					killed.link.cut.Store(true)
					f.sleepUntil(1, times[1])
					f.deploy(how, n, hourly("x", nothing))
					time.Sleep(time.Second)
					require.Equal(t, []string{"1#1 succeeded"}, f.history("x"))
				})
			})
		}
	}
}

func TestTicksOfATakeoverAreLateWhoeverMakesIt(t *testing.T) {
	for _, how := range deploys {
		t.Run(how, func(t *testing.T) {
			inVirtualTime(t, before(1, 30*time.Second), func(t *testing.T, f *fixture) {
				job := hourly("x", nothing)
				job.Cron = "0,9 0 * * * *"
				n := f.start(job)
				killed := f.start(at15("x"))
				f.sleepUntil(1, -3*time.Second)
				killed.link.cut.Store(true)
				f.sleepUntil(1, 12*time.Second)
				f.deploy(how, n, job)
				time.Sleep(time.Second)
				require.Equal(t, []string{"1-1 late"}, f.skips("x"))
				require.Equal(t, []string{"1.0025#1 succeeded"}, f.history("x"))
			})
		})
	}
}

func TestNodeThatDiesInItsReloadLosesTheNextOneNoTick(t *testing.T) {
	inVirtualTime(t, before(1, 20*time.Second), func(t *testing.T, f *fixture) {
		f.start(hourly("x", nothing))
		killed := f.start(at15("x"))
		f.sleepUntil(1, -2*time.Second)
		const decider = "SELECT dblock_decider FROM config_log_quartz"
		was := f.operator.Value(decider)
		require.NoError(t, killed.Replace(at15("x")))
		f.sleepUntil(1, -time.Second)
		killed.link.cut.Store(true)
		f.operator.Run("UPDATE config_log_quartz SET dblock_decider = " + was) // as if it had declared the job, and got no further
		time.Sleep(45 * time.Second)
		require.Equal(t, []string{"1#1 succeeded"}, f.history("x"))
	})
}

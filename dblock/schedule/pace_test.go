package schedule_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
)

// These tests would pass with a lost wake-up if nodes looked more often than they really do.

func lasting(d time.Duration) work {
	return func(context.Context, *dblock.Lease) error {
		time.Sleep(d)
		return nil
	}
}

func numbered(count int, job schedule.Job) (jobs []schedule.Job) {
	for i := range count {
		job.Key = key(fmt.Sprint(i))
		jobs = append(jobs, job)
	}
	return jobs
}

// starts is how long after an hour each of a job's runs began.
func (f *fixture) starts(id string, hour float64) (starts []time.Duration) {
	for _, run := range f.runs(id) {
		starts = append(starts, time.UnixMilli(run.Int("started_ms")).Sub(at(hour)))
	}
	return starts
}

func (f *fixture) requireStarts(id string, hour float64, within time.Duration, want ...time.Duration) {
	f.t.Helper()
	starts := f.starts(id, hour)
	require.Len(f.t, starts, len(want), "%v", starts)
	for i, start := range starts {
		require.True(f.t, want[i] <= start && start <= want[i]+within, "run %d of %s began after %v", i, id, start)
	}
}

func TestEveryTickStartsOnTimeAndNodesShareThem(t *testing.T) {
	inVirtualTime(t, before(1, 20500*time.Millisecond), func(t *testing.T, f *fixture) {
		job := hourly("x", nothing)
		job.Cron = "0-11 0 * * * *"
		nodes := []*node{f.start(job), f.start(job), f.start(job)}
		f.sleepUntil(1, 12*time.Second)
		for i, start := range f.starts("x", 1) {
			require.Less(t, start-time.Duration(i)*time.Second, 5*time.Millisecond)
		}
		require.Len(t, f.history("x"), 12)
		for _, n := range nodes {
			require.Less(t, len(n.reported("x", schedule.Started)), 12)
		}
	})
}

func TestShareOfANodeThatCannotTakeItWaitsWellUnderASecond(t *testing.T) {
	for _, trouble := range []string{"dead", "full", "other jobs"} {
		t.Run(trouble, func(t *testing.T) {
			inVirtualTime(t, before(1, 8*time.Second), func(t *testing.T, f *fixture) {
				jobs := numbered(150, hourly("", until(nil)))
				f.start(jobs...)
				switch trouble {
				case "dead":
					f.start(jobs...).link.cut.Store(true)
				case "full":
					f.node(f.app, schedule.Options{MaxJobs: 1}, jobs...).run()
				default:
					others := numbered(150, at15(""))
					for i := range others {
						others[i].Key.Type = "other"
					}
					f.start(others...)
				}
				f.sleepUntil(1, 300*time.Millisecond)
				require.Len(t, f.call("proc_dm_history('t', NULL, NULL)"), 150)
			})
		})
	}
}

func TestNodeThatIsIdleOrOnlyRunningJobsMakesUnderACallASecondAndWritesNoRow(t *testing.T) {
	inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
		n := f.start(numbered(100, attempts(3, hourly("", until(nil))))...)
		f.sleepUntil(1, 10*time.Second)
		require.Equal(t, "0", f.operator.Value("SELECT COUNT(*) FROM config_log_quartz WHERE dblock_wake_ms < ?", at(2).UnixMilli()))
		calls := n.link.calls.Load()
		time.Sleep(time.Minute)
		require.Less(t, n.link.calls.Load()-calls, int64(60))
	})
}

func TestEndsGiveWayToStartsButNotForLong(t *testing.T) {
	brief, frequent := hourly("", lasting(600*time.Millisecond)), hourly("", lasting(600*time.Millisecond))
	brief.TTL, frequent.Cron = 10*time.Second, "0,1 0 * * * *"
	for name, job := range map[string]schedule.Job{"a fiftieth of the time to live": brief, "half the time to the next tick": frequent} {
		t.Run(name, func(t *testing.T) {
			inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
				n := f.start(numbered(100, job)...)
				var claims atomic.Int64
				n.link.before.Store(new(func(call string) {
					if strings.Contains(call, "proc_dm_node_claim") && claims.Add(1) == 2 {
						time.Sleep(900 * time.Millisecond)
					}
				}))
				succeeded := func(after time.Duration) string {
					f.sleepUntil(1, after)
					return f.operator.Value("SELECT COUNT(*) FROM config_log_quartz WHERE run_outcome = 'succeeded'")
				}
				require.Equal(t, "0", succeeded(750*time.Millisecond))
				require.Contains(t, []string{"36", "64"}, succeeded(850*time.Millisecond), "those of the batch that was not held up")
			})
		})
	}
}

func TestTickThatWaitedForAnOverrunStartsAsThatEnds(t *testing.T) {
	inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
		job := hourly("x", lasting(7500*time.Millisecond))
		job.Cron, job.Missed = "0,1,2 0 * * * *", schedule.MissedAll
		f.start(job)
		f.sleepUntil(1, 25*time.Second)
		f.requireStarts("x", 1, 200*time.Millisecond, 0, 7500*time.Millisecond, 15*time.Second)
	})
}

func TestRetryStartsAsItsDelayOrADeadNodesLeaseEnds(t *testing.T) {
	inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
		delayed, orphan := attempts(2, hourly("delayed", failing)), attempts(2, hourly("orphan", until(nil)))
		delayed.RetryDelay, orphan.TTL = 8500*time.Millisecond, 12500*time.Millisecond
		dying := f.start(orphan)
		f.start(delayed, attempts(2, hourly("at once", failing)))
		f.sleepUntil(1, time.Second)
		dying.link.cut.Store(true)
		f.start(orphan)
		f.sleepUntil(1, 15*time.Second)
		f.requireStarts("at once", 1, 200*time.Millisecond, 0, 0)
		f.requireStarts("delayed", 1, 200*time.Millisecond, 0, delayed.RetryDelay)
		f.requireStarts("orphan", 1, 200*time.Millisecond, 0, orphan.TTL)
	})
}

func TestWhateverFreesAJobIsSeenAtTheNextLook(t *testing.T) {
	inVirtualTime(t, before(1, 5*time.Second), func(t *testing.T, f *fixture) {
		ids := []string{"released", "ended", "forced", "unlocked", "resumed"}
		var jobs []schedule.Job
		for _, id := range ids {
			jobs = append(jobs, runningMissed(hourly(id, nothing)))
		}
		run := f.begin("ended", 0, dblock.WithTTL(time.Hour))
		lease, err := f.locks.Acquire(t.Context(), key("released"), dblock.WithTTL(time.Hour))
		require.NoError(t, err)
		f.call("proc_dm_acquire('t', 'forced', 3600000, NULL, NULL)")
		f.call("proc_dm_lock('t', 'unlocked', 60, @until)")
		f.start(jobs...)
		f.call("proc_dm_trigger('t', 'resumed', NULL)")
		f.call("proc_dm_pause('t', 'resumed', NULL)")

		f.sleepUntil(1, 10*time.Second)
		require.NoError(t, lease.Release(t.Context()))
		require.NoError(t, run.End(t.Context(), nil))
		f.call("proc_dm_force_unlock('t', 'forced')")
		f.call("proc_dm_unlock('t', 'unlocked', @until, @released)")
		f.call("proc_dm_resume('t', 'resumed')")
		f.sleepUntil(1, 12500*time.Millisecond)
		for _, id := range ids {
			starts := f.starts(id, 1)
			require.NotEmpty(t, starts, id)
			require.GreaterOrEqual(t, starts[len(starts)-1], 10*time.Second, id)
		}
	})
}

func TestFullNodeStartsTheNextRunAsOneEndsAndStillHearsOfACancel(t *testing.T) {
	inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
		jobs := numbered(70, hourly("", lasting(100*time.Millisecond)))
		n := f.node(f.app, schedule.Options{MaxJobs: 1}, append(jobs, hourly("hung", until(nil)))...).run()
		f.sleepUntil(1, 7500*time.Millisecond)
		require.Len(t, f.call("proc_dm_history('t', NULL, NULL)"), 71)
		f.call("proc_dm_cancel('t', 'hung', 'ann')")
		time.Sleep(5 * time.Second)
		require.Len(t, n.reported("hung", schedule.Failed), 1)
	})
}

func TestJobThatHadNoNodeForAYearIsCountedInOneStep(t *testing.T) {
	inVirtualTime(t, 0.5, func(t *testing.T, f *fixture) {
		job := hourly("x", nothing)
		job.Cron = "* * * * * *"
		require.NoError(t, f.start(job).shutDown())
		f.moveClock(0.5 + 365*24)
		n := f.start(job)
		f.sleepUntil(0.5+365*24, 200*time.Millisecond) // a node leaves a due row to its share's node for a moment
		require.Len(t, f.history("x"), 1)
		require.Len(t, n.reported("x", schedule.Skipped), 1)
		require.Equal(t, 365*24*3600-1, n.reported("x", schedule.Skipped)[0].Count)
	})
}

func TestNodeThatIsAlwaysFullStillTakesATrigger(t *testing.T) {
	inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
		job := hourly("", lasting(1100*time.Millisecond))
		job.Cron = "@every 10s"
		f.node(f.app, schedule.Options{MaxJobs: 1}, append(numbered(12, job), at15("x"))...).run()
		f.sleepUntil(1, 3*time.Second)
		f.call("proc_dm_trigger('t', 'x', NULL)")
		time.Sleep(30 * time.Second)
		require.Equal(t, []string{"now#1 succeeded"}, f.history("x"))
	})
}

func TestCancelReachesAFullNodeBehindAPageOfTriggers(t *testing.T) {
	inVirtualTime(t, before(1, time.Second), func(t *testing.T, f *fixture) {
		others := numbered(70, at15(""))
		n := f.node(f.app, schedule.Options{MaxJobs: 1}, append(others, hourly("z", until(nil)))...).run()
		f.sleepUntil(1, time.Second)
		for _, job := range others {
			f.call("proc_dm_trigger('t', '%s', NULL)", job.Key.ID)
		}
		f.call("proc_dm_cancel('t', 'z', 'ann')")
		time.Sleep(3 * time.Second)
		require.Len(t, n.reported("z", schedule.Failed), 1)
	})
}

package schedule_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

func (f *fixture) trigger(id string, tick time.Time) dblock.Run {
	f.t.Helper()
	ticket, err := f.fleet.Trigger(f.t.Context(), key(id), tick)
	require.NoError(f.t, err)
	run, err := f.fleet.Await(f.t.Context(), ticket)
	require.NoError(f.t, err)
	return run
}

func (f *fixture) requireNoTrigger(id string, tick time.Time, why string) {
	f.t.Helper()
	_, err := f.fleet.Trigger(f.t.Context(), key(id), tick)
	require.ErrorAs(f.t, err, new(fleet.Refusal))
	require.ErrorContains(f.t, err, why)
}

func TestTriggersThatWaitTogetherMakeOneRun(t *testing.T) {
	f := setUp(t)
	holder := f.begin("x", 0)
	f.requireNoTrigger("x", time.Time{}, "no live node")
	f.start(hourly("x", nothing), hourly("bad", failing))
	f.start(hourly("x", nothing))
	for range 3 {
		_, err := f.fleet.Trigger(t.Context(), key("x"), time.Time{})
		require.NoError(t, err)
	}
	require.NoError(t, holder.End(t.Context(), nil))
	f.awaitHistory("x", "0#1 succeeded", "now#1 succeeded")
	f.setClock(1)
	f.awaitHistory("x", "0#1 succeeded", "now#1 succeeded", "1#1 succeeded")

	require.Equal(t, dblock.Run{Key: key("bad"), Outcome: dblock.Failed, Owner: "node-0", Detail: "boom"}, f.trigger("bad", time.Time{}))
	f.call("proc_dm_pause('t', 'x', '')")
	f.requireNoTrigger("x", time.Time{}, "paused")
}

func TestSkippedTickCanBeRunUntilItSucceeds(t *testing.T) {
	f := setUp(t)
	job := hourly("x", func(_ context.Context, lease *dblock.Lease) error {
		if lease.Tick().Equal(at(1)) && lease.Attempt() == 1 {
			return errBoom
		}
		return nil
	})
	require.NoError(t, f.start(job).shutDown())
	f.setClock(3.5)
	f.start(job)
	f.awaitSkips("x", "1-3 no-node")

	require.Equal(t, dblock.Succeeded, f.trigger("x", at(2)).Outcome)
	require.Equal(t, dblock.Failed, f.trigger("x", at(1)).Outcome)
	require.Equal(t, dblock.Succeeded, f.trigger("x", at(1)).Outcome)
	require.Equal(t, at(2), f.job("x").LastTick)
	f.requireNoTrigger("x", at(1), "has succeeded")
	f.requireNoTrigger("x", at(1.5), "shows no tick")
	f.requireNoTrigger("x", at(4), "shows no tick")

	// SQL cannot tell that this is no tick, so the node does.
	require.Equal(t, "triggered", f.call("proc_dm_trigger('t', 'x', %d)", at(2.5).UnixMilli())[0]["status"])
	require.Equal(t, dblock.Succeeded, f.trigger("x", at(3)).Outcome)
	f.awaitHistory("x", "2#1 succeeded", "1#1 failed", "1#2 succeeded", "3#1 succeeded")
	f.awaitSkips("x", "1-3 no-node")
}

func TestCancelStopsTheRunAndExhaustsItsTick(t *testing.T) {
	for _, state := range []string{"kept", "removed", "shutting down"} {
		t.Run(state, func(t *testing.T) {
			f := setUp(t)
			cause, gate := make(chan error, 1), make(chan struct{})
			job := hourly("x", func(ctx context.Context, _ *dblock.Lease) error {
				<-ctx.Done()
				cause <- context.Cause(ctx)
				_ = until(gate)(t.Context(), nil)
				return ctx.Err()
			})
			n := f.node(f.app, schedule.Options{ShutdownTimeout: patience}, attempts(3, job)).run()
			require.ErrorAs(t, f.fleet.Cancel(t.Context(), key("x"), "ann"), new(fleet.Refusal))
			f.setClock(1)
			n.awaitEvent("x", schedule.Started)
			f.start(attempts(3, hourly("x", nothing)))
			switch n.away.Store(true); state {
			case "removed":
				require.NoError(t, n.Replace())
			case "shutting down":
				n.stop()
			}
			f.await("the node to be "+state, func() bool { return (f.job("x").Nodes == 2) == (state == "kept") })

			require.NoError(t, f.fleet.Cancel(t.Context(), key("x"), "ann"))
			err := receive(t, cause)
			require.ErrorIs(t, err, dblock.ErrCancelled)
			require.NotErrorIs(t, err, dblock.ErrLost)
			require.Equal(t, "held", f.stored("x", "state"))
			close(gate)
			f.awaitHistory("x", "1#1 failed")
			require.Contains(t, f.runs("x")[0]["detail"], "ann")
			_, err = f.locks.BeginRun(t.Context(), key("x"), at(1), dblock.WithAttempts(3))
			require.ErrorIs(t, err, dblock.ErrExhausted)
		})
	}
}

func TestOnlyARetiredJobIsForgottenAndItsHistoryStays(t *testing.T) {
	f := setUp(t)
	n := f.start(hourly("x", nothing))
	f.setClock(2)
	f.awaitHistory("x", "2#1 succeeded")
	_, err := f.fleet.Forget(t.Context(), key("x"))
	require.ErrorAs(t, err, new(fleet.Refusal))

	require.NoError(t, n.Replace())
	f.setClock(2.5)
	count, err := f.fleet.Forget(t.Context(), dblock.Key{Type: "t"})
	require.NoError(t, err)
	require.Equal(t, 1, count)
	require.Empty(t, f.call("proc_dm_jobs(NULL, NULL)"))
	f.awaitSkips("x", "1-1 late")

	require.NoError(t, n.Add(hourly("x", nothing)))
	f.setClock(3)
	f.awaitHistory("x", "2#1 succeeded", "3#1 succeeded")
}

func TestForcedUnlockCuresAJobWhoseTicksAreAheadOfTheClock(t *testing.T) {
	f := setUp(t)
	f.start(hourly("x", nothing))
	f.setClock(9)
	f.awaitHistory("x", "9#1 succeeded")
	f.setClock(1.5)
	require.Equal(t, jobs.StateOverdue, f.job("x").State)
	f.call("proc_dm_force_unlock('t', 'x')")
	f.await("the job to go on", func() bool { return f.job("x").NextTick.Equal(at(2)) })
	f.setClock(2)
	f.awaitHistory("x", "9#1 succeeded", "2#1 succeeded")
}

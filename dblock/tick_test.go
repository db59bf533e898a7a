package dblock_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func failing(context.Context, *dblock.Lease) error { return errors.New("it failed") }

func TestDoTickRunsAnUnfinishedTickAndThenItsOwn(t *testing.T) {
	f := setUp(t)
	first, second := time.UnixMilli(1000), time.UnixMilli(2000)
	require.Error(t, f.locks.DoTick(t.Context(), key, first, failing, dblock.WithAttempts(2)))
	require.ErrorIs(t, f.locks.DoTick(t.Context(), key, first, nothing), dblock.ErrExhausted)

	var ran []string
	require.NoError(t, f.locks.DoTick(t.Context(), key, second, func(_ context.Context, lease *dblock.Lease) error {
		ran = append(ran, fmt.Sprint(lease.Tick().UnixMilli(), "#", lease.Attempt()))
		return nil
	}))
	require.Equal(t, []string{"1000#2", "2000#1"}, ran)
}

func TestMinimumHoldOfAnUnfinishedTickDoesNotCostTheCallerItsOwn(t *testing.T) {
	f := setUp(t)
	require.Error(t, f.locks.DoTick(t.Context(), key, time.UnixMilli(1000), failing, dblock.WithAttempts(2)))
	require.NoError(t, f.locks.DoTick(t.Context(), key, time.UnixMilli(2000), nothing, dblock.WithMinHold(time.Second)))
	require.Equal(t, []string{"succeeded", "succeeded", "failed"}, f.history())
}

func TestDoTickAsksNoMoreOnceAnUnfinishedTickWasForced(t *testing.T) {
	f := setUp(t)
	require.Error(t, f.locks.DoTick(t.Context(), key, time.UnixMilli(1000), failing, dblock.WithAttempts(3)))
	require.ErrorIs(t, f.locks.DoTick(t.Context(), key, time.UnixMilli(2000), func(context.Context, *dblock.Lease) error {
		f.store.Run("CALL proc_dm_force_unlock('t', 'x')")
		return nil
	}), dblock.ErrLost)
	require.Equal(t, []string{"abandoned", "failed"}, f.history())
}

func TestRetryDelayAppliesOnlyWhileAttemptsAreLeft(t *testing.T) {
	f := setUp(t)
	tick := time.Now()
	options := []dblock.Option{dblock.WithAttempts(2), dblock.WithRetryDelay(time.Hour)}
	require.Error(t, f.locks.DoTick(t.Context(), key, tick, failing, options...))
	require.ErrorIs(t, f.locks.DoTick(t.Context(), key, tick, nothing, options...), dblock.ErrHeld)
	f.store.Run("CALL proc_dm_force_unlock('t', 'x')")
	require.Error(t, f.locks.DoTick(t.Context(), key, tick, failing, options...))
	require.Equal(t, "free", f.stored("state"))
}

func TestPanicIsRecorded(t *testing.T) {
	f := setUp(t)
	require.Panics(t, func() {
		_ = f.locks.DoTick(t.Context(), key, time.Time{}, func(context.Context, *dblock.Lease) error { panic("boom") })
	})
	require.Equal(t, "panic: boom", f.store.Rows("CALL proc_dm_history('t', 'x', 1)")[0]["detail"])
}

func TestNodesThatFireAtDifferentTimesRunEachTickOnce(t *testing.T) {
	f := setUp(t)
	var nodes errgroup.Group
	for node := range 5 {
		nodes.Go(func() error {
			time.Sleep(time.Duration(node) * 20 * time.Millisecond)
			for tick := range int64(30) {
				err := f.locks.DoTick(t.Context(), key, time.Unix(tick+1, 0), func(_ context.Context, lease *dblock.Lease) error {
					_, err := f.app.Exec("INSERT INTO ledger VALUES (?)", lease.Tick().Unix())
					return err
				}, dblock.WithWait())
				if err != nil && !errors.Is(err, dblock.ErrDone) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, nodes.Wait())
	require.Equal(t, "30 30", f.store.Value("SELECT CONCAT(COUNT(*), ' ', COUNT(DISTINCT n)) FROM ledger"))
}

func TestTickComesInTheZoneThatItWasGivenIn(t *testing.T) {
	f := setUp(t)
	shanghai := time.FixedZone("CST", 8*60*60)
	first := time.Date(2026, time.March, 1, 2, 0, 0, 0, shanghai)
	require.Error(t, f.locks.DoTick(t.Context(), key, first.UTC(), failing, dblock.WithAttempts(2)))

	var days []string
	require.NoError(t, f.locks.DoTick(t.Context(), key, first.AddDate(0, 0, 1), func(_ context.Context, lease *dblock.Lease) error {
		require.False(t, lease.Triggered())
		days = append(days, lease.Tick().Format(time.DateOnly))
		return nil
	}))
	require.Equal(t, []string{"2026-03-01", "2026-03-02"}, days, "the unfinished tick too")
}

func TestTriggeredRunHasItsStartAsItsTickAndUsesNoneUp(t *testing.T) {
	f := setUp(t)
	locks, zone := f.client(f.app.With("timestamp=2000000000")), time.FixedZone("CST", 8*60*60)
	var ticks []time.Time
	job := func(_ context.Context, lease *dblock.Lease) error {
		require.Equal(t, !lease.Tick().IsZero(), lease.Triggered())
		ticks = append(ticks, lease.Tick())
		return nil
	}
	require.NoError(t, locks.DoTick(t.Context(), key, time.Time{}, job, bridge.Triggered(zone)))
	require.NoError(t, locks.DoTick(t.Context(), key, time.Time{}, job))
	require.Equal(t, []time.Time{time.Unix(2000000000, 0).In(zone), {}}, ticks)
	require.Equal(t, testdb.Null, f.stored("last_tick_ms"))
}

func TestDoneSaysWhetherTheTickSucceeded(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.locks.DoTick(t.Context(), key, time.UnixMilli(1000), nothing))
	require.Error(t, f.locks.DoTick(t.Context(), key, time.UnixMilli(2000), failing))
	require.NoError(t, f.locks.DoTick(t.Context(), key, time.UnixMilli(4000), nothing))
	for tick, superseded := range map[int64]bool{1000: false, 2000: true, 3000: true, 4000: false} {
		refusal, refused := errors.AsType[*dblock.Refusal](f.locks.DoTick(t.Context(), key, time.UnixMilli(tick), nothing))
		require.True(t, refused)
		require.Equal(t, dblock.ErrDone, refusal.Reason)
		require.Equal(t, superseded, refusal.Superseded, tick)
	}
}

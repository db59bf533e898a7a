package dblock_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
)

func TestDoReleasesOnEveryPath(t *testing.T) {
	f := setUp(t)
	failure := errors.New("it failed")
	require.Equal(t, failure, f.locks.Do(t.Context(), key, func(context.Context, *dblock.Lease) error { return failure }))
	require.Equal(t, "free", f.stored("state"))

	require.PanicsWithValue(t, "boom", func() {
		_ = f.locks.Do(t.Context(), key, func(context.Context, *dblock.Lease) error { panic("boom") })
	})
	require.Equal(t, "free", f.stored("state"))

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = f.locks.Do(t.Context(), key, func(context.Context, *dblock.Lease) error { runtime.Goexit(); return nil })
	}()
	<-exited
	require.Equal(t, "free", f.stored("state"))

	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, f.locks.Do(ctx, key, func(ctx context.Context, _ *dblock.Lease) error {
		cancel()
		return ctx.Err()
	}), context.Canceled)
	require.Equal(t, "free", f.stored("state"))
	require.ErrorIs(t, f.locks.Do(ctx, key, nil), context.Canceled)
}

func TestJobTenTimesLongerThanItsLeaseKeepsIt(t *testing.T) {
	f := setUp(t)
	const ttl = 2500 * time.Millisecond
	require.NoError(t, f.locks.Do(t.Context(), key, func(ctx context.Context, _ *dblock.Lease) error {
		for end := time.Now().Add(10 * ttl); time.Now().Before(end); time.Sleep(ttl / 10) {
			f.requireHeld()
		}
		return context.Cause(ctx)
	}, dblock.WithTTL(ttl)))
}

func TestCancelledJobKeepsItsLeaseUntilItReturns(t *testing.T) {
	f := setUp(t)
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, f.locks.Do(ctx, key, func(_ context.Context, lease *dblock.Lease) error {
		cancel()
		require.NoError(t, outlive(t.Context(), lease, 1))
		f.requireHeld()
		return nil
	}, dblock.WithTTL(4*time.Second)))
}

func TestJobThatFillsItsPoolKeepsItsLease(t *testing.T) {
	f := setUp(t)
	f.app.SetMaxOpenConns(2)
	require.NoError(t, f.locks.Do(t.Context(), key, func(ctx context.Context, lease *dblock.Lease) error {
		greedy, stop := context.WithCancel(ctx)
		defer stop()
		for range 4 {
			go func() { _, _ = f.app.BeginTx(greedy, nil) }()
		}
		return outlive(ctx, lease, 1)
	}, dblock.WithTTL(6*time.Second)))
	require.Equal(t, "free", f.stored("state"))
}

func TestRenewalThatWaitsForItsRowHoldsUpNoOther(t *testing.T) {
	f := setUp(t)
	ttl := dblock.WithTTL(6 * time.Second)
	err := f.locks.Do(t.Context(), key, func(ctx context.Context, stalled *dblock.Lease) error {
		tx, err := f.app.Begin()
		require.NoError(t, err)
		defer func() { _ = tx.Rollback() }()
		require.NoError(t, stalled.Guard(ctx, tx))
		require.NoError(t, f.locks.Do(t.Context(), dblock.Key{Type: "t", ID: "y"}, func(ctx context.Context, lease *dblock.Lease) error {
			return outlive(ctx, lease, 1)
		}, ttl))
		return tx.Commit()
	}, ttl)
	require.ErrorIs(t, err, dblock.ErrLost, "the stalled one could not renew")
}

func TestForcedJobIsCancelledWithACause(t *testing.T) {
	f := setUp(t)
	err := f.locks.Do(t.Context(), key, func(ctx context.Context, _ *dblock.Lease) error {
		released, err := f.locks.ForceUnlock(ctx, key)
		require.NoError(t, err)
		require.True(t, released)
		f.acquire()
		<-ctx.Done()
		require.ErrorIs(t, context.Cause(ctx), dblock.ErrLost)
		return nil
	}, dblock.WithTTL(time.Second))
	require.ErrorIs(t, err, dblock.ErrLost)
	f.requireHeld()
}

func TestLossThatTheJobNeverSawIsReported(t *testing.T) {
	f := setUp(t)
	require.ErrorIs(t, f.locks.Do(t.Context(), key, func(context.Context, *dblock.Lease) error {
		f.store.Run("CALL proc_dm_force_unlock('t', 'x')")
		return nil
	}), dblock.ErrLost)
}

func TestCancelledRunIsToldWhoAndKeepsItsLeaseUntilItStops(t *testing.T) {
	t.Parallel()
	for _, tick := range []bool{false, true} {
		t.Run(fmt.Sprint("tick=", tick), func(t *testing.T) {
			f := setUp(t)
			job := func(ctx context.Context, lease *dblock.Lease) error {
				f.store.Run("CALL proc_dm_cancel('t', 'x', 'ann')")
				select {
				case <-ctx.Done():
				case <-time.After(patience):
				}
				require.ErrorIs(t, context.Cause(ctx), dblock.ErrCancelled)
				require.ErrorContains(t, context.Cause(ctx), `by "ann"`)
				require.NoError(t, outlive(t.Context(), lease, 1))
				f.requireHeld()
				return ctx.Err()
			}
			var err error
			if ttl := dblock.WithTTL(3 * time.Second); tick {
				err = f.locks.DoTick(t.Context(), key, someTick, job, ttl, dblock.WithAttempts(3))
				require.Equal(t, []string{"failed"}, f.history())
				require.Equal(t, "cancelled by ann: context canceled", f.store.Rows("CALL proc_dm_history('t', 'x', 1)")[0]["detail"])
			} else {
				err = f.locks.Do(t.Context(), key, job, ttl)
			}
			require.ErrorIs(t, err, dblock.ErrCancelled)
			require.NotErrorIs(t, err, dblock.ErrLost)
			require.Equal(t, "free", f.stored("state"))
		})
	}
}

// overrun returns once a stall has cost the job its context, though nobody has taken the lock.
func (f fixture) overrun(ctx context.Context) {
	end := stallRow(f, key)
	<-ctx.Done()
	end()
	require.ErrorIs(f.t, context.Cause(ctx), dblock.ErrLost)
}

func TestCancelReachesAJobThatGoesOnAfterAStall(t *testing.T) {
	f := setUp(t)
	require.ErrorIs(t, f.locks.Do(t.Context(), key, func(ctx context.Context, lease *dblock.Lease) error {
		f.overrun(ctx)
		f.store.Run("CALL proc_dm_cancel('t', 'x', 'ann')")
		require.Eventually(t, func() bool { return bridge.Cancellation(lease).Err() != nil }, patience, 10*time.Millisecond)
		return errors.New("it stopped")
	}, dblock.WithTTL(2*time.Second)), dblock.ErrCancelled)
}

func TestJobThatEndsItsOwnLeaseLateHasTheDatabasesWordThatItStood(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.locks.DoTick(t.Context(), key, someTick, func(ctx context.Context, lease *dblock.Lease) error {
		f.overrun(ctx)
		return lease.End(t.Context(), nil)
	}, dblock.WithTTL(2*time.Second)))
	require.Equal(t, []string{"succeeded"}, f.history())
}

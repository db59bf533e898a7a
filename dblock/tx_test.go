package dblock_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestTxCommitsOnlyWhileTheGrantIsCurrent(t *testing.T) {
	f := setUp(t)
	err := f.locks.Do(t.Context(), key, func(ctx context.Context, lease *dblock.Lease) error {
		require.NoError(t, lease.Tx(ctx, write))
		failure := errors.New("it failed")
		require.Equal(t, failure, lease.Tx(ctx, func(tx *sql.Tx) error { _ = write(tx); return failure }))
		require.Panics(t, func() { _ = lease.Tx(ctx, func(tx *sql.Tx) error { panic(write(tx)) }) })

		require.ErrorIs(t, lease.Tx(ctx, func(tx *sql.Tx) error {
			f.store.Run("CALL proc_dm_force_unlock('t', 'x')")
			return write(tx)
		}), dblock.ErrLost)
		require.ErrorIs(t, context.Cause(ctx), dblock.ErrLost)
		return nil
	})
	require.ErrorIs(t, err, dblock.ErrLost)
	require.Equal(t, 1, f.ledger())
}

func TestCommitWithoutAnAnswerIsUnknownAndNeverRetried(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	lease, err := locks.Acquire(t.Context(), key)
	require.NoError(t, err)

	proxy.Inject("proc_dm_guard", testdb.LoseReply)
	err = lease.Tx(t.Context(), write)
	require.Error(t, err)
	require.NotErrorIs(t, err, dblock.ErrCommitUnknown)

	proxy.Inject("COMMIT", testdb.LoseReply)
	require.ErrorIs(t, lease.Tx(t.Context(), write), dblock.ErrCommitUnknown)
	require.Equal(t, 1, f.ledger())

	ctx, cancel := context.WithCancel(t.Context())
	sent := proxy.Inject("COMMIT", testdb.Silence)
	go func() { <-sent; cancel() }()
	require.ErrorIs(t, lease.Tx(ctx, write), dblock.ErrCommitUnknown)
	require.Equal(t, 2, f.ledger())
}

func TestFinishCommitsTheWritesAndTheRecordTogether(t *testing.T) {
	f := setUp(t)
	tick := time.Now()
	require.NoError(t, f.locks.DoTick(t.Context(), key, tick, func(ctx context.Context, lease *dblock.Lease) error {
		require.NoError(t, lease.Finish(ctx, write))
		require.Equal(t, []string{"succeeded"}, f.history())
		f.acquire()
		require.ErrorIs(t, lease.Finish(ctx, write), dblock.ErrInvalid)
		return outlive(ctx, lease, 1) // no renewal finds it lost
	}, dblock.WithTTL(2*time.Second)))
	require.Equal(t, 1, f.ledger())
	require.ErrorIs(t, f.locks.DoTick(t.Context(), key, tick, nothing), dblock.ErrDone)
}

func TestRunWhoseFinishFailedIsNeverRecordedAsSucceeded(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	tick := time.Now()
	careless := func(ctx context.Context, lease *dblock.Lease) error {
		_ = lease.Finish(ctx, write)
		return nil
	}
	proxy.Inject("COMMIT", testdb.LoseRequest)
	require.ErrorIs(t, locks.DoTick(t.Context(), key, tick, careless), dblock.ErrCommitUnknown)
	require.Equal(t, []string{"failed"}, f.history())
	require.Zero(t, f.ledger())

	proxy.Inject("COMMIT", testdb.LoseReply)
	require.ErrorIs(t, locks.DoTick(t.Context(), key, tick, careless, dblock.WithAttempts(3)), dblock.ErrCommitUnknown)
	require.Equal(t, []string{"succeeded", "failed"}, f.history(), "it did commit")
	require.Equal(t, 1, f.ledger())
}

func TestEndCannotTurnAFailedFinishIntoASuccess(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	lease, err := locks.BeginRun(t.Context(), key, time.Now())
	require.NoError(t, err)
	proxy.Inject("COMMIT", testdb.LoseRequest)
	require.Error(t, lease.Finish(t.Context(), write))
	require.NoError(t, lease.End(t.Context(), nil))
	require.Equal(t, []string{"failed"}, f.history())
}

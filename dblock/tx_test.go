package dblock_test

import (
	"cmp"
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

func TestTxDoesNotHangOnASilentConnection(t *testing.T) {
	t.Parallel()
	failure := errors.New("it failed")
	for name, c := range map[string]struct {
		silent string
		result error
	}{"before the rollback": {"completion_type", failure}, "rollback": {"ROLLBACK", failure}, "after the commit": {"NO CHAIN", nil}} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			proxy := f.app.With("completion_type=1").Proxy()
			lease, err := f.client(proxy.Database).Acquire(t.Context(), key)
			require.NoError(t, err)
			sent := proxy.Inject(c.silent, testdb.Silence)
			done := make(chan error, 1)
			go func() { done <- lease.Tx(t.Context(), func(tx *sql.Tx) error { return cmp.Or(write(tx), c.result) }) }()
			require.Eventually(t, func() bool { return len(done) > 0 }, patience, 10*time.Millisecond)
			require.Equal(t, c.result, <-done)
			<-sent
			require.Zero(t, proxy.Stats().InUse)
			require.Equal(t, c.result == nil, f.ledger() == 1)
		})
	}
}

func TestCancelledTxLetsGoOfItsRowsAtOnce(t *testing.T) {
	f := setUp(t)
	db, sever := f.severable()
	lease, err := dblock.New(db).Acquire(t.Context(), key)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	require.Error(t, lease.Tx(ctx, func(tx *sql.Tx) error {
		require.NoError(t, write(tx))
		sever()
		cancel()
		require.Empty(t, f.store.Rows("SELECT * FROM ledger FOR UPDATE"))
		return write(tx)
	}))
	require.Zero(t, f.ledger())
}

func TestTxKeepsItsConnectionForTheNext(t *testing.T) {
	f := setUp(t)
	lease := f.acquire()
	ids := map[int64]bool{}
	for _, result := range []error{nil, errors.New("it failed"), nil} {
		require.Equal(t, result, lease.Tx(t.Context(), func(tx *sql.Tx) error {
			var id int64
			require.NoError(t, tx.QueryRow("SELECT CONNECTION_ID()").Scan(&id))
			ids[id] = true
			return result
		}))
	}
	require.Len(t, ids, 1)
}

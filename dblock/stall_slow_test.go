//go:build slow

package dblock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestSlowStallOfAMinuteBringsNoStormOfConnections(t *testing.T) {
	t.Parallel()
	throughStall(t, time.Minute, 15*time.Second)
}

func TestSlowBackupAcrossATickCostsNoAttempt(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t).Migrated(t)
	backup := db.Session("FLUSH TABLES WITH READ LOCK")
	var jobs errgroup.Group
	for i := range 5 {
		jobs.Go(func() error { return dblock.New(db.DB).DoTick(t.Context(), numbered(i), time.UnixMilli(1000), nothing) })
	}
	time.Sleep(52 * time.Second)
	backup.Run("UNLOCK TABLES")
	require.NoError(t, jobs.Wait())
	runs := db.Rows("CALL proc_dm_history(NULL, NULL, NULL)")
	require.Len(t, runs, 5)
	for _, run := range runs {
		require.Equal(t, "succeeded 1", run["outcome"]+" "+run["attempt"])
	}
}

func TestSlowClientThatOnlyLocksRecoversFromAStall(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	pair := func(key dblock.Key) (requests int) {
		before := proxy.Requests()
		lock, err := locks.Lock(t.Context(), key, time.Minute)
		require.NoError(t, err)
		require.NoError(t, lock.Unlock(t.Context()))
		require.Eventually(t, func() bool { return proxy.Stats().InUse == 0 }, patience, time.Millisecond)
		return proxy.Requests() - before
	}
	pair(key)
	usual := pair(key)

	end := stallRow(f, key)
	_, err := locks.Lock(t.Context(), key, time.Minute)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	end()
	require.Greater(t, pair(numbered(0)), usual)
	for deadline := time.Now().Add(patience); pair(numbered(0)) > usual; time.Sleep(time.Second) {
		require.True(t, time.Now().Before(deadline), "it is still in slow mode")
	}
}

//go:build slow

package dblock_test

import (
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

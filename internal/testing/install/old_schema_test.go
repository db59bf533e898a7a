//go:build install

package install

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestAnEarlierReleasesSchemaSaysToMigrateAndCostsATickNothing(t *testing.T) {
	t.Parallel()
	for _, release := range released.All {
		db := release.Install(t, testdb.Empty(t))
		err := dblock.New(db.DB).DoTick(t.Context(), dblock.Key{Type: "t", ID: "x"}, time.Now(), func(context.Context, *dblock.Lease) error {
			t.Error("the job was started")
			return nil
		})
		require.ErrorIs(t, err, dblock.ErrNotInstalled)
		require.ErrorContains(t, err, `run "dblock migrate up"`)
		require.Eventually(t, func() bool { return len(db.Rows("CALL proc_dm_history('t', 'x', NULL)")) == 0 }, time.Minute, 10*time.Millisecond)
	}
}

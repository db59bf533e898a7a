//go:build faults

package faults

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// The workload's kills seldom hit a statement as short as BEGIN or ROLLBACK, so these come without a break.
func TestKilledQueryLeavesNoTransactionOpen(t *testing.T) {
	onEachServer(t, func(t *testing.T, name string) {
		admin := startServer(t, name).Migrated(t)
		admin.Run("CREATE TABLE writes (id INT PRIMARY KEY)")
		pool := admin.At(admin.Config.Addr)
		lease, err := dblock.New(pool.DB).Acquire(t.Context(), keyOf("killed"), dblock.WithTTL(time.Hour))
		require.NoError(t, err)

		var victim atomic.Int64
		var killing sync.WaitGroup
		defer killing.Wait()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		killing.Go(func() {
			for ctx.Err() == nil {
				_, _ = admin.Exec(fmt.Sprint("KILL QUERY ", victim.Load())) // the connection may be gone
			}
		})

		interrupted := 0
		for i := 0; i < 3000 || interrupted < 100; i++ {
			require.Less(t, i, 300_000, "the kills hit nothing")
			var id int64
			if pool.QueryRow("SELECT CONNECTION_ID()").Scan(&id) == nil {
				victim.Store(id)
			}
			err := lease.Tx(t.Context(), func(tx *sql.Tx) error {
				if _, err := tx.Exec(fmt.Sprintf("INSERT INTO writes VALUES (%d)", i)); err != nil || i%4 == 0 {
					return err
				}
				return errNotDone
			})
			if testdb.Number(err) == 1317 {
				interrupted++
			}
			require.False(t, lendsOpenTransaction(t.Context(), pool.DB), "call %d left its transaction open: %v", i, err)
		}
		t.Logf("%d calls were interrupted", interrupted)
	})
}

// lendsOpenTransaction asks the connection that came back to the pool last.
func lendsOpenTransaction(ctx context.Context, pool *sql.DB) bool {
	_, err := pool.ExecContext(ctx, "SET TRANSACTION READ WRITE")
	return testdb.Number(err) == 1568
}

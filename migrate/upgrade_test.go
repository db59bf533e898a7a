package migrate_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

// partWay is a version with the first tables and not the later ones. Tests of what a release left are in internal/testing/install.
const partWay = 2

func TestCallersGetThroughWhileAMigrationWaitsForATransaction(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T) *testdb.Database{
		"adoption":   func(t *testing.T) *testdb.Database { return oldRecipe(t, "") },
		"upgrade":    func(t *testing.T) *testdb.Database { return testdb.Empty(t).Install(partWay) },
		"completion": func(t *testing.T) *testdb.Database { return testdb.LockOnly(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			callersGetThrough(t, prepare(t))
		})
	}
}

func callersGetThrough(t *testing.T, db *testdb.Database) {
	holder := db.Session("BEGIN", "SELECT COUNT(*) FROM config_log_quartz")
	start := func(ctx context.Context, db *testdb.Database) chan error {
		done := make(chan error, 1)
		go func() {
			_, err := migrate.Up(ctx, db.DB)
			done <- err
		}()
		return done
	}
	waits := func() bool {
		return db.Value(`SELECT COUNT(*) FROM information_schema.processlist
			WHERE db = DATABASE() AND state LIKE 'Waiting for table metadata%'`) != "0"
	}
	require.ErrorContains(t, <-start(t.Context(), db.With("lock_wait_timeout=1")), "safe to run again")

	// A migration whose client has gone gives up its turn, or the next would never begin to wait.
	ctx, kill := context.WithCancel(t.Context())
	killed := start(ctx, db)
	require.Eventually(t, waits, 2*time.Minute, 50*time.Millisecond)
	kill()
	require.Error(t, <-killed)
	require.Eventually(t, func() bool {
		return db.Value("SELECT IS_FREE_LOCK(CONCAT('dblock_migrate_', HEX(CRC32(DATABASE()))))") == "1"
	}, 2*time.Minute, 50*time.Millisecond)

	done := start(t.Context(), db)
	require.Eventually(t, waits, 2*time.Minute, 50*time.Millisecond)
	require.NotEqual(t, testdb.Null, lock(db.Session("SET lock_wait_timeout = 60"), "a"))
	holder.Run("COMMIT")
	require.NoError(t, <-done)
}

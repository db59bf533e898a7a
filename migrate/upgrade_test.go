package migrate_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

const lastRelease = 2

func TestAnUpgradeReplacesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	known, err := sqltext.Migrations(migrations.FS)
	require.NoError(t, err)
	was, is, want := sqltext.Procedures(known[:lastRelease]), sqltext.Procedures(known), testdb.Migrated(t).Schema()
	script := func(t *testing.T, db *testdb.Database) error {
		_, err := runScriptFrom(t, db, lastRelease)
		return err
	}
	require.Error(t, script(t, testdb.Empty(t)), "there is nothing to upgrade")

	for _, install := range append(ways[:2:2], script) {
		db := testdb.Empty(t).Install(lastRelease)
		for name := range was {
			db.Run("ALTER PROCEDURE " + name + " COMMENT 'old'")
		}
		caller := grantee(db, "proc_dm_renew")
		require.NoError(t, install(t, db))
		require.Equal(t, want, db.Schema())
		for _, row := range db.Rows("SELECT routine_name AS name, routine_comment AS note FROM information_schema.routines WHERE routine_schema = DATABASE()") {
			require.Equal(t, sqltext.Code(was[row["name"]]) == sqltext.Code(is[row["name"]]), row["note"] == "old", row["name"])
		}
		if db.MariaDB() {
			caller.Run("CALL proc_dm_renew('t', 'a', 1, 1000)") // nothing was dropped, so even goose keeps the grant
		}
	}
}

func TestCallersGetThroughWhileAMigrationWaitsForATransaction(t *testing.T) {
	t.Parallel()
	for name, db := range map[string]*testdb.Database{"adoption": oldRecipe(t, ""), "upgrade": testdb.Empty(t).Install(lastRelease)} {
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
			return db.Value("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'Waiting for table metadata%'") != "0"
		}
		require.ErrorContains(t, <-start(t.Context(), db.With("lock_wait_timeout=1")), "safe to run again", name)

		// A migration whose client has gone gives up its turn, or the next would never begin to wait.
		ctx, kill := context.WithCancel(t.Context())
		killed := start(ctx, db)
		require.Eventually(t, waits, 2*time.Minute, 10*time.Millisecond, name)
		kill()
		require.Error(t, <-killed)
		require.Eventually(t, func() bool {
			return db.Value("SELECT IS_FREE_LOCK(CONCAT('dblock_migrate_', HEX(CRC32(DATABASE()))))") == "1"
		}, 2*time.Minute, 10*time.Millisecond, name)

		done := start(t.Context(), db)
		require.Eventually(t, waits, 2*time.Minute, 10*time.Millisecond, name)
		require.NotEqual(t, testdb.Null, lock(db.Session("SET lock_wait_timeout = 60"), "a"), name)
		holder.Run("COMMIT")
		require.NoError(t, <-done, name)
	}
}

//go:build install

package install

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func goose(t *testing.T, db *testdb.Database, command string) {
	t.Helper()
	gooseIn(t, "sql", "dblock_migrations", db, command)
}

func gooseIn(t *testing.T, folder, versionTable string, db *testdb.Database, command string) {
	t.Helper()
	program := os.Getenv("DBLOCK_TEST_GOOSE")
	require.NotEmpty(t, program, `DBLOCK_TEST_GOOSE is not set: run "make test-install"`)
	run(t, testdb.Root(), program, "-dir", folder, "-table", versionTable, "mysql", db.DSN(), command)
}

func TestStockGooseInstallsTheSameSchema(t *testing.T) {
	db, want := testdb.Empty(t), testdb.Migrated(t).Schema()
	goose(t, db, "up")
	require.Equal(t, want, db.Schema())

	result, err := migrate.Up(t.Context(), db.DB)
	require.NoError(t, err)
	require.Empty(t, result.Applied)
}

func TestStockGooseUndoesAndRedoesOurInstallation(t *testing.T) {
	db := testdb.Migrated(t)
	want := db.Schema()
	require.Equal(t, "acquired", db.Rows("CALL proc_dm_acquire('t', 'x', 600000, 'first', NULL)")[0]["status"])

	goose(t, db, "reset")
	require.Equal(t, "0", db.Value("SELECT COUNT(*) FROM information_schema.routines WHERE routine_schema = DATABASE()"))
	goose(t, db, "up")
	require.Equal(t, want, db.Schema())
	require.Equal(t, "held", db.Rows("CALL proc_dm_acquire('t', 'x', 600000, 'second', NULL)")[0]["status"])
}

func TestStockGooseInstallsUndoesAndCompletesTheLockAlone(t *testing.T) {
	db := testdb.Empty(t)
	locks, key := dblock.New(db.DB), dblock.Key{Type: "report", ID: "daily"}
	gooseIn(t, "sql/lock", "dblock_lock_migrations", db, "up")
	lock, err := locks.Lock(t.Context(), key, time.Hour)
	require.NoError(t, err)

	for _, command := range []string{"redo", "reset", "up"} {
		gooseIn(t, "sql/lock", "dblock_lock_migrations", db, command)
	}
	_, err = locks.Lock(t.Context(), key, time.Hour)
	require.ErrorIs(t, err, dblock.ErrHeld)

	goose(t, db, "up")
	require.Equal(t, testdb.Migrated(t).Schema(), db.Schema())
	_, err = locks.Acquire(t.Context(), key)
	require.ErrorIs(t, err, dblock.ErrHeld)
	require.NoError(t, lock.Unlock(t.Context()))
	_, err = locks.Lock(t.Context(), key, time.Hour)
	require.NoError(t, err)
}

package migrate_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func status(t *testing.T, db *testdb.Database) migrate.State {
	t.Helper()
	state, err := migrate.Status(t.Context(), db.DB)
	require.NoError(t, err)
	return state
}

func requireLockOnly(t *testing.T, db *testdb.Database) {
	t.Helper()
	state := status(t, db)
	require.True(t, state.LockOnly)
	require.Zero(t, state.Version)
	require.Equal(t, "proc_dm_lock,proc_dm_unlock", procedures(db))
}

// requireStillHeld checks that the lock "held" excludes others until its receipt frees it.
func requireStillHeld(t *testing.T, s *testdb.Session, receipt string) {
	t.Helper()
	require.Equal(t, testdb.Null, lock(s, "held"))
	s.Run("CALL proc_dm_unlock('t', 'held', ?, @released)", receipt)
	require.Equal(t, "1", s.Value("SELECT @released"))
	require.NotEqual(t, testdb.Null, lock(s, "held"))
}

func TestEachWayCompletesALockOnlyDatabaseAndKeepsItsLocks(t *testing.T) {
	t.Parallel()
	full := testdb.Migrated(t)
	for _, install := range ways {
		db := testdb.LockOnly(t)
		requireLockOnly(t, db)
		s := db.Session()
		receipt := lock(s, "held")
		require.NoError(t, install(t, db))
		require.Equal(t, full.Schema(), db.Schema())
		require.Equal(t, comments(full), comments(db))
		require.False(t, status(t, db).LockOnly)
		require.Equal(t, "held", s.Row("CALL proc_dm_acquire('t', 'held', 1000, NULL, NULL)")["status"])
		requireStillHeld(t, s, receipt)
	}
}

func TestUpCompletesALockOnlyDatabaseWithoutTouchingThePair(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	owner := db.As(documentedRights).InstallLockOnly()
	db.Run("GRANT SELECT ON mysql.procs_priv TO " + owner.Config.User)
	caller := grantee(db, "proc_dm_lock")
	require.True(t, status(t, db.As("EXECUTE")).LockOnly)

	db.Run("ALTER TABLE config_log_quartz ADD run_no INT")
	require.ErrorContains(t, check(t, owner).Obstacle, "my_run_no")
	db.Run("ALTER TABLE config_log_quartz DROP run_no")
	before := everything(db)
	require.Equal(t, migrate.Plan{Pending: status(t, db).Pending}, check(t, owner))
	require.Equal(t, before, everything(db))

	changed := changes(owner, func(owner *testdb.Database) { require.Empty(t, up(t, owner).Warnings) })
	for _, name := range installed.Pair {
		require.NotContains(t, changed, name)
	}
	require.NotEqual(t, testdb.Null, lock(caller.Session(), "a"))
}

// recipeFolder is sql/lock as a recipe's owner runs it.
func recipeFolder(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../sql/lock")))
	first, err := os.ReadFile("../sql/00001_tables.sql")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "00001_table.sql"), first, 0o644))
	return dir
}

func TestARecipesOwnerCanHaveTheLockAlone(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "")
	addOldRows(db)
	before := oldRows(db, "config_log_quartz")
	_, err := pipeline(t, db, recipeFolder(t)).Up(t.Context())
	require.NoError(t, err)
	requireLockOnly(t, db)
	requireAdopted(t, db, before)

	db.Run("RENAME TABLE goose_db_version TO dblock_migrations")
	for _, install := range ways[1:] {
		require.ErrorContains(t, install(t, db), "dblock_lock_migrations")
	}
	up(t, db)
	require.Equal(t, testdb.Migrated(t).Schema(), db.Schema())
}

func TestTheWrongVersionTableStopsGooseAndTheScriptAndUpMendsIt(t *testing.T) {
	t.Parallel()
	db := testdb.LockOnly(t)
	db.Run("RENAME TABLE dblock_lock_migrations TO dblock_migrations")
	s := db.Session()
	receipt := lock(s, "held")
	requireLockOnly(t, db)
	before, schema := everything(db), db.Schema()

	for _, install := range append(ways[1:], scriptFrom(3)) {
		require.Regexp(t, `dblock migrate up.*sql/lock, RENAME TABLE dblock_migrations TO dblock_lock_migrations`, install(t, db))
	}
	plan := check(t, db)
	require.NoError(t, plan.Obstacle)
	require.Equal(t, before, everything(db))
	require.Equal(t, schema, db.Schema())

	require.Equal(t, plan.Pending, up(t, db).Applied)
	require.Equal(t, testdb.Migrated(t).Schema(), db.Schema())
	requireStillHeld(t, s, receipt)
}

func TestDownToLockLeavesAWorkingPairAndItsGrants(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	want, s, caller := db.Schema(), db.Session(), grantee(db, "proc_dm_lock")
	receipt := lock(s, "held")
	for range 2 {
		_, err := migrate.DownToLock(t.Context(), db.With("sql_safe_updates=1").DB)
		require.NoError(t, err)
		requireLockOnly(t, db)
	}
	requireStillHeld(t, s, receipt)
	require.NotEqual(t, testdb.Null, lock(caller.Session(), "a"))
	up(t, db)
	require.Equal(t, want, db.Schema())

	_, err := migrate.DownToLock(t.Context(), oldRecipe(t, "").DB)
	require.ErrorContains(t, err, "no lock to keep")
}

func TestGooseUndoesEachMigrationUnderSafeUpdates(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{"../sql/lock", "../sql"} {
		db := testdb.Empty(t)
		applied, err := pipeline(t, db, dir).Up(t.Context())
		require.NoError(t, err)
		for range applied {
			_, err := pipeline(t, db.With("sql_safe_updates=1"), dir).Down(t.Context())
			require.NoError(t, err)
		}
		require.Equal(t, testdb.Null, procedures(db))
	}
}

func TestDownAndDropRemoveALockOnlyInstall(t *testing.T) {
	t.Parallel()
	db := testdb.LockOnly(t)
	s := db.Session()
	receipt := lock(s, "held")
	_, err := migrate.Down(t.Context(), db.DB)
	require.NoError(t, err)
	require.Equal(t, testdb.Null, procedures(db))

	db.InstallLockOnly()
	requireStillHeld(t, s, receipt)
	_, err = migrate.Drop(t.Context(), db.DB)
	require.NoError(t, err)
	require.Empty(t, everything(db))
}

package procedures_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const lockFolder = "../sql/lock"

// lockPipeline is a team's goose on sql/lock, with a version table of its own.
func lockPipeline(t *testing.T, db *testdb.Database, table string) *goose.Provider {
	provider, err := goose.NewProvider(goose.DialectMySQL, db.DB, os.DirFS(lockFolder), goose.WithTableName(table))
	require.NoError(t, err)
	return provider
}

func procedureNames(db *testdb.Database) string {
	return db.Value(`SELECT GROUP_CONCAT(routine_name ORDER BY routine_name)
		FROM information_schema.routines WHERE routine_schema = DATABASE()`)
}

func TestLockOnlyInstallIsShortAndPlain(t *testing.T) {
	files, err := filepath.Glob(lockFolder + "/*")
	require.NoError(t, err)
	var all string
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		up, _, _ := strings.Cut(string(text), "-- +goose Down")
		require.NotRegexp(t, `\b(PREPARE|EXECUTE|DROP|REPLACE|ALTER)\b`, up, file)
		all += string(text)
	}
	require.LessOrEqual(t, strings.Count(all, "\n"), 250)
}

func TestLockOnlyInstallKeepsItsLocksThroughDownAndUp(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	pipeline := lockPipeline(t, db, "dblock_lock_migrations")
	_, err := pipeline.Up(t.Context())
	require.NoError(t, err)
	require.Equal(t, "proc_dm_lock,proc_dm_unlock", procedureNames(db))
	require.Len(t, db.Rows("SHOW TABLES"), 2)

	a := connect(t, db.As("EXECUTE"))
	receipt := a.locked(5)
	_, err = pipeline.DownTo(t.Context(), 0)
	require.NoError(t, err)
	require.Equal(t, null, procedureNames(db))

	_, err = pipeline.Up(t.Context())
	require.NoError(t, err)
	require.Equal(t, null, a.lock(5))
	require.Equal(t, "1", a.unlock(receipt))
}

func TestSecondPipelineOfTheLockFailsAndRemovesNothing(t *testing.T) {
	onBothInstalls(t, func(t *testing.T, db *testdb.Database, a, _ caller) {
		receipt, before := a.locked(5), procedureNames(db)
		pipeline := lockPipeline(t, db, "their_migrations")
		_, err := pipeline.Up(t.Context())
		require.ErrorContains(t, err, "proc_dm_lock already exists")
		_, err = pipeline.DownTo(t.Context(), 0)
		require.NoError(t, err)
		require.Equal(t, before, procedureNames(db))
		require.Equal(t, "1", a.unlock(receipt))
	})
}

func TestLockOnlyInstallStopsAtTheOldRecipesTable(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	db.Run("CREATE TABLE config_log_quartz (id_key VARCHAR(128) PRIMARY KEY, target_type VARCHAR(32), target_id VARCHAR(32))")
	before := db.Rows("SHOW CREATE TABLE config_log_quartz")
	_, err := lockPipeline(t, db, "dblock_lock_migrations").Up(t.Context())
	require.Regexp(t, "Unknown column 'dblock: adopt .* with sql/00001_tables.sql", err)
	require.Equal(t, before, db.Rows("SHOW CREATE TABLE config_log_quartz"))
	require.Equal(t, null, procedureNames(db))
}

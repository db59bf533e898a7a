package migrate_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func folder(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("-- +goose Up\nDO 0;\n"), 0o644))
	}
	return dir
}

func export(t *testing.T, dir string) []string {
	t.Helper()
	written, err := migrate.Export(dir)
	require.NoError(t, err)
	return written
}

// pipeline is the application's own goose, with its own version table.
func pipeline(t *testing.T, db *testdb.Database, dir string) *goose.Provider {
	provider, err := goose.NewProvider(goose.DialectMySQL, db.DB, os.DirFS(dir), goose.WithDisableGlobalRegistry(true))
	require.NoError(t, err)
	return provider
}

func TestExportGoesOnInTheFoldersStyle(t *testing.T) {
	t.Parallel()
	for files, want := range map[string]string{
		"":                      "00001",
		"001_a.sql 009_b.go":    "010",
		"9_a.sql 10_b.sql":      "11",
		"1700000000_epoch.sql":  "1700000001",
		"29991231235959_ab.sql": "30000101000000",
		"00007_a.sql 00099_a_test.go 00098_notes.md README.sql": "00008",
	} {
		require.Equal(t, want+"_dblock_1_tables.sql", filepath.Base(export(t, folder(t, strings.Fields(files)...))[0]), files)
	}

	start := time.Now()
	written := export(t, folder(t, "00001_fixed.sql", "20200101120000_new.sql"))
	require.IsIncreasing(t, written)
	at, err := time.Parse("20060102150405", filepath.Base(written[len(written)-1])[:14])
	require.NoError(t, err)
	require.WithinRange(t, at, start.Add(-2*time.Second), time.Now())
}

func TestExportAgainAddsOnlyTheNewOnes(t *testing.T) {
	t.Parallel()
	dir := folder(t, "00001_app.sql")
	written := export(t, dir)
	require.Empty(t, export(t, dir))

	// As if an earlier release had exported, and the files had since been renamed and saved on Windows.
	for i, path := range written {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.Remove(path))
		if i < 2 {
			saved := "\uFEFF" + strings.ReplaceAll(string(text), "\n", "\r\n")
			require.NoError(t, os.WriteFile(strings.ReplaceAll(path, "_dblock_", "_locks_"), []byte(saved), 0o644))
		}
	}
	require.Equal(t, written[2:], export(t, dir))
}

func TestExportedFilesInstallWhatUpDoesAndTheirDownStepsRemoveNothing(t *testing.T) {
	t.Parallel()
	db, dir := oldRecipe(t, ""), folder(t, "00001_app.sql")
	addOldRows(db)
	before := oldRows(db, "config_log_quartz")
	export(t, dir)
	_, err := pipeline(t, db, dir).Up(t.Context())
	require.NoError(t, err)
	require.Zero(t, up(t, db))
	requireAdopted(t, db, before)

	require.Subset(t, db.Schema(), testdb.Migrated(t).Schema())
	installed := db.Schema()
	_, err = pipeline(t, db, dir).DownTo(t.Context(), 0)
	require.NoError(t, err)
	require.Equal(t, installed, db.Schema())
}

func TestExportedFilesNeverReplaceALaterProcedure(t *testing.T) {
	t.Parallel()
	db, dir := testdb.Migrated(t), folder(t)
	procedures := func() []testdb.Row {
		return db.Rows(`SELECT routine_name, routine_definition, routine_comment FROM information_schema.routines
			WHERE routine_schema = DATABASE() AND routine_name <> 'proc_dm_lock' ORDER BY 1`) // the first file drops that one for the second
	}
	want := procedures()
	files := export(t, dir)
	provider := pipeline(t, db, dir)
	for range files {
		db.Run("INSERT INTO dblock_migrations (version_id, is_applied) VALUES (9999, TRUE)")
		before := everything(db)
		_, err := provider.UpByOne(t.Context())
		require.ErrorContains(t, err, "export with the newer release")
		require.Subset(t, everything(db), before)
		db.Run("DELETE FROM dblock_migrations WHERE version_id = 9999")

		_, err = provider.UpByOne(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, procedures())
	}
	require.Zero(t, up(t, db))
}

func TestTheApplicationsGoMigrationsAreNotRunAgain(t *testing.T) {
	goose.AddNamedMigrationContext("99999_app.go", func(context.Context, *sql.Tx) error { return errors.New("it ran") }, nil)
	t.Cleanup(goose.ResetGlobalMigrations)
	db := testdb.Empty(t)
	for _, install := range []int{1, 0} { // as the docs embed sql.FS, then Up
		require.NoError(t, ways[install](t, db))
	}
}

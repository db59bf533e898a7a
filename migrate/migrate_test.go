package migrate_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func up(t *testing.T, db *testdb.Database) migrate.Result {
	t.Helper()
	result, err := migrate.Up(t.Context(), db.DB)
	require.NoError(t, err)
	return result
}

func runScript(t *testing.T, db *testdb.Database) (string, error) {
	t.Helper()
	return runScriptFrom(t, db, 0)
}

func runScriptFrom(t *testing.T, db *testdb.Database, version int64) (string, error) {
	t.Helper()
	var script bytes.Buffer
	require.NoError(t, migrate.UpgradeScript(&script, version))
	client := db.Tool("mysql", "--comments")
	client.Stdin = &script
	output, err := client.CombinedOutput()
	return string(output), err
}

func tables(db *testdb.Database) string {
	return db.Value("SELECT GROUP_CONCAT(table_name ORDER BY table_name) FROM information_schema.tables WHERE table_schema = DATABASE()")
}

func procedures(db *testdb.Database) string {
	return db.Value(`SELECT GROUP_CONCAT(routine_name ORDER BY routine_name) FROM information_schema.routines
		WHERE routine_schema = DATABASE()`)
}

func TestStatusChangesNothingAndFollowsUp(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	before, err := migrate.Status(t.Context(), db.DB)
	require.NoError(t, err)
	require.Zero(t, before.Version)
	require.Equal(t, testdb.Null, tables(db))

	require.Equal(t, migrate.Result{Applied: before.Pending}, up(t, db))
	require.Zero(t, up(t, db))
	require.Zero(t, up(t, db.As("SELECT, EXECUTE")), "finding nothing to do takes no right to write")
	after, err := migrate.Status(t.Context(), db.DB)
	require.NoError(t, err)
	require.Equal(t, migrate.State{Version: before.Latest, Latest: before.Latest, Applied: before.Pending}, after)
}

func TestScriptGivesTheSameSchemaAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	db, want := testdb.Empty(t), testdb.Migrated(t).Schema()
	for range 2 {
		output, err := runScript(t, db)
		require.NoError(t, err, output)
		require.Equal(t, want, db.Schema())
		require.Empty(t, up(t, db).Applied)
	}
}

func TestSessionSettingsNeitherShapeTheSchemaNorChange(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	db.Run("ALTER DATABASE CHARACTER SET latin1")
	odd := db.With("charset=gbk&sql_safe_updates=1&autocommit=0&completion_type=1&sql_mode='ANSI,NO_BACKSLASH_ESCAPES'&time_zone='%2B09:00'")
	odd.SetMaxOpenConns(1)
	const settings = `SELECT CONCAT_WS(' ', CONNECTION_ID(), @@sql_mode, @@character_set_client, @@collation_connection,
		@@lock_wait_timeout, @@sql_safe_updates)`
	before := odd.Value(settings)
	up(t, odd)
	status(t, odd)
	require.Equal(t, before, odd.Value(settings))
	require.False(t, odd.Session().InTransaction())
	require.Equal(t, testdb.Migrated(t).Schema(), db.Schema())
}

const documentedRights = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, CREATE ROUTINE, ALTER ROUTINE, EXECUTE"

// ownerOf makes an account with these rights the old procedure's definer. MySQL 8 lets only an administrator drop root's.
func ownerOf(db *testdb.Database, rights string) *testdb.Database {
	owner := db.As(rights)
	db.Run("DROP PROCEDURE proc_dm_lock")
	db.Run(strings.Replace(oldProcedure, "CREATE", "CREATE DEFINER = "+owner.Config.User, 1))
	return owner
}

func TestDocumentedGrantsAreEnoughToMigrate(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "")
	addOldRows(db)
	migrator := ownerOf(db, documentedRights)
	require.Len(t, up(t, migrator).Warnings, 1, "it cannot see grants on the old procedure")
	require.NotEqual(t, testdb.Null, lock(db.As("EXECUTE").Session(), "new"))
	_, err := migrate.Drop(t.Context(), migrator.DB)
	require.NoError(t, err)
}

func TestTenNodesMigrateAtOnce(t *testing.T) {
	t.Parallel()
	for _, db := range []*testdb.Database{testdb.Empty(t), oldRecipe(t, "").With("autocommit=0")} {
		var nodes errgroup.Group
		for range 10 {
			nodes.Go(func() error {
				_, err := migrate.Up(t.Context(), db.DB)
				return err
			})
		}
		require.NoError(t, nodes.Wait())
		once := db.Session("SET autocommit = 1").Value("SELECT COUNT(*) = MAX(version_id) + 1 FROM dblock_migrations")
		require.Equal(t, "1", once, "each is recorded once")
	}
}

func TestNewerSchemaIsLeftAlone(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	db.Run("INSERT INTO dblock_migrations (version_id, is_applied) VALUES (9999, TRUE)")
	db.Run("DROP PROCEDURE proc_dm_now")
	before := db.Schema()

	_, err := migrate.Up(t.Context(), db.DB)
	require.ErrorIs(t, err, migrate.ErrNewerSchema)
	_, err = migrate.Drop(t.Context(), db.DB)
	require.ErrorIs(t, err, migrate.ErrNewerSchema)
	output, err := runScript(t, db)
	require.Error(t, err)
	require.Contains(t, output, "newer")
	require.Equal(t, before, db.Schema())
}

func TestDownKeepsRowsAndOnlyDropLosesThem(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	want := db.Schema()
	s := db.Session()
	lock(s, "kept")
	rows, all := db.Rows("SELECT * FROM config_log_quartz"), tables(db)

	_, err := migrate.Down(t.Context(), db.As("SELECT, DELETE").DB)
	require.Error(t, err, "it sees no procedure, and may drop none")
	require.Equal(t, want, db.Schema())

	for range 2 {
		_, err := migrate.Down(t.Context(), db.With("sql_safe_updates=1&autocommit=0").DB)
		require.NoError(t, err)
		require.Zero(t, status(t, db).Version)
	}
	require.Empty(t, db.Rows("SELECT 1 FROM information_schema.routines WHERE routine_schema = DATABASE()"))
	require.Equal(t, all, tables(db))
	up(t, db)
	require.Equal(t, want, db.Schema())
	require.Equal(t, rows, db.Rows("SELECT * FROM config_log_quartz"))
	require.Equal(t, testdb.Null, lock(s, "kept"))

	_, err = migrate.Drop(t.Context(), db.DB)
	require.NoError(t, err)
	require.Equal(t, testdb.Null, tables(db))
}

func TestDropLeavesARecipeThatWasNeverAdopted(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "")
	_, err := migrate.Drop(t.Context(), db.DB)
	require.NoError(t, err)
	require.NotEqual(t, testdb.Null, lock(db.Session(), "a"))
}

func TestUpPutsBackMissingProcedures(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	want := db.Schema()
	db.Run("DROP PROCEDURE proc_dm_renew")
	db.Run("DROP PROCEDURE proc_dm_lock")

	result, err := migrate.Up(t.Context(), db.As("SELECT, EXECUTE").DB)
	require.NoError(t, err)
	const both = "proc_dm_lock, proc_dm_renew"
	require.Equal(t, []string{"these procedures are missing or hidden from this account, which may not create them: " + both}, result.Warnings)

	result, err = migrate.Up(t.Context(), db.With("charset=latin1&sql_mode=ANSI").DB)
	require.NoError(t, err)
	require.Equal(t, []string{"these procedures were missing, and have been installed again: " + both}, result.Warnings)
	require.Equal(t, want, db.Schema())
}

func TestAnAccountWithOnlyExecuteSucceedsExactlyOnACurrentSchema(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "")
	caller, single := db.As("EXECUTE"), db.As("USAGE")
	requireRefused := func(account *testdb.Database) {
		t.Helper()
		_, err := migrate.Up(t.Context(), account.DB)
		require.ErrorContains(t, err, `run "dblock migrate up" as the migrating account`)
		require.Error(t, check(t, account).Obstacle)
	}
	db.Run("GRANT EXECUTE ON PROCEDURE proc_dm_lock TO " + single.Config.User)
	requireRefused(caller)
	requireRefused(single)
	db.Install(partWay)
	requireRefused(caller)

	up(t, db)
	require.Zero(t, up(t, caller))
	require.Zero(t, check(t, caller))
	db.Run("GRANT EXECUTE ON PROCEDURE proc_dm_acquire TO " + single.Config.User)
	require.Regexp(t, "hidden from this account.* proc_dm_renew", up(t, single).Warnings[0])

	db.Run("DROP PROCEDURE proc_dm_now")
	requireRefused(caller)
	db.Run("ALTER PROCEDURE proc_dm_renew COMMENT 'dblock schema 9999'")
	_, err := migrate.Up(t.Context(), caller.DB)
	require.ErrorIs(t, err, migrate.ErrNewerSchema)
}

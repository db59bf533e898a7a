package installed_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func read(t *testing.T, db *testdb.Database) installed.Schema {
	t.Helper()
	schema, err := installed.Read(t.Context(), db.DB)
	require.NoError(t, err)
	return schema
}

func TestEachProcedureIsJudgedByItsTextOrElseByItsStamp(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	caller := db.As("EXECUTE")
	require.Len(t, read(t, db).Names(installed.Current), len(installed.Wanted()))
	require.Len(t, read(t, caller).Names(installed.Unread), len(installed.Wanted()))

	db.Run("DROP PROCEDURE proc_dm_pause")
	db.Run("ALTER PROCEDURE proc_dm_guard SQL SECURITY INVOKER")
	db.Run("ALTER PROCEDURE proc_dm_renew COMMENT 'dblock schema 9999'")
	db.Session("DROP PROCEDURE proc_dm_now", "CREATE PROCEDURE proc_dm_now() DO 0", sqltext.SetCreationMode,
		"DROP PROCEDURE proc_dm_jobs", "CREATE PROCEDURE proc_dm_jobs() COMMENT 'dblock schema 3' DO 0",
		"DROP PROCEDURE proc_dm_skips", strings.TrimSuffix(installed.Wanted()["proc_dm_skips"], "END")+"DO 0; END")
	want := map[string]installed.Condition{
		"proc_dm_pause": installed.Missing, "proc_dm_guard": installed.Altered, "proc_dm_renew": installed.Later,
		"proc_dm_now": installed.Foreign, "proc_dm_jobs": installed.Older, "proc_dm_skips": installed.Altered,
	}
	require.Subset(t, read(t, db).Procedures, want)
	want["proc_dm_skips"] = installed.Unread
	require.Subset(t, read(t, caller).Procedures, want)
}

func TestThePairAloneIsLockOnlyUnderEitherVersionTable(t *testing.T) {
	t.Parallel()
	db := testdb.LockOnly(t)
	require.True(t, read(t, db).LockOnly)
	require.True(t, read(t, db.As("EXECUTE")).LockOnly)
	require.Equal(t, installed.Pair, read(t, db).Names(installed.Current))

	db.Run("RENAME TABLE dblock_lock_migrations TO dblock_migrations")
	schema := read(t, db)
	require.True(t, schema.LockOnly)
	require.EqualValues(t, 3, schema.Version)
	require.Zero(t, schema.Complete)

	full := testdb.Migrated(t)
	classic := full.As("USAGE")
	for _, name := range installed.Pair {
		full.Run("GRANT EXECUTE ON PROCEDURE " + name + " TO " + classic.Config.User)
	}
	require.False(t, read(t, full).LockOnly)
	require.False(t, read(t, classic).LockOnly, "it sees the pair alone, and cannot tell")
}

func TestATextFromAnotherVersionOfMySQLIsNotInstalled(t *testing.T) {
	const create = "CREATE PROCEDURE p() BEGIN SELECT 1 /*!80001 FOR UPDATE SKIP LOCKED */; END"
	const on57, on8 = "BEGIN SELECT 1 ; END", "BEGIN SELECT 1  FOR UPDATE SKIP LOCKED ; END"
	require.True(t, sqltext.Matches(on57, create, "5.7.44-log"))
	require.True(t, sqltext.Matches(on8, create, "8.0.35"))
	require.False(t, sqltext.Matches(on57, create, "8.0.35"))
}

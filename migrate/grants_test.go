package migrate_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func grantee(db *testdb.Database, procedure string) *testdb.Database {
	caller := db.As("USAGE")
	db.Run("GRANT EXECUTE ON PROCEDURE " + procedure + " TO " + caller.Config.User)
	return caller
}

func TestAGrantOnTheOldProcedureSurvivesAKill(t *testing.T) {
	t.Parallel()
	for _, at := range []string{"never", "CALL dblock_adopt()", "PROCEDURE proc_dm_lock(\n", "`proc_dm_lock` TO", "DROP TABLE dblock_grants"} {
		t.Run(at, func(t *testing.T) {
			t.Parallel()
			db := oldRecipe(t, "")
			caller := grantee(db, "proc_dm_lock")
			db.Run("GRANT ALTER ROUTINE ON PROCEDURE proc_dm_lock TO " + caller.Config.User + " WITH GRANT OPTION")
			before := db.Rows("SHOW GRANTS FOR " + caller.Config.User)
			if at != "never" {
				proxy := db.Proxy()
				proxy.Inject(at, testdb.LoseRequest)
				_, err := migrate.Up(t.Context(), proxy.DB)
				require.ErrorContains(t, err, "safe to run again")
			}
			require.Empty(t, up(t, db).Warnings)
			require.Equal(t, before, db.Rows("SHOW GRANTS FOR "+caller.Config.User))
			require.NotEqual(t, testdb.Null, lock(caller.Session(), "a"))
			require.NotContains(t, tables(db), "dblock_grants")
		})
	}
}

func TestEachWayStopsUntouchedRatherThanLoseAGrant(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "")
	owner := ownerOf(db, documentedRights)
	caller := grantee(db, "proc_dm_lock")
	require.Regexp(t, "cannot list those.*GRANT EXECUTE ON PROCEDURE proc_dm_lock", check(t, owner).Warnings)

	db.Run("GRANT SELECT ON mysql.procs_priv TO " + owner.Config.User)
	before := everything(db)
	for _, install := range ways {
		err := install(t, owner)
		require.ErrorContains(t, err, caller.Config.User)
		require.Regexp(t, "(?i)revoke .*migrate.* grant it again", err)
	}
	obstacle := check(t, owner).Obstacle
	require.Equal(t, before, everything(db))

	cure := regexp.MustCompile("Before: (.*); Afterwards: (.*);").FindStringSubmatch(obstacle.Error())
	db.Run(cure[1])
	require.NoError(t, ways[1](t, owner))
	db.Run(cure[2])
	require.NotEqual(t, testdb.Null, lock(caller.Session(), "a"))
}

func TestGooseAndTheScriptStopOnlyForAGrantThatWouldEnd(t *testing.T) {
	t.Parallel()
	for _, install := range ways[1:] {
		db := testdb.LockOnly(t)
		db.Run("CREATE PROCEDURE proc_dm_invoices() DO 0")
		grantee(db, "proc_dm_invoices")
		caller := grantee(db, "proc_dm_unlock")
		before := everything(db)
		if err := install(t, db); db.MariaDB() {
			require.NoError(t, err, "it replaces a procedure without dropping it")
		} else {
			require.ErrorContains(t, err, "the grant on proc_dm_unlock to "+caller.Config.User)
			require.Equal(t, before, everything(db))
		}
		caller.Run("CALL proc_dm_unlock('t', 'a', NULL, @released)")
	}
}

func TestAWarningOfGrantsThatCannotBeSeenComesBeforeTheDrop(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "")
	result, err := migrate.UpWithWarnings(t.Context(), ownerOf(db, documentedRights).DB, func(string) {
		require.Contains(t, db.Rows("SHOW CREATE PROCEDURE proc_dm_lock")[0]["Create Procedure"], "old style")
	})
	require.NoError(t, err)
	require.Regexp(t, "cannot list those", result.Warnings)
}

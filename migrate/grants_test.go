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
	for _, at := range []string{"never", "CALL dblock_adopt()", "CREATE PROCEDURE proc_dm_lock(", "`proc_dm_lock` TO", "DROP TABLE dblock_grants"} {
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

func TestAGrantThatCannotBeGivenAgainIsNamedBeforeTheDrop(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "")
	owner := ownerOf(db, documentedRights)
	caller := grantee(db, "proc_dm_lock")
	require.Regexp(t, "cannot list those.*GRANT EXECUTE ON PROCEDURE \\S+proc_dm_lock", check(t, owner).Warnings)

	db.Run("GRANT SELECT ON mysql.procs_priv TO " + owner.Config.User)
	foretold := check(t, owner).Warnings
	result, err := migrate.UpWithWarnings(t.Context(), owner.DB, func(string) {
		require.Contains(t, db.Rows("SHOW CREATE PROCEDURE proc_dm_lock")[0]["Create Procedure"], "old style")
	})
	require.NoError(t, err)
	require.Len(t, result.Warnings, 1)
	cure := regexp.MustCompile("GRANT EXECUTE .*").FindString(result.Warnings[0])
	require.Contains(t, foretold[0], cure)
	db.Run(cure)
	require.NotEqual(t, testdb.Null, lock(caller.Session(), "a"))
}

func TestAnUpgradeKeepsGrantsAndNamesTheNewProcedures(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t).Install(lastRelease)
	caller := grantee(db, "proc_dm_acquire")
	foretold := check(t, db).Warnings
	require.Regexp(t, caller.Config.User+".* none on the new ones .*proc_dm_hand_back", foretold)
	require.Equal(t, foretold, up(t, db).Warnings)
	require.Equal(t, "acquired", caller.Rows("CALL proc_dm_acquire('t', 'a', 1000, NULL, NULL)")[0]["status"])
}

//go:build install

package install

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/sqlcode"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

// waysInSQL are the upgrades from a version by goose and by the script.
func waysInSQL(t *testing.T, db *testdb.Database, from int64) []*exec.Cmd {
	var script bytes.Buffer
	require.NoError(t, migrate.UpgradeScript(&script, from))
	client := db.Tool("mysql", "--comments")
	client.Stdin = &script
	folder := filepath.Join(testdb.Root(), "sql")
	goose := exec.Command(os.Getenv("DBLOCK_TEST_GOOSE"), "-dir", folder, "-table", "dblock_migrations", "mysql", db.DSN(), "up")
	return []*exec.Cmd{goose, client}
}

func granted(db *testdb.Database, procedure string) *testdb.Database {
	caller := db.As("USAGE")
	db.Run("GRANT EXECUTE ON PROCEDURE " + procedure + " TO " + caller.Config.User)
	return caller
}

func TestEachWayUpgradesEachReleaseAndReplacesOnlyWhatChanged(t *testing.T) {
	want := testdb.Migrated(t).Schema()
	for _, release := range released.All {
		then, err := sqltext.Migrations(os.DirFS(filepath.Join(release.Source(t), "sql")))
		require.NoError(t, err)
		was := sqltext.Procedures(then)
		for way := range 3 {
			t.Run(fmt.Sprint("version ", release.Version, " way ", way), func(t *testing.T) {
				db := release.Install(t, testdb.Empty(t))
				for name := range was {
					db.Run("ALTER PROCEDURE " + name + " COMMENT 'old'")
				}
				if way == 2 {
					upgrade(t, db)
				} else {
					output, err := waysInSQL(t, db, release.Version)[way].CombinedOutput()
					require.NoError(t, err, "%s", output)
				}
				require.Equal(t, want, db.Schema())
				for _, row := range db.Rows(`SELECT routine_name AS name, routine_comment AS note FROM information_schema.routines
					WHERE routine_schema = DATABASE()`) {
					if name := row["name"]; sqlcode.Of(was[name]) == sqlcode.Of(installed.Wanted()[name]) {
						require.Equal(t, "old", row["note"], name)
					}
				}
			})
		}
	}
}

func TestNoWayUpFromAReleaseLosesAGrant(t *testing.T) {
	for _, release := range released.All {
		db := release.Install(t, testdb.Empty(t))
		caller, before := granted(db, "proc_dm_acquire"), db.Schema()
		if db.MariaDB() {
			output, err := waysInSQL(t, db, release.Version)[0].CombinedOutput()
			require.NoError(t, err, "it replaces a procedure without dropping it: %s", output)
		} else {
			for _, way := range waysInSQL(t, db, release.Version) {
				output, err := way.CombinedOutput()
				require.Error(t, err)
				require.Contains(t, string(output), "the grant on proc_dm_acquire to "+caller.Config.User)
				require.Equal(t, before, db.Schema())
			}
			upgrade(t, db)
		}
		require.Equal(t, "acquired", caller.Rows("CALL proc_dm_acquire('t', 'a', 1000, NULL, NULL)")[0]["status"])
	}
}

func TestAnUpgradeNamesTheNewProceduresToAnAccountWithSingleGrants(t *testing.T) {
	db := released.First.Install(t, testdb.Empty(t))
	caller := granted(db, "proc_dm_acquire")
	plan, err := migrate.Check(t.Context(), db.DB)
	require.NoError(t, err)
	require.Regexp(t, caller.Config.User+".* none on the new ones .*proc_dm_hand_back", plan.Warnings)
	result, err := migrate.Up(t.Context(), db.DB)
	require.NoError(t, err)
	require.Equal(t, plan.Warnings, result.Warnings)
}

func TestTheLastReleaseInstallsItselfAgainAfterDown(t *testing.T) {
	db := testdb.Migrated(t)
	db.Run("CALL proc_dm_acquire('t', 'a', 600000, NULL, NULL)")
	_, err := migrate.Down(t.Context(), db.DB)
	require.NoError(t, err)
	released.Last.Install(t, db)
	require.Equal(t, "held", db.Rows("CALL proc_dm_acquire('t', 'a', 1000, NULL, NULL)")[0]["status"])
	require.Equal(t, "ran\n", run(t, ".", released.Last.Command(t), "run", "--dsn", db.DSN(), "job", "--", "echo", "ran"))
}

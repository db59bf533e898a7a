//go:build install

package install

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// procedures gives the stamp and the code of each one that is installed, by name.
func procedures(db *testdb.Database) map[string]string {
	found, mariaDB := map[string]string{}, db.MariaDB()
	for _, row := range db.Rows(`SELECT routine_name AS name, routine_comment AS stamp, routine_definition AS body
		FROM information_schema.routines WHERE routine_schema = DATABASE()`) {
		found[row["name"]] = row["stamp"] + ": " + sqltext.Body(row["body"], mariaDB)
	}
	return found
}

func TestEachReleaseUpgradesToTheProceduresOfANewInstall(t *testing.T) {
	want := procedures(testdb.Migrated(t))
	for _, release := range released.All {
		db := release.Install(t, testdb.Empty(t))
		goose(t, db, "up")
		require.Equal(t, want, procedures(db), release.Version)
	}
}

func TestADownStepDropsWhatItsVersionIntroducedAndRestoresNothing(t *testing.T) {
	db := testdb.Migrated(t)
	today := procedures(db)
	for _, release := range []released.Release{released.Last, released.First} {
		for db.Rows("SELECT MAX(version_id) AS version FROM dblock_migrations")[0].Int("version") > release.Version {
			goose(t, db, "down")
		}
		want := procedures(release.Install(t, testdb.Empty(t)))
		for name := range want {
			want[name] = today[name]
		}
		require.Equal(t, want, procedures(db), release.Version)
	}
	goose(t, db, "up")
	require.Equal(t, today, procedures(db))
}

func TestTodaysLockWorksAsSoonAsTheRecipesHasGone(t *testing.T) {
	db := testdb.Empty(t).Install(2)
	require.Equal(t, procedures(testdb.Migrated(t))["proc_dm_lock"], procedures(db)["proc_dm_lock"])
	s := db.Session("CALL proc_dm_lock('t', 'x', 1, @first)", "CALL proc_dm_lock('t', 'x', 1, @second)")
	require.Equal(t, "1", s.Value("SELECT @first IS NOT NULL AND @second IS NULL"))
}

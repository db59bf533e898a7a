package migrate_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func TestCheckForetellsUpAndChangesNothing(t *testing.T) {
	t.Parallel()
	recipe := oldRecipe(t, "")
	addOldRows(recipe)
	for _, db := range []*testdb.Database{testdb.Empty(t), recipe, testdb.Empty(t).Install(partWay)} {
		before, names := everything(db), tables(db)
		plan := check(t, db)
		require.Equal(t, before, everything(db))
		require.Equal(t, names, tables(db))
		result := up(t, db)
		require.Equal(t, migrate.Plan{Pending: result.Applied, SetAside: result.SetAside}, plan)
		require.Zero(t, check(t, db))
	}
}

func TestCheckForeseesALaterMigrationAndTheLockOutlivesItsFailure(t *testing.T) {
	t.Parallel()
	db, s := altered(t, "ALTER TABLE $t"+strings.Repeat(" ADD INDEX (lock_date),", 61)+" ADD INDEX (id_key)") // a table can have 64
	plan := check(t, db)
	require.ErrorContains(t, plan.Obstacle, "00003_")
	_, err := migrate.Up(t.Context(), db.DB)
	require.ErrorContains(t, err, plan.Obstacle.Error())
	require.Equal(t, testdb.Null, lock(s, "held"))
	require.NotEqual(t, testdb.Null, lock(s, "new"))
}

func TestCheckNamesEachRightThatIsLacking(t *testing.T) {
	t.Parallel()
	rights := strings.Split(documentedRights, ", ")
	for i, right := range rights {
		t.Run(right, func(t *testing.T) {
			t.Parallel()
			db := oldRecipe(t, "")
			addOldRows(db)
			owner := ownerOf(db, strings.Join(append(rights[:i:i], rights[i+1:]...), ", "))
			before := everything(db)
			plan := check(t, owner)
			require.Equal(t, []string{right}, plan.Lacking)
			require.Equal(t, before, everything(db))
			_, err := migrate.Up(t.Context(), owner.DB)
			require.Equal(t, err == nil, plan.Obstacle == nil, "%v, %v", err, plan.Obstacle)
			if err != nil {
				require.Equal(t, before, everything(db))
			}
		})
	}
}

func TestAnAccountThatMayNotDropRootsProcedureIsToldSoAndChangesNothing(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "COMMENT 'ours'")
	account, before := db.As(documentedRights), everything(db)
	plan := check(t, account)
	require.Equal(t, before, everything(db))
	if db.MariaDB() || strings.HasPrefix(db.Value("SELECT VERSION()"), "5.") {
		require.NoError(t, plan.Obstacle)
		require.NoError(t, ways[1](t, account))
		return
	}
	const cure = "root: migrate as .* SYSTEM_USER"
	require.Regexp(t, cure, plan.Obstacle)
	for _, install := range ways {
		require.Regexp(t, cure, install(t, account))
	}
	require.Equal(t, before, everything(db))

	// SQL cannot see that another account is a system account, so the DROP itself fails.
	db.Run("GRANT SYSTEM_USER ON *.* TO " + ownerOf(db, "ALL").Config.User)
	before = everything(db)
	for _, install := range ways {
		require.ErrorContains(t, install(t, account), "SYSTEM_USER")
	}
	require.Equal(t, before, everything(db))
}

func TestCheckWarnsOfWhatWouldBreakThoughUpSucceeds(t *testing.T) {
	t.Parallel()
	db, _ := altered(t, stats+"CREATE VIEW busy AS SELECT n FROM stats JOIN $t ON name = target_id")
	plan := check(t, db)
	require.NoError(t, plan.Obstacle)
	require.Regexp(t, "view busy .*COLLATE", plan.Warnings)

	db = testdb.Empty(t).Install(partWay)
	db.Run("ALTER TABLE config_log_quartz ADD tenant INT NOT NULL")
	require.Regexp(t, "first lock fails.*tenant", check(t, db).Warnings)
}

//go:build install

package install

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

// recipe makes a table of the old recipe's shape, with a duplicate and a nameless row.
func recipe(t *testing.T, additions, options string) *testdb.Database {
	db := testdb.Empty(t)
	db.Session("SET sql_mode = '', timestamp = 1700000000", `CREATE TABLE config_log_quartz (
		id_key VARCHAR(128) NOT NULL, target_type VARCHAR(32),
		target_id VARCHAR(32), lock_date TIMESTAMP, expire_date TIMESTAMP, created_by VARCHAR(32), created_date TIMESTAMP,
		updated_by VARCHAR(32), updated_date TIMESTAMP`+additions+") "+options,
		`INSERT IGNORE INTO config_log_quartz (id_key, target_type, target_id, expire_date)
		VALUES (1, 't', 'a', '2037-01-01'), (2, 't', 'A', '2020-01-01'), (3, NULL, 'b', '2020-01-01')`)
	return db
}

func TestMendedMigrationsLeaveTheTablesThatTheReleasedOnesDid(t *testing.T) {
	describe := func(db *testdb.Database) (all []testdb.Row) {
		for _, table := range db.Rows(`SELECT table_name AS t FROM information_schema.tables
			WHERE table_schema = DATABASE() AND table_name NOT IN ('dblock_migrations', 'dblock_old_procedure') ORDER BY 1`) {
			all = append(append(all, db.Rows("SHOW CREATE TABLE "+table["t"])...), db.Rows("SELECT * FROM "+table["t"]+" ORDER BY 1")...)
		}
		return all
	}
	same := func(then, now *testdb.Database) {
		require.Equal(t, describe(released.Last.Install(t, then)), describe(now.Install(released.Last.Version)))
	}
	same(testdb.Empty(t), testdb.Empty(t))
	for _, variant := range [][2]string{
		{"", "CHARSET latin1"},
		{"", "ENGINE MyISAM"},
		{", PRIMARY KEY (id_key), note TEXT, INDEX (target_id)", "CHARSET utf8mb4"},
		{", PRIMARY KEY (target_type, target_id)", "COLLATE utf8mb4_bin"},
		{", id INT AUTO_INCREMENT PRIMARY KEY, UNIQUE (target_id, target_type)", "COLLATE utf8mb4_bin"},
	} {
		same(recipe(t, variant[0], variant[1]), recipe(t, variant[0], variant[1]))
	}
}

func TestADatabaseThatTheFirstReleaseLeftHalfWayCanBeFinished(t *testing.T) {
	halfWay := func(db *testdb.Database) {
		require.Error(t, exec.Command(released.First.Command(t), "migrate", "up", "--dsn", db.DSN()).Run())
	}
	finish := func(db *testdb.Database) {
		upgrade(t, db)
		require.Equal(t, "held", db.Rows("CALL proc_dm_acquire('t', 'a', 1000, NULL, NULL)")[0]["status"])
		require.Equal(t, "acquired", db.Rows("CALL proc_dm_acquire('t', 'new', 1000, NULL, NULL)")[0]["status"])
		require.Equal(t, "3", db.Value("SELECT COUNT(*) - 1 + (SELECT COUNT(*) FROM dblock_set_aside) FROM config_log_quartz"))
	}

	db := recipe(t, ", kind INT", "CHARSET latin1")
	halfWay(db)
	_, err := migrate.Up(t.Context(), db.DB)
	require.ErrorContains(t, err, "kind")
	db.Session("SET sql_mode = ''", "ALTER TABLE config_log_quartz CHANGE kind my_kind INT")
	finish(db)

	for _, setting := range db.Rows(`SHOW VARIABLES
		WHERE variable_name IN ('sql_require_primary_key', 'sql_generate_invisible_primary_key')`) {
		db := recipe(t, ", PRIMARY KEY (target_type, target_id)", "COLLATE utf8mb4_bin").With(setting["Variable_name"] + "=1")
		halfWay(db)
		finish(db)
	}
}

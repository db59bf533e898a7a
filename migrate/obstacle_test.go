package migrate_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// ways are the three ways of installing.
var ways = []func(*testing.T, *testdb.Database) error{
	func(t *testing.T, db *testdb.Database) error {
		_, err := migrate.Up(t.Context(), db.DB)
		return err
	},
	func(t *testing.T, db *testdb.Database) error {
		provider, err := goose.NewProvider(goose.DialectMySQL, db.DB, migrations.FS,
			goose.WithTableName("dblock_migrations"), goose.WithDisableGlobalRegistry(true))
		require.NoError(t, err)
		_, err = provider.Up(t.Context())
		return err
	},
	scriptFrom(0),
}

func scriptFrom(version int64) func(*testing.T, *testdb.Database) error {
	return func(t *testing.T, db *testdb.Database) error {
		if output, err := runScriptFrom(t, db, version); err != nil {
			return errors.New(output)
		}
		return nil
	}
}

func check(t *testing.T, db *testdb.Database) migrate.Plan {
	t.Helper()
	plan, err := migrate.Check(t.Context(), db.DB)
	require.NoError(t, err)
	return plan
}

// everything describes all that a database has, but for its version table.
func everything(db *testdb.Database) []testdb.Row {
	all := db.Rows(`SELECT routine_name, routine_definition, routine_comment, created, last_altered FROM information_schema.routines
		WHERE routine_schema = DATABASE() ORDER BY 1`)
	for _, table := range db.Rows(`SELECT table_name AS t FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_name <> 'dblock_migrations' ORDER BY 1`) {
		shown := db.Rows("SHOW CREATE TABLE " + table["t"])[0]
		// After any ALTER, MySQL 8 names the tablespace that the table was in all along.
		shown["Create Table"] = strings.Replace(shown["Create Table"], " /*!50100 TABLESPACE `innodb_system` */", "", 1)
		all = append(append(all, shown), db.Rows("SELECT * FROM "+table["t"])...)
	}
	return all
}

// altered is the old recipe with two rows for one name, after a user's own statements.
func altered(t *testing.T, statements string) (*testdb.Database, *testdb.Session) {
	db := testdb.Empty(t)
	db.Run("ALTER DATABASE CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
	s := db.Session("SET sql_mode = ''", oldTable, oldProcedure)
	lock(s, "held")
	s.Run("INSERT INTO config_log_quartz (id_key, target_type, target_id) VALUES ('twin', 't', 'held')")
	for statement := range strings.SplitSeq(statements, ";;") {
		s.Run(strings.ReplaceAll(statement, "$t", "config_log_quartz"))
	}
	return db, s
}

const (
	noTwin  = "DELETE FROM $t WHERE id_key = 'twin';;"
	ownFile = "/*!50700 ALTER TABLE $t TABLESPACE innodb_file_per_table */;;"
	counter = "ALTER TABLE $t ADD id INT AUTO_INCREMENT PRIMARY KEY;;"
	child   = `CREATE TABLE notes (id INT, CONSTRAINT of_lock FOREIGN KEY (id) REFERENCES $t (id) ON DELETE CASCADE);;
		INSERT INTO notes SELECT id FROM $t`
	stats = "CREATE TABLE stats (name VARCHAR(32), n INT);;"
)

func TestAnObstacleIsNamedAndNothingIsTouched(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ change, message string }{
		"columns of our names":  {"ALTER TABLE $t ADD Owner VARCHAR(9) NOT NULL DEFAULT 'it''s', ADD grant_state INT", "ALTER TABLE.* my_Owner"},
		"column of our prefix":  {"ALTER TABLE $t ADD dblock_zone INT", "ALTER TABLE.* my_dblock_zone"},
		"columns with no value": {"ALTER TABLE $t ADD tenant INT NOT NULL, ADD note TEXT NOT NULL", "tenant.*ALTER TABLE"},
		"the same in MyISAM":    {"ALTER TABLE $t ADD tenant CHAR(3) NOT NULL, ENGINE MyISAM", "tenant.*ALTER TABLE"},
		"partitions":            {ownFile + "ALTER TABLE $t PARTITION BY KEY (id_key) PARTITIONS 2", "REMOVE PARTITIONING"},
		"key to a duplicate":    {counter + child, "notes.*DROP FOREIGN KEY.*of_lock"},
		"key to id_key": {noTwin + `ALTER TABLE $t ADD PRIMARY KEY (id_key);;
			CREATE TABLE notes (k VARCHAR(128), CONSTRAINT of_key FOREIGN KEY (k) REFERENCES $t (id_key))`, "DROP FOREIGN KEY.*of_key"},
		"missing column":  {"ALTER TABLE $t DROP created_date", "created_date"},
		"too wide a row":  {"ALTER TABLE $t ADD wide VARCHAR(15000)", "Row size too large"},
		"too long a text": {"ALTER TABLE $t MODIFY created_by TEXT;; UPDATE $t SET created_by = REPEAT('x', 200)", "created_by"},
		"keys that clash": {`ALTER TABLE $t MODIFY id_key VARCHAR(128) COLLATE utf8mb4_bin NOT NULL PRIMARY KEY;;
			INSERT INTO $t (id_key, target_type, target_id) VALUES ('k', 't', 'a'), ('K', 't', 'b')`, "unique key"},
		"trigger against deleting": {`CREATE TRIGGER keep BEFORE DELETE ON $t FOR EACH ROW
			SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'rows stay'`, "rows stay"},
		"trigger that compares": {stats + `CREATE TRIGGER tally AFTER UPDATE ON $t FOR EACH ROW BEGIN
			IF NEW.lock_date > 0 THEN UPDATE stats SET n = n + 1 WHERE name = NEW.target_id; END IF; END`, "trigger tally.*COLLATE"},
		"view": {"RENAME TABLE $t TO locks;; CREATE VIEW $t AS SELECT * FROM locks", "is a view"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, s := altered(t, c.change)
			before := everything(db)
			obstacle := check(t, db).Obstacle
			require.Regexp(t, c.message, obstacle)
			for _, install := range ways {
				err := install(t, db)
				require.Regexp(t, c.message, err)
				require.NotContains(t, err.Error(), "safe to run again")
			}
			require.Equal(t, before, everything(db))
			require.NotEqual(t, testdb.Null, lock(s, "new"))

			if cure := regexp.MustCompile(`(SET sql_mode|ALTER TABLE).*`).FindString(obstacle.Error()); cure != "" {
				client := db.Tool("mysql", "--execute="+cure)
				output, err := client.CombinedOutput()
				require.NoError(t, err, "%s: %s", cure, output)
				db.Install(partWay)
				require.Equal(t, testdb.Null, lock(s, "held"))
				require.NotEqual(t, testdb.Null, lock(s, "newer"))
			}
		})
	}
}

func TestWhatIsNoObstacleIsAdoptedAndKept(t *testing.T) {
	t.Parallel()
	for i, c := range []struct{ change, query, want string }{
		{noTwin + counter + child, "SELECT COUNT(*) FROM notes JOIN config_log_quartz USING (id)", "1"},
		{`CREATE TABLE tenants (id INT PRIMARY KEY);; INSERT INTO tenants VALUES (7);;
			ALTER TABLE $t ADD tenant INT NOT NULL DEFAULT 7,
			ADD FOREIGN KEY (tenant) REFERENCES tenants (id)`, "SELECT SUM(tenant) FROM config_log_quartz", "14"},
		{stats + `ALTER TABLE $t ADD tenant INT NOT NULL DEFAULT 0;;
			CREATE TRIGGER audit AFTER INSERT ON $t FOR EACH ROW
			INSERT INTO stats VALUES (NEW.target_id, 1)`, "SELECT GROUP_CONCAT(name) FROM stats", "new"},
		{"ALTER TABLE $t ADD size INT AS (LENGTH(target_id)), ADD INDEX (size)", "SELECT SUM(size) FROM config_log_quartz", "7"},
		{ownFile + "ALTER TABLE $t PARTITION BY KEY (target_id) PARTITIONS 2", "SELECT COUNT(*) FROM dblock_set_aside", "1"},
		{`ALTER TABLE $t ADD my_row_id INT AUTO_INCREMENT PRIMARY KEY;;
			CREATE VIEW locks AS SELECT * FROM $t`, "SELECT COUNT(my_row_id) FROM locks", "2"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			db, s := altered(t, c.change)
			require.NoError(t, ways[i%len(ways)](t, db))
			require.Equal(t, testdb.Null, lock(s, "held"))
			require.NotEqual(t, testdb.Null, lock(s, "new"))
			require.Equal(t, c.want, db.Value(c.query))
		})
	}
}

func TestAnOrdinaryAccountAdoptsWhereTheServerDemandsPrimaryKeys(t *testing.T) {
	t.Parallel()
	server := testdb.Private(t)
	admin := server.Empty(t)
	settings := admin.Rows(`SHOW GLOBAL VARIABLES WHERE variable_name IN
		('sql_require_primary_key', 'sql_generate_invisible_primary_key', 'innodb_force_primary_key')`) // MySQL 5.7 has none
	for _, setting := range settings {
		const onNames = "MODIFY target_id VARCHAR(32) COLLATE utf8mb4_bin, ADD PRIMARY KEY (target_type, target_id)"
		for i, key := range []string{"", "ENGINE MyISAM", onNames} {
			t.Run(setting["Variable_name"]+" "+key, func(t *testing.T) {
				db := server.Empty(t)
				s := db.Session("SET sql_mode = ''", oldTable+" CHARSET utf8mb4", "ALTER TABLE config_log_quartz "+key, oldProcedure,
					"INSERT INTO config_log_quartz (id_key, target_type, target_id) VALUES (1, 't', 'JOB'), (2, 't', 'other')",
					"INSERT INTO config_log_quartz (id_key, target_type, target_id, expire_date) VALUES (3, 't', 'job', NOW() + INTERVAL 1 HOUR)")
				owner := ownerOf(db, documentedRights)
				db.SetGlobal(setting["Variable_name"], "1")
				require.NoError(t, ways[i](t, owner))
				require.Equal(t, "1", db.Value("SELECT id_key FROM dblock_set_aside"))
				require.Equal(t, testdb.Null, lock(s, "Job"))
				require.NotEqual(t, testdb.Null, lock(s, "new"))
			})
		}
	}
}

// No such server is at hand, so the migration asks this one for a variable that it lacks.
func TestAMariaDBWithoutSnapshotIsolationIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "")
	known, err := sqltext.Migrations(migrations.FS)
	require.NoError(t, err)
	before := everything(db)
	db.SetMaxOpenConns(2) // the other is the session that made the recipe
	for _, statement := range known[0].Statements {
		const probe = "/*M!101108 SET STATEMENT innodb_snapshot_isolation = OFF FOR */ DO 0"
		statement = strings.Replace(statement, probe, "SET no_such_variable = OFF", 1)
		if _, err = db.ExecContext(t.Context(), statement); err != nil {
			break
		}
	}
	require.ErrorContains(t, err, "11.4.2 or later")
	require.Equal(t, before, everything(db))
}

// A foreign key from a database that the account cannot see is beyond the rehearsal.
func TestUpPutsTheOldProcedureBackAfterAFailureThatItCouldNotForesee(t *testing.T) {
	t.Parallel()
	other := testdb.Empty(t)
	db, s := altered(t, noTwin+"ALTER TABLE $t ADD PRIMARY KEY (id_key)")
	other.Run("CREATE TABLE notes (k VARCHAR(128), FOREIGN KEY (k) REFERENCES " +
		db.Config.DBName + ".config_log_quartz (id_key)) COLLATE utf8mb4_general_ci")
	t.Cleanup(func() { other.Run("DROP TABLE notes") })

	result, err := migrate.Up(t.Context(), ownerOf(db, documentedRights).DB)
	require.ErrorContains(t, err, "cannot finish until this is mended")
	require.Contains(t, result.Warnings, "the old proc_dm_lock had been dropped, and has been put back")
	require.Equal(t, testdb.Null, lock(s, "held"))
	require.NotEqual(t, testdb.Null, lock(s, "new"))
}

func TestManyDuplicatesAreSetAsideWithTheUsersColumns(t *testing.T) {
	t.Parallel()
	db, s := altered(t, `ALTER TABLE $t ADD note INT;; DELETE FROM $t;;
		INSERT INTO $t (id_key, target_type, target_id, note) VALUES ('a', 't', 0, 0)`)
	for n := 1; n < 1<<13; n *= 2 {
		s.Run("INSERT INTO config_log_quartz (id_key, target_type, target_id, note) SELECT '', 't', 0, note + ? FROM config_log_quartz", n)
	}
	s.Run("UPDATE config_log_quartz SET target_id = note % 4096, id_key = IF(note % 4096 < 3, 'tied', note), lock_date = '2020-01-01'")
	require.EqualValues(t, 4096, up(t, db).SetAside)
	require.Equal(t, "8192", db.Value(`SELECT COUNT(DISTINCT note)
		FROM (SELECT note FROM config_log_quartz UNION ALL SELECT note FROM dblock_set_aside) notes`))
}

//go:build install

package install

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func upgrade(t *testing.T, db *testdb.Database) {
	t.Helper()
	_, err := migrate.Up(t.Context(), db.DB)
	require.NoError(t, err)
}

func today(t *testing.T) string {
	bin := t.TempDir()
	run(t, testdb.Root(), "go", "build", "-o", bin, "./cmd/dblock")
	return filepath.Join(bin, "dblock")
}

// earlier builds testdata/earlier, as a module of its own, against the dblock in source.
func earlier(t *testing.T, source string) string {
	app := t.TempDir()
	require.NoError(t, os.CopyFS(app, os.DirFS("testdata/earlier")))
	sums, err := os.ReadFile(filepath.Join(source, "go.sum"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(app, "go.sum"), sums, 0o644))
	run(t, app, "go", "mod", "init", "example.com/earlier")
	run(t, app, "go", "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+source)
	run(t, app, "go", "build", "-mod=mod")
	return filepath.Join(app, "earlier")
}

func TestAProgramWrittenForTheLastReleaseBehavesTheSame(t *testing.T) {
	then, now := earlier(t, released.Source(t)), earlier(t, testdb.Root())
	want := run(t, ".", then, "tour", testdb.Empty(t).DSN())
	require.Contains(t, want, "job/often succeeded")
	require.Equal(t, want, run(t, ".", then, "tour", testdb.Migrated(t).DSN()), "its old build, on today's schema")
	require.Equal(t, want, run(t, ".", now, "tour", testdb.Empty(t).DSN()), "built against today's module")
}

func TestWhatTheLastReleaseStoredOpensWhole(t *testing.T) {
	db, then := testdb.Empty(t), released.Command(t)
	released.Install(t, db)
	t.Setenv("DBLOCK_DSN", db.DSN())
	run(t, ".", then, "run", "café/🔒", "--tick", "2020-01-01T00:00:00Z", "--", "true")
	require.Error(t, exec.Command(then, "run", "café/🔒", "--tick", "2020-01-02T00:00:00Z", "--", "false").Run())
	run(t, ".", then, "pause", "paused", "--reason", "it's off")
	db.Run("CALL proc_dm_lock('t', 'classic', 60, @until)")
	token := db.Rows("CALL proc_dm_begin_run('t', 'running', 1000, 3600000, 'web-1', 'request', 1)")[0]["token"]

	list := func(dblock string) (all []map[string]any) {
		for _, command := range []string{"status", "history"} {
			var rows []map[string]any
			require.NoError(t, json.Unmarshal([]byte(run(t, ".", dblock, command, "--json")), &rows))
			all = append(all, rows...)
		}
		return all
	}
	want := list(then)
	require.Len(t, want, 7)
	upgrade(t, db)
	for _, dblock := range []string{then, today(t)} {
		got := list(dblock)
		require.Len(t, got, len(want))
		for i, row := range want {
			delete(row, "now_ms")
			require.Subset(t, got[i], row)
		}
	}
	require.Equal(t, "renewed", db.Rows("CALL proc_dm_renew('t', 'running', ?, 1000)", token)[0]["status"])

	before := db.Schema()
	run(t, ".", then, "migrate", "up")
	require.Equal(t, before, db.Schema())
	require.Equal(t, "ran\n", run(t, ".", then, "run", "new", "--", "echo", "ran"))
}

func TestNoLeaseAndNoTickIsLostInAnUpgrade(t *testing.T) {
	db := testdb.Empty(t)
	released.Install(t, db)
	db.Run("CREATE TABLE ticks (id SERIAL PRIMARY KEY, n BIGINT)")
	var complaints strings.Builder
	node := exec.CommandContext(t.Context(), earlier(t, released.Source(t)), "load", db.DSN())
	node.Stderr = &complaints
	input, err := node.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, node.Start())
	awaitTicks := func() {
		enough := db.Rows("SELECT COUNT(*) + 20 AS n FROM ticks")[0].Int("n")
		require.Eventually(t, func() bool { return db.Rows("SELECT COUNT(*) AS n FROM ticks")[0].Int("n") >= enough }, 2*time.Minute, 20*time.Millisecond)
	}

	awaitTicks()
	upgrade(t, db)
	awaitTicks()
	require.NoError(t, input.Close())
	require.NoError(t, node.Wait(), &complaints)
	require.Equal(t, "1", db.Value("SELECT COUNT(*) = MAX(n) AND COUNT(*) = COUNT(DISTINCT n) FROM ticks"), "each tick ran, once")
}

// recipe makes a table of the old recipe's shape, with a duplicate and a nameless row.
func recipe(t *testing.T, additions, options string) *testdb.Database {
	db := testdb.Empty(t)
	db.Session("SET sql_mode = '', timestamp = 1700000000", `CREATE TABLE config_log_quartz (id_key VARCHAR(128) NOT NULL, target_type VARCHAR(32),
		target_id VARCHAR(32), lock_date TIMESTAMP, expire_date TIMESTAMP, created_by VARCHAR(32), created_date TIMESTAMP,
		updated_by VARCHAR(32), updated_date TIMESTAMP`+additions+") "+options,
		`INSERT IGNORE INTO config_log_quartz (id_key, target_type, target_id, expire_date)
		VALUES (1, 't', 'a', '2037-01-01'), (2, 't', 'A', '2020-01-01'), (3, NULL, 'b', '2020-01-01')`)
	return db
}

func TestTheMendedMigrationLeavesTheTablesThatTheReleasedOneDid(t *testing.T) {
	describe := func(db *testdb.Database) (all []testdb.Row) {
		for _, table := range db.Rows("SELECT table_name AS t FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name <> 'dblock_migrations' ORDER BY 1") {
			all = append(append(all, db.Rows("SHOW CREATE TABLE "+table["t"])...), db.Rows("SELECT * FROM "+table["t"]+" ORDER BY 1")...)
		}
		return all
	}
	same := func(then, now *testdb.Database) {
		released.Install(t, then)
		require.Equal(t, describe(then), describe(now.Install(released.Version)))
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

func TestADatabaseThatTheLastReleaseLeftHalfWayCanBeFinished(t *testing.T) {
	halfWay := func(db *testdb.Database) {
		require.Error(t, exec.Command(released.Command(t), "migrate", "up", "--dsn", db.DSN()).Run())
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

	for _, setting := range db.Rows("SHOW VARIABLES WHERE variable_name IN ('sql_require_primary_key', 'sql_generate_invisible_primary_key')") {
		db := recipe(t, ", PRIMARY KEY (target_type, target_id)", "COLLATE utf8mb4_bin").With(setting["Variable_name"] + "=1")
		halfWay(db)
		finish(db)
	}
}

func TestAnyReleaseRecognisesWhatTheUsersOwnGooseInstalled(t *testing.T) {
	db, dir, dblock := testdb.Empty(t), t.TempDir(), today(t)
	t.Setenv("DBLOCK_DSN", db.DSN())
	run(t, dir, os.Getenv("DBLOCK_TEST_GOOSE"), "create", "shop", "sql")
	run(t, dir, dblock, "migrate", "export", ".")
	run(t, dir, os.Getenv("DBLOCK_TEST_GOOSE"), "mysql", db.DSN(), "up")

	before := db.Schema()
	require.Subset(t, before, testdb.Migrated(t).Schema())
	run(t, dir, dblock, "doctor")
	require.Equal(t, "the schema is up to date\n", run(t, dir, dblock, "migrate", "up"))
	run(t, dir, released.Command(t), "migrate", "up")
	require.Equal(t, before, db.Schema())
}

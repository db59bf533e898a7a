//go:build linux

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestTenNodesMigrateAtOnceAndOnlyDropDataDropsRows(t *testing.T) {
	t.Parallel()
	h := newHost(t).on(testdb.Empty(t))
	require.Regexp(t, `^pending 00001_(?s).*schema version 0 of \d+: run "dblock migrate up"`, h.ok("migrate", "status"))
	require.Empty(t, h.db.Rows("SHOW TABLES"))

	var nodes []*running
	for range 10 {
		nodes = append(nodes, h.start("migrate", "up"))
	}
	var printed string
	for _, node := range nodes {
		r := node.wait()
		require.Equal(t, result{stdout: r.stdout}, r)
		printed += r.stdout
	}
	require.Equal(t, 1, strings.Count(printed, "applied 00001_"), printed)
	require.Regexp(t, `^applied 00001_(?s).*is up to date`, h.ok("migrate", "status"))

	h.db.Run("CALL proc_dm_pause('job', 'kept', 'upgrade')")
	h.fails("keep-lock", "migrate", "down", "--keep-lock", "--drop-data")
	require.Contains(t, h.ok("migrate", "down", "--keep-lock"), "go on working")
	require.Contains(t, h.ok("migrate", "status"), "lock only")
	require.Regexp(t, `(?s)keep their rows.*proc_dm_lock.* will now fail.*--keep-lock`, h.ok("migrate", "down"))
	require.Equal(t, "kept", h.db.Value("SELECT target_id FROM config_log_quartz"))
	require.Empty(t, h.db.Rows("SHOW PROCEDURE STATUS WHERE Db = DATABASE()"))
	require.Contains(t, h.ok("migrate", "down", "--drop-data"), "tables are gone")
	require.Empty(t, h.db.Rows("SHOW TABLES"))
}

func TestTheScriptNeedsNoDatabaseAndMigrateUpFollowsIt(t *testing.T) {
	t.Parallel()
	h, db := newHost(t), testdb.Empty(t)
	client := db.Tool("mysql", "--comments")
	client.Stdin = strings.NewReader(h.ok("migrate", "script"))
	printed, err := client.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	require.Equal(t, "the schema is up to date\n", h.on(db).ok("migrate", "up"))
}

func TestMigrateLeavesANewerSchemaAloneAndSaysSo(t *testing.T) {
	h := setUp(t)
	h.db.Run("INSERT INTO dblock_migrations (version_id, is_applied) VALUES (9999, TRUE)")
	before := h.db.Schema()

	r := h.run("migrate", "up")
	require.Zero(t, r.status)
	require.Contains(t, r.stderr, "newer than this release")
	require.Contains(t, h.ok("migrate", "status"), "schema version 9999 is newer")
	h.fails("newer than this release", "migrate", "down", "--drop-data")
	require.Equal(t, before, h.db.Schema())
}

func TestMigrateUpReportsTheRowsThatItSetsAside(t *testing.T) {
	t.Parallel()
	h := newHost(t).on(testdb.Empty(t))
	h.db.Run(`CREATE TABLE config_log_quartz (id_key VARCHAR(40), target_type VARCHAR(128), target_id VARCHAR(128),
		lock_date TIMESTAMP NULL, expire_date TIMESTAMP NULL,
		created_by VARCHAR(100), created_date TIMESTAMP NULL, updated_by VARCHAR(100), updated_date TIMESTAMP NULL)`)
	h.db.Run("INSERT INTO config_log_quartz (id_key, target_type, target_id) VALUES (1, 'a', 'b'), (2, 'a', 'b'), (3, NULL, 'b')")
	require.Regexp(t, `dblock_set_aside .*: 2\n`, h.ok("migrate", "up"))
}

func TestRunOnAnUnmigratedDatabaseSaysWhatToRun(t *testing.T) {
	t.Parallel()
	h := newHost(t).on(testdb.Empty(t))
	message := `dblock: proc_dm_begin_run is not installed in database "` + h.db.Config.DBName + `": run "dblock migrate up"` + "\n"
	require.Equal(t, result{exitFailure, "", message}, h.run("run", "job", "--wait", "--", "echo", "ran"))
}

func TestMigrateCheckSaysWhatUpWouldDoAndExits1IfItWouldFail(t *testing.T) {
	t.Parallel()
	h := newHost(t).on(testdb.Empty(t))
	h.db.Run(`CREATE TABLE config_log_quartz (id_key VARCHAR(40), target_type VARCHAR(32), target_id VARCHAR(32), owner INT,
		lock_date TIMESTAMP NULL, expire_date TIMESTAMP NULL,
		created_by VARCHAR(32), created_date TIMESTAMP NULL, updated_by VARCHAR(32), updated_date TIMESTAMP NULL)`)
	h.db.Run("INSERT INTO config_log_quartz (id_key, target_type, target_id) VALUES (1, 'a', 'b'), (2, 'a', 'b')")
	r := h.run("migrate", "check")
	require.Equal(t, 1, r.status)
	require.Regexp(t, "would fail: .*ALTER TABLE.* owner", r.stdout)

	h.db.Run("ALTER TABLE config_log_quartz DROP owner")
	require.Regexp(t, `^would apply 00001_(?s).*dblock_set_aside .*: 1\nnothing was found`, h.ok("migrate", "check"))
	require.Len(t, h.db.Rows("SHOW TABLES"), 1)
}

func TestMigrateExportNeedsNoDatabase(t *testing.T) {
	t.Parallel()
	h, dir := newHost(t), t.TempDir()
	require.Contains(t, h.ok("migrate", "export", dir), "wrote "+dir+"/00001_dblock_1_tables.sql\n")
	require.Equal(t, "the folder has all of dblock's migrations\n", h.ok("migrate", "export", dir))
	h.fails("not a directory", "migrate", "export", dir+"/00001_dblock_1_tables.sql")
}

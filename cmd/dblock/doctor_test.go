//go:build linux

package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// diagnosis is what "dblock doctor" printed.
type diagnosis struct {
	t *testing.T
	result
}

// diagnose runs the doctor, whose exit status must say whether a check failed.
func (h host) diagnose() diagnosis {
	h.t.Helper()
	r := h.run("doctor")
	require.Empty(h.t, r.stderr)
	require.Equal(h.t, min(strings.Count(r.stdout, "FAILED "), 1), r.status, r.stdout)
	return diagnosis{h.t, r}
}

// finds requires a line for the check at this level, with the texts in their order.
func (d diagnosis) finds(level, check string, texts ...string) diagnosis {
	d.t.Helper()
	pattern := "(?m)^" + level + " +" + check + " "
	for _, text := range texts {
		pattern += ".*" + regexp.QuoteMeta(text)
	}
	require.Regexp(d.t, pattern, d.stdout)
	return d
}

func (d diagnosis) passes() diagnosis {
	d.t.Helper()
	require.Zero(d.t, d.status, d.stdout)
	return d
}

// reinstallByScript is the cure that the doctor gives for a definer that is gone.
func (h host) reinstallByScript() {
	h.t.Helper()
	client := h.db.Tool("mysql", "--comments")
	client.Stdin = strings.NewReader(h.ok("migrate", "script"))
	output, err := client.CombinedOutput()
	require.NoError(h.t, err, "%s", output)
}

const reinstallCure = "dblock migrate script | mysql"

func TestDoctorPassesASoundInstallationAndSaysWhatItCouldNotCheck(t *testing.T) {
	h := setUp(t)
	h.leaseFor("report/daily", "web1")
	before := h.db.Rows("SELECT * FROM config_log_quartz")
	for _, db := range []*testdb.Database{h.db, h.db.With("autocommit=0&parseTime=true&charset=latin1&sql_mode=%27ANSI%27")} {
		d := h.on(db).diagnose().passes()
		for _, check := range strings.Fields("server schema procedures definer grants read-only binlog cluster blocked clock jobs") {
			d.finds("ok", check)
		}
		require.NotContains(t, d.stdout, "not checked")
	}
	require.Equal(t, before, h.db.Rows("SELECT * FROM config_log_quartz"))

	h.on(h.db.As("EXECUTE")).diagnose().passes().
		finds("not checked", "schema", "needs SELECT on dblock_migrations").
		finds("not checked", "procedures", "their definer or an administrator").
		finds("not checked", "cluster", "needs REPLICATION CLIENT").
		finds("not checked", "cluster", "needs PROCESS").
		finds("not checked", "blocked", "needs SELECT on config_log_quartz").
		finds("ok", "definer").finds("ok", "grants").finds("ok", "read-only").finds("ok", "clock")

	// Tables that an account cannot see are not missing.
	partial := h.db.As("EXECUTE")
	h.db.Run("GRANT SELECT ON dblock_migrations TO " + partial.Config.User)
	h.on(partial).diagnose().passes().finds("not checked", "schema", "config_log_quartz")

	h.on(h.db.As("SELECT")).diagnose().finds("FAILED", "grants", "GRANT EXECUTE")
	h.on(h.db.With(fmt.Sprint("timestamp=", time.Now().Add(time.Hour).Unix()))).diagnose().passes().
		finds("warning", "clock", "behind", "NTP")
}

func TestDoctorFindsWhatIsWrongWithTheSchema(t *testing.T) {
	h := setUp(t)
	h.db.Run("INSERT INTO dblock_migrations (version_id, is_applied) VALUES (999, TRUE)")
	h.diagnose().passes().finds("warning", "schema", "999 is newer", "upgrade dblock")
	h.db.Run("ALTER PROCEDURE proc_dm_prune COMMENT 'dblock schema 999'")
	h.diagnose().passes().finds("not checked", "procedures", "newer release")
	h.db.Run("DROP PROCEDURE proc_dm_prune")

	h.db.Run("DELETE FROM dblock_migrations WHERE version_id > 1")
	h.db.Run("ALTER TABLE dblock_runs DROP PRIMARY KEY")
	h.diagnose().finds("FAILED", "schema", "version 1 is behind", "dblock migrate up").
		finds("FAILED", "schema", "dblock_runs has lost its primary key")

	h.db.Run("ALTER TABLE dblock_runs ENGINE = MyISAM")
	h.diagnose().finds("FAILED", "schema", "MyISAM", "ALTER TABLE dblock_runs ENGINE = InnoDB")

	h.db.Run("DROP TABLE dblock_runs")
	h.ok("migrate", "up")
	h.diagnose().passes()

	h.db.Run("DROP TABLE dblock_runs")
	h.db.Run("DROP PROCEDURE proc_dm_renew")
	h.db.Run("DROP PROCEDURE proc_dm_now")
	h.db.Run("CREATE PROCEDURE proc_dm_now() BEGIN SELECT 0 AS now_ms; END")
	h.db.Run("ALTER PROCEDURE proc_dm_guard SQL SECURITY INVOKER")
	h.diagnose().finds("FAILED", "schema", "dblock_runs is missing", "dblock migrate up").
		finds("FAILED", "procedures", "missing", ": proc_dm_renew:", "dblock migrate up").
		finds("FAILED", "procedures", "altered", ": proc_dm_guard:", "dblock migrate up").
		finds("FAILED", "procedures", "not made by dblock", ": proc_dm_now:", "dblock migrate up")
	h.ok("migrate", "up")
	h.diagnose().passes()

	h.db.Run("ALTER TABLE config_log_quartz DROP COLUMN last_success_at")
	h.on(h.db.As("EXECUTE")).diagnose().finds("FAILED", "schema", "last_success_at", "undo that change")
}

func TestDoctorChangesNothingThroughAProcedureThatIsNotOurs(t *testing.T) {
	t.Parallel()
	h := newHost(t).on(testdb.Empty(t))
	h.db.Run("CREATE TABLE calls (n INT)")
	h.db.Run(`CREATE PROCEDURE proc_dm_lock(t TEXT, id TEXT, minutes INT, OUT until_ DATETIME)
		BEGIN START TRANSACTION; INSERT INTO calls VALUES (1); COMMIT; END`)
	h.diagnose().finds("FAILED", "schema", "not installed", "dblock migrate up").finds("not checked", "blocked")
	require.Equal(t, "0", h.db.Value("SELECT COUNT(*) FROM calls"))
}

func TestDoctorFindsADefinerThatIsGoneOrLacksRights(t *testing.T) {
	t.Parallel()
	h := newHost(t).on(testdb.Empty(t))
	definer, caller := h.db.As("ALL"), h.on(h.db.As("EXECUTE"))
	h.on(definer).ok("migrate", "up")

	h.db.Run(fmt.Sprintf("REVOKE INSERT ON %s.* FROM %s", h.db.Config.DBName, definer.Config.User))
	caller.diagnose().finds("FAILED", "definer", "lacks rights", "INSERT", "grant it")

	h.db.Run("DROP USER " + definer.Config.User)
	h.diagnose().finds("FAILED", "definer", "is missing", definer.Config.User, reinstallCure)
	caller.diagnose().finds("FAILED", "definer", "is missing", reinstallCure)
	h.reinstallByScript()
	caller.diagnose().passes()
}

func TestDoctorNamesTheConnectionThatBlocksALock(t *testing.T) {
	h := setUp(t)
	h.leaseFor("report/weekly", "web1")
	holder := h.leaseFor("report/daily", "web1")
	h.db.Session("BEGIN", "SELECT * FROM config_log_quartz") // an open transaction that blocks nobody
	stalled := h.db.Session("BEGIN", fmt.Sprintf("CALL proc_dm_guard('report', 'daily', %d)", holder.Token()))

	reader := h.on(h.db.As("SELECT, EXECUTE")).start("doctor")
	h.diagnose().finds("FAILED", "blocked", "connection "+stalled.ID+" ", `the lock "report/daily"`, "KILL "+stalled.ID+",")
	diagnosis{t, reader.wait()}.finds("FAILED", "blocked", "SHOW PROCESSLIST", "PROCESS")

	stalled.HangUp()
	h.diagnose().passes().finds("ok", "blocked")
}

func TestDoctorFindsTheTableLockOfADump(t *testing.T) {
	h := setUp(t)
	h.db.Session("LOCK TABLES config_log_quartz READ")
	h.diagnose().finds("FAILED", "blocked", "table lock", "KILL")
}

func TestDoctorFindsAServerThatIsReadOnlyOrForgetful(t *testing.T) {
	h := newHost(t).on(testdb.Migrated(t))
	h.db.SetGlobal("innodb_flush_log_at_trx_commit", "1")
	h.db.SetGlobal("sync_binlog", "1")
	h.diagnose().passes().finds("ok", "durability")

	caller := h.on(h.db.As("SELECT, EXECUTE"))
	h.db.SetGlobal("innodb_flush_log_at_trx_commit", "2")
	h.db.SetGlobal("read_only", "1")
	d := caller.diagnose().finds("FAILED", "read-only", "connect to the primary").
		finds("warning", "durability", "innodb_flush_log_at_trx_commit is 2", "set it to 1")
	require.Equal(t, 1, strings.Count(d.stdout, "FAILED"), d.stdout)
}

func TestDoctorFindsAReader(t *testing.T) {
	t.Parallel()
	d := newHost(t).on(testdb.Reader(t, nil)).diagnose().finds("FAILED", "read-only", "innodb_read_only", "writer endpoint")
	require.Equal(t, 1, strings.Count(d.stdout, "FAILED"), d.stdout)
}

func TestDoctorFindsABinaryLogThatRefusesOurWrites(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, "--log-bin=binlog", "--server-id=1", "--binlog-format=STATEMENT").Migrated(t)
	h := newHost(t).on(db)
	h.diagnose().passes().finds("ok", "binlog")
	db.Session().Run("CALL proc_dm_acquire('t', 'x', 1000, NULL, NULL)")

	db.Run("SET GLOBAL TRANSACTION ISOLATION LEVEL READ COMMITTED")
	db.At(db.Config.Addr).Session().Fails(1665, "CALL proc_dm_acquire('t', 'y', 1000, NULL, NULL)")
	d := h.diagnose().finds("FAILED", "binlog", "STATEMENT", "READ-COMMITTED", "1665", "ROW")
	require.Equal(t, 1, strings.Count(d.stdout, "FAILED"), d.stdout)

	db.Run("SET GLOBAL binlog_format = ROW")
	h.diagnose().passes()
	db.At(db.Config.Addr).Session().Run("CALL proc_dm_acquire('t', 'y', 1000, NULL, NULL)")
}

func TestDoctorSendsAnEarlierSchemaToMigrateUp(t *testing.T) {
	t.Parallel()
	h := newHost(t).on(testdb.Empty(t).Install(2))
	d := h.diagnose().finds("FAILED", "schema", "version 2 is behind", "dblock migrate up")
	require.NotRegexp(t, "migrate script|backup|GRANT", d.stdout)
	d = h.on(h.db.As("EXECUTE")).diagnose().finds("FAILED", "procedures", "dblock migrate up")
	require.NotRegexp(t, "migrate script|backup|GRANT", d.stdout)
}

func TestDoctorPassesALockOnlyInstall(t *testing.T) {
	t.Parallel()
	h := newHost(t).on(testdb.LockOnly(t))
	d := h.diagnose().passes().finds("ok", "schema", "lock only", "dblock migrate up").finds("ok", "procedures").finds("ok", "definer")
	require.NotContains(t, d.stdout, "not checked")
	require.Equal(t, "0", h.db.Value("SELECT COUNT(*) FROM config_log_quartz"))
	h.on(h.db.As("EXECUTE")).diagnose().passes().finds("ok", "schema", "lock only")

	classic := h.granted(leastGrants(t, "Classic caller")...)
	classic.diagnose().passes().finds("ok", "grants", "classic caller")
	h.db.Run(fmt.Sprintf("GRANT SELECT ON %s.* TO %s", h.db.Config.DBName, classic.db.Config.User))
	classic.diagnose().passes().finds("ok", "schema", "lock only")

	h.db.Run("RENAME TABLE dblock_lock_migrations TO dblock_migrations")
	h.diagnose().passes().finds("warning", "schema", "lock only", "version table", "dblock migrate up")
}

func TestDoctorFindsAProcedureThatWasCreatedOnAnotherServer(t *testing.T) {
	h := setUp(t)
	// A server resolves versioned comments as it creates a procedure, so MySQL 5.7 leaves out those for later ones.
	versioned := regexp.MustCompile(`(?s)/\*(!8|M!)\d+.*?\*/`)
	h.db.Session(sqltext.SetCreationMode, "DROP PROCEDURE proc_dm_node_claim",
		versioned.ReplaceAllString(installed.Wanted()["proc_dm_node_claim"], ""))
	if strings.HasPrefix(h.db.Value("SELECT VERSION()"), "5.7.") {
		h.diagnose().passes()
		return
	}
	h.diagnose().finds("FAILED", "procedures", "stale", ": proc_dm_node_claim:", "dblock migrate up")
	h.ok("migrate", "up")
	h.diagnose().passes()
}

func TestDoctorCountsFailedAndSkippedJobs(t *testing.T) {
	h := setUp(t)
	for name, command := range map[string]string{"fine": "true", "broken": "false", "passed-over": "true"} {
		h.run("run", name, "--schedule", "@yearly", "--zone", "UTC", "--", command)
	}
	h.db.Run(`UPDATE config_log_quartz SET dblock_skip_last_ms = last_tick_ms + 1, dblock_accounted_ms = last_tick_ms + 1
		WHERE target_id = 'passed-over'`)
	d := h.diagnose().passes().finds("warning", "jobs", "failed", ": job/broken:").finds("warning", "jobs", "skipped", ": job/passed-over:")
	require.NotRegexp(t, "job/fine|(?m)^ok +jobs", d.stdout)
}

func TestDoctorFindsJobsThatAreOverdueDriftingOrStuck(t *testing.T) {
	h := setUp(t)
	now := h.db.Rows("CALL proc_dm_now()")[0].Int("now_ms")
	const hour = 3_600_000
	for name, next := range map[string]int64{"fine": now + hour, "late": now - hour, "split": now + hour, "ahead": now + 3*hour} {
		h.leaseFor("job/"+name, "web1")
		h.db.Run(`UPDATE config_log_quartz SET dblock_schedule = '@hourly', dblock_zone = 'UTC', dblock_plan = '{}',
			dblock_wake_ms = ?, dblock_next_ms = ?, dblock_accounted_ms = ?
			WHERE target_id = ?`, next, next, next-hour, name)
	}
	for node := range 2 {
		h.db.Run("INSERT INTO dblock_nodes (node, owner, version, started_ms, seen_ms, jobs, running) "+
			"VALUES (?, 'web', '', 0, ?, 1, 0)", node, now+hour)
		h.db.Run("INSERT INTO dblock_node_jobs (target_type, target_id, node, job, since_ms, declared_ms, digest) "+
			"VALUES ('job', 'split', ?, 1, 0, 0, ?)", node, node)
	}
	h.leaseFor("job/undeclared", "web1")
	h.db.Run("UPDATE config_log_quartz SET last_tick_ms = ? WHERE target_id = 'undeclared'", now+hour)

	d := h.diagnose().finds("FAILED", "jobs", "31005", ": job/ahead, job/undeclared:", "unlock --force").
		finds("warning", "jobs", "overdue", "no live node: job/late:").finds("warning", "jobs", "drift", ": job/split:")
	require.NotContains(t, d.stdout, "job/fine")
}

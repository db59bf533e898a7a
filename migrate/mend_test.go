package migrate_test

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

// recreate installs a procedure as dblock would, but with a change to its text.
func recreate(db *testdb.Database, name, pattern, replacement string) {
	create := regexp.MustCompile(pattern).ReplaceAllString(installed.Wanted()[name], replacement)
	db.Session(sqltext.SetCreationMode, "DROP PROCEDURE "+name, create).HangUp()
}

// restamp makes procedures look like another release's.
func restamp(db *testdb.Database, version string, names ...string) {
	for _, name := range names {
		recreate(db, name, `END$`, "DO 0; END")
		db.Run("ALTER PROCEDURE " + name + " COMMENT 'dblock schema " + version + "'")
	}
}

// changes lists the procedures that are dropped or created while f works on db.
func changes(db *testdb.Database, f func(*testdb.Database)) []string {
	proxy, names := db.Proxy(), make(chan string, 100)
	changing := regexp.MustCompile(`PROCEDURE (?:IF EXISTS (proc_dm_\w+)|(proc_dm_\w+)\((?:\n|\)|IN))`)
	proxy.SetRule(func(request []byte) testdb.Fault {
		if match := changing.FindSubmatch(request); match != nil {
			names <- string(match[1]) + string(match[2])
		}
		return 0
	})
	f(proxy.Database)
	var changed []string
	for len(names) > 0 {
		changed = append(changed, <-names)
	}
	return slices.Compact(changed)
}

func TestUpReplacesTheProceduresThatDifferAndNoOther(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	want := db.Schema()
	require.Empty(t, changes(db, func(db *testdb.Database) { require.Zero(t, up(t, db)) }))

	restamp(db, "3", "proc_dm_cancel")
	db.Run("ALTER PROCEDURE proc_dm_guard SQL SECURITY INVOKER")
	db.Session("DROP PROCEDURE proc_dm_now", "CREATE PROCEDURE proc_dm_now() SELECT 0")
	stale := []string{"proc_dm_cancel", "proc_dm_guard", "proc_dm_now"}
	if !strings.HasPrefix(db.Value("SELECT VERSION()"), "5.") {
		recreate(db, "proc_dm_node_claim", `(?s)/\*M?!\d+ .*?\*/`, "") // as MySQL 5.7 stores it, or a client strips it
		stale = []string{"proc_dm_cancel", "proc_dm_guard", "proc_dm_node_claim", "proc_dm_now"}
	}
	caller := grantee(db, "proc_dm_cancel")
	grants := db.Rows("SHOW GRANTS FOR " + caller.Config.User)

	list := strings.Join(stale, ", ")
	require.Equal(t, []string{"these procedures are not this release's, and would be replaced: " + list}, check(t, db).Warnings)
	require.Equal(t, stale, changes(db, func(db *testdb.Database) {
		warning := "these procedures were not this release's, and have been replaced: " + list
		require.Equal(t, migrate.Result{Warnings: []string{warning}}, up(t, db))
	}))
	require.Equal(t, want, db.Schema())
	require.Equal(t, grants, db.Rows("SHOW GRANTS FOR "+caller.Config.User))
}

func TestUpGoesByTheStampOfAProcedureThatItCannotRead(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	require.Empty(t, changes(db.As("ALL"), func(db *testdb.Database) { require.Zero(t, up(t, db)) }))

	restamp(db, "3", "proc_dm_cancel")
	before := everything(db)
	require.Regexp(t, "lacks CREATE ROUTINE to replace them: proc_dm_cancel",
		up(t, db.As(strings.Replace(documentedRights, "CREATE ROUTINE, ", "", 1))).Warnings)
	require.Equal(t, before, everything(db), "it would have dropped what it cannot create")
}

func TestALaterReleasesProcedureIsNeverReplacedOrRemoved(t *testing.T) {
	t.Parallel()
	db := testdb.LockOnly(t)
	restamp(db, "9999", installed.Pair...)
	for range 2 {
		require.NotContains(t, changes(db, func(db *testdb.Database) { up(t, db) }), "proc_dm_lock")
	}
	_, err := migrate.Down(t.Context(), db.DB)
	require.ErrorIs(t, err, migrate.ErrNewerSchema)
	require.Equal(t, "2", db.Value(`SELECT COUNT(*) FROM information_schema.routines
		WHERE routine_schema = DATABASE() AND routine_comment = 'dblock schema 9999'`))
}

func TestUpMakesAMissingTableAgainAndLeavesTheProcedures(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	want := db.Schema()
	for _, loss := range [][]string{
		{"DROP TABLE dblock_runs"},
		{"DROP TABLE config_log_quartz"},
		{"DROP TABLE config_log_quartz", "SET sql_mode = ''", oldTable}, // as a backup from before the adoption restores it
	} {
		db.Session(loss...).HangUp()
		require.Empty(t, changes(db, func(db *testdb.Database) { require.Len(t, up(t, db).Warnings, 1, loss) }))
		require.Equal(t, want, db.Schema())
	}
}

func TestTheScriptRefusesMariaDBWithoutItsComments(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	var script bytes.Buffer
	require.NoError(t, migrate.Script(&script))
	// MySQL's client does this before version 8.1. MariaDB's own never does.
	client := db.Tool("mysql")
	client.Stdin = bytes.NewReader(regexp.MustCompile(`(?s)/\*M!.*?\*/`).ReplaceAll(script.Bytes(), nil))
	output, err := client.CombinedOutput()
	if db.MariaDB() {
		require.Error(t, err)
		require.Contains(t, string(output), "give it --comments")
		require.Empty(t, everything(db))
	} else {
		require.NoError(t, err, "%s", output)
		require.Zero(t, up(t, db), "MySQL runs none of them")
	}
}

// strictCluster is a real server that answers a named lock as Percona XtraDB Cluster does at its defaults.
type strictCluster struct{ driver.Connector }

type strictConn struct{ driver.Conn }

func (c strictCluster) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	return strictConn{conn}, err
}

func (strictConn) refuse(query string) string {
	if function := regexp.MustCompile(`(GET|RELEASE)_LOCK`).FindString(query); function != "" {
		return "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1105, MESSAGE_TEXT = 'Percona-XtraDB-Cluster prohibits use of " +
			function + " with pxc_strict_mode = ENFORCING'"
	}
	return query
}

func (c strictConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.Conn.(driver.QueryerContext).QueryContext(ctx, c.refuse(query), args)
}

func (c strictConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.Conn.(driver.ExecerContext).ExecContext(ctx, c.refuse(query), args)
}

func TestMigratingNeedsNoNamedLocks(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	connector, err := mysql.NewConnector(db.Config)
	require.NoError(t, err)
	cluster := sql.OpenDB(strictCluster{connector})
	defer testdb.Close(t, cluster)

	_, err = migrate.Up(t.Context(), cluster)
	require.NoError(t, err)
	require.NotEqual(t, testdb.Null, lock(db.Session(), "a"))
	_, err = migrate.Drop(t.Context(), cluster)
	require.NoError(t, err)
	require.Empty(t, everything(db))
}

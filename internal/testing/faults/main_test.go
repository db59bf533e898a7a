//go:build faults

package faults

import (
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

var (
	seed = flag.Uint64("seed", 1, "seed of the clients' and the faults' choices")
	long = flag.Bool("long", false, "check a million operations in all")
)

const (
	mySQL   = "mysql-8.4"
	mariaDB = "mariadb"
	// patience ends a wait for something that will never happen. No test asks for speed.
	patience = 3 * time.Minute
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it would report every broken connection
	slog.SetDefault(slog.New(slog.DiscardHandler))
	if plan := os.Getenv(clientVariable); plan != "" {
		runClient(plan)
	}
	status, err := runTests(m)
	if err != nil {
		fmt.Fprintf(os.Stderr, "faults: %v\nSee \"Run it\" in docs/faults.md.\n", err)
		status = 1
	}
	os.Exit(status)
}

func runTests(m *testing.M) (status int, err error) {
	if os.Getenv(outsideVariable) != "" {
		// The parallel tests mostly wait, so the number of cores is no guide.
		if err := errors.Join(furnishNamespaces(), flag.Set("test.parallel", "10")); err != nil {
			return 0, err
		}
		flag.Parse()
		fmt.Printf("faults: -seed=%d -long=%t\n", *seed, *long)
		return m.Run(), nil
	}
	// These may download, which cannot be done from inside.
	fetch := filepath.Join(testdb.Root(), "internal", "testing", "testdb", "fetch.sh")
	if err := errors.Join(command(fetch, mySQL), command(fetch, mariaDB), command("make", "-C", testdb.Root(), "build")); err != nil {
		return 0, err
	}
	return runInNamespaces()
}

func onEachServer(t *testing.T, test func(t *testing.T, name string)) {
	for _, name := range []string{mySQL, mariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name)
		})
	}
}

// sessions stands in for the process list, which shows a connection that is inside a procedure under the definer's name.
const sessions = `(SELECT processlist_id AS id, processlist_user AS user, processlist_command AS command
	FROM performance_schema.threads WHERE processlist_user IS NOT NULL) AS sessions`

// startServer starts a server whose commits are durable, until the test ends.
func startServer(t *testing.T, name string, args ...string) *testdb.Server {
	t.Helper()
	server, err := testdb.StartLocal(testdb.Options{Name: name, Durable: true, Args: append(args, "--performance-schema=ON")})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			showLog(t, server.Config.Addr, filepath.Join(server.Local.Dir, "error.log"))
		}
		require.NoError(t, server.Close())
	})
	return server
}

func showLog(t *testing.T, whose, path string) {
	log, _ := os.ReadFile(path) // it may have none
	t.Logf("the log of %s ends:\n%s", whose, log[max(len(log)-5000, 0):])
}

// await polls until the condition holds.
func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	// information_schema.innodb_trx is refreshed only after 100 ms without a reader.
	for start := time.Now(); !condition(); time.Sleep(150 * time.Millisecond) {
		require.Less(t, time.Since(start), patience, "gave up waiting for %s", what)
	}
}

// connect opens a pool on a server, in no database.
func connect(t *testing.T, server *testdb.Server) *sql.DB {
	db, err := sql.Open("mysql", server.Config.FormatDSN())
	require.NoError(t, err)
	t.Cleanup(func() { testdb.Close(t, db) })
	return db
}

func execute(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := db.Exec(statement)
		require.NoError(t, err, statement)
	}
}

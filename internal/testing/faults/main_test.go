//go:build faults

package faults

import (
	"database/sql"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

var (
	seed = flag.Uint64("seed", 1, "seed of the clients' and the faults' choices")
	long = flag.Bool("long", false, "check at least 100,000 operations under 200 faults on each single server")
)

const (
	mySQL   = "mysql-8.4"
	mariaDB = "mariadb"
	// patience ends a wait for something that will never happen. No test asks for speed.
	patience = 3 * time.Minute
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it would report every broken connection
	if plan := os.Getenv(clientVariable); plan != "" {
		runClient(plan)
	}
	flag.Parse()
	fmt.Printf("faults: -seed=%d -long=%t\n", *seed, *long)
	os.Exit(m.Run())
}

func onEachServer(t *testing.T, test func(t *testing.T, name string)) {
	for _, name := range []string{mySQL, mariaDB} {
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

// startServer starts a server whose commits are durable, until the test ends.
func startServer(t *testing.T, name string, args ...string) *testdb.Server {
	t.Helper()
	output, err := exec.Command(filepath.Join(testdb.Root(), "internal", "testing", "testdb", "fetch.sh"), name).CombinedOutput()
	require.NoError(t, err, "%s", output)
	server, err := testdb.StartLocal(testdb.Options{Name: name, Durable: true, Args: args})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(server.Local.Dir, "error.log"))
			t.Logf("the log of %s ends:\n%s", server.Config.Addr, log[max(len(log)-3000, 0):])
		}
		require.NoError(t, server.Close())
	})
	return server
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
	t.Cleanup(func() { _ = db.Close() }) // it fails if the server was killed
	return db
}

func execute(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := db.Exec(statement)
		require.NoError(t, err, statement)
	}
}

package testdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	shared      *Server
	startShared = sync.OnceValue(func() (err error) {
		if shared, err = Start(); err == nil {
			shared.shared = true
		}
		return err
	})
)

// Main runs a package's tests, then stops the server that they shared. Call it from TestMain.
func Main(m *testing.M) int {
	code := m.Run()
	if shared != nil {
		if err := errors.Join(dropTemplate(), shared.Close()); err != nil {
			fmt.Fprintln(os.Stderr, "stopping the test server:", err)
			return 1
		}
	}
	return code
}

// Shared is the server of this package's tests. It fails the test if there is none.
func Shared(t testing.TB) *Server {
	t.Helper()
	require.NoError(t, startShared())
	return shared
}

// Empty gives the test a database of its own on the shared server.
func Empty(t testing.TB) *Database {
	t.Helper()
	return Shared(t).Empty(t)
}

// Migrated is [Empty] with dblock installed.
func Migrated(t testing.TB) *Database {
	t.Helper()
	return Shared(t).Migrated(t)
}

// LockOnly is [Empty] with only sql/lock installed.
func LockOnly(t testing.TB) *Database {
	t.Helper()
	return Empty(t).InstallLockOnly()
}

// Database is a test's own database, as seen by one account. It is dropped when the test ends.
type Database struct {
	*sql.DB
	Config *mysql.Config
	t      testing.TB
	// container names the Docker container whose port Config leads straight to, if any.
	container string
}

// Empty gives the test a database of its own.
func (s *Server) Empty(t testing.TB) *Database {
	t.Helper()
	config, drop, err := s.Scratch()
	require.NoError(t, err)
	t.Cleanup(func() {
		if s.shared { // a test may leave a server of its own dead
			assert.NoError(t, awaitNoConnections(s.Config, config.DBName))
		}
		assert.NoError(t, drop())
	})
	d := newDatabase(t, config)
	d.container = s.container
	return d
}

// Migrated is [Server.Empty] with dblock installed.
func (s *Server) Migrated(t testing.TB) *Database {
	t.Helper()
	d := s.Empty(t)
	require.NoError(t, s.migrate(d.Config))
	return d
}

func newDatabase(t testing.TB, config *mysql.Config) *Database {
	d := &Database{DB: open(config), Config: config, t: t}
	t.Cleanup(func() { Close(t, d.DB) })
	return d
}

// reopen opens another pool at the same address.
func (d *Database) reopen(config *mysql.Config) *Database {
	other := newDatabase(d.t, config)
	other.container = d.container
	return other
}

func uniqueName() string { return "dblock_" + strings.ToLower(rand.Text()[:12]) }

// DSN is the database's address for go-sql-driver/mysql.
func (d *Database) DSN() string { return d.Config.FormatDSN() }

// With opens another pool on the database, with DSN parameters such as "parseTime=true&autocommit=0".
func (d *Database) With(params string) *Database {
	d.t.Helper()
	separator := "?"
	if strings.Contains(d.DSN(), "?") {
		separator = "&"
	}
	config, err := mysql.ParseDSN(d.DSN() + separator + params)
	require.NoError(d.t, err)
	return d.reopen(config)
}

// At opens another pool on the database, by way of another address.
func (d *Database) At(address string) *Database {
	config := d.Config.Clone()
	config.Net, config.Addr = "tcp", address
	return newDatabase(d.t, config)
}

// As opens the database as a new account, which has only these privileges on it.
func (d *Database) As(privileges string) *Database {
	d.t.Helper()
	config := d.Config.Clone()
	config.User, config.Passwd = uniqueName(), "Pw-1"+rand.Text()
	d.Run(fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", config.User, config.Passwd))
	d.t.Cleanup(func() { d.Run("DROP USER IF EXISTS " + config.User) })
	d.Run(fmt.Sprintf("GRANT %s ON %s.* TO %s", privileges, config.DBName, config.User))
	return d.reopen(config)
}

// Run executes a statement that must succeed.
func (d *Database) Run(query string, args ...any) {
	d.t.Helper()
	_, err := d.Exec(query, args...)
	require.NoError(d.t, err, query)
}

// Try runs a query that may fail.
func (d *Database) Try(query string, args ...any) ([]Row, error) {
	return readRows(d.QueryContext(context.Background(), query, args...))
}

// Rows runs a query that must succeed.
func (d *Database) Rows(query string, args ...any) []Row {
	d.t.Helper()
	rows, err := d.Try(query, args...)
	require.NoError(d.t, err, query)
	return rows
}

// Value runs a query for one value.
func (d *Database) Value(query string, args ...any) string {
	d.t.Helper()
	return onlyValue(d.t, d.Rows(query, args...))
}

// MariaDB reports whether the server is a MariaDB.
func (d *Database) MariaDB() bool { return strings.Contains(d.Value("SELECT VERSION()"), "MariaDB") }

// SetGlobal changes a server variable until the test ends. The test must not be parallel.
func (d *Database) SetGlobal(name, value string) {
	d.t.Helper()
	before := d.Value("SELECT @@global." + name)
	d.Run("SET GLOBAL " + name + " = " + value)
	d.t.Cleanup(func() { d.Run("SET GLOBAL " + name + " = " + before) })
}

package dblock_test

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestMain(m *testing.M) {
	if dsn := os.Getenv(holderDSN); dsn != "" {
		os.Exit(holderProcess(dsn))
	}
	code := testdb.Main(m)
	// Docker's client keeps connections of its own.
	const docker = "net/http.(*persistConn)"
	if err := goleak.Find(goleak.IgnoreAnyFunction(docker+".readLoop"), goleak.IgnoreAnyFunction(docker+".writeLoop")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

var key = dblock.Key{Type: "t", ID: "x"}

// fixture has the store for a test to ask, and a client whose account has only EXECUTE.
type fixture struct {
	t     *testing.T
	store *testdb.Database
	app   *testdb.Database
	locks *dblock.Client
}

func setUp(t *testing.T) fixture {
	t.Parallel()
	return setUpSerial(t)
}

func setUpSerial(t *testing.T) fixture { return setUpOn(t, testdb.Migrated(t)) }

func setUpOn(t *testing.T, store *testdb.Database) fixture {
	store.Run("CREATE TABLE ledger (n BIGINT NOT NULL)")
	f := fixture{t: t, store: store, app: store.As("EXECUTE")}
	store.Run("GRANT SELECT, INSERT ON ledger TO " + f.app.Config.User)
	f.locks = f.client(f.app)
	return f
}

// client also checks, when the test ends, that it has given every connection back.
func (f fixture) client(db *testdb.Database) *dblock.Client {
	f.t.Cleanup(func() {
		require.Eventually(f.t, func() bool { return db.Stats().InUse == 0 }, patience, time.Millisecond, "a connection leaked")
	})
	return dblock.New(db.DB)
}

func (f fixture) proxied() (*testdb.Proxy, *dblock.Client) {
	proxy := f.app.Proxy()
	return proxy, f.client(proxy.Database)
}

// dialing opens a pool that calls dialed for each new connection. Its result says whether a write there gets through.
func (f fixture) dialing(dialed func() (passes func() bool)) *sql.DB {
	config := f.app.Config.Clone()
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return lossy{conn, dialed()}, err
	}
	connector, err := mysql.NewConnector(config)
	require.NoError(f.t, err)
	db := sql.OpenDB(connector)
	f.t.Cleanup(func() { testdb.Close(f.t, db) })
	return db
}

type lossy struct {
	net.Conn
	passes func() bool
}

func (l lossy) Write(p []byte) (int, error) {
	if !l.passes() {
		return len(p), nil
	}
	return l.Conn.Write(p)
}

// severable opens a pool on which sever makes the open connections lose all that is sent, with no reset to say so.
func (f fixture) severable() (db *sql.DB, sever func()) {
	var era atomic.Int64
	db = f.dialing(func() func() bool {
		born := era.Load()
		return func() bool { return era.Load() == born }
	})
	return db, func() { era.Add(1) }
}

// openIdle leaves n connections idle in the pool.
func openIdle(t *testing.T, db *sql.DB, n int) {
	if n > 0 {
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		openIdle(t, db, n-1)
		require.NoError(t, conn.Close())
	}
}

func (f fixture) stored(column string) string {
	f.t.Helper()
	return f.store.Rows("CALL proc_dm_status('t', 'x')")[0][column]
}

func (f fixture) history() (outcomes []string) {
	for _, row := range f.store.Rows("CALL proc_dm_history('t', 'x', NULL)") {
		outcomes = append(outcomes, row["outcome"])
	}
	return outcomes
}

func (f fixture) ledger() int { return len(f.store.Rows("SELECT * FROM ledger")) }

func (f fixture) acquire(options ...dblock.Option) *dblock.Lease {
	f.t.Helper()
	lease, err := f.locks.Acquire(f.t.Context(), key, options...)
	require.NoError(f.t, err)
	return lease
}

func (f fixture) requireHeld() {
	f.t.Helper()
	_, err := f.locks.Acquire(f.t.Context(), key)
	require.ErrorIs(f.t, err, dblock.ErrHeld)
}

// patience bounds waits for events that are sure to come.
const patience = 2 * time.Minute

// outlive waits until the lease has been renewed past where it would now end, times over.
func outlive(ctx context.Context, lease *dblock.Lease, times int) error {
	for range times {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Until(lease.Deadline())):
		}
	}
	return context.Cause(ctx)
}

func nothing(context.Context, *dblock.Lease) error { return nil }

func write(tx *sql.Tx) error {
	_, err := tx.Exec("INSERT INTO ledger VALUES (1)")
	return err
}

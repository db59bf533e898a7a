package dblock_test

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// These tests are of the connections that dblock shares with the application.

func TestApplicationsNextWriteLandsAfterATxUnderAnyCompletionType(t *testing.T) {
	t.Parallel()
	for _, completion := range []string{"NO_CHAIN", "CHAIN", "RELEASE"} {
		t.Run(completion, func(t *testing.T) {
			f := setUp(t)
			db := f.app.With("completion_type='" + completion + "'")
			lease, err := f.client(db).Acquire(t.Context(), key)
			require.NoError(t, err)

			require.NoError(t, lease.Tx(t.Context(), write))
			db.Run("INSERT INTO ledger VALUES (2)")
			require.Equal(t, 2, f.ledger())

			require.Error(t, lease.Tx(t.Context(), func(tx *sql.Tx) error { return errors.Join(write(tx), errors.New("it failed")) }))
			db.Run("INSERT INTO ledger VALUES (2)")
			require.Equal(t, 3, f.ledger())
		})
	}
}

// A tracer wraps the driver, as tracing libraries do, and notes how each transaction ends.
type tracer struct {
	driver.Connector
	ends []string
}

type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.QueryerContext
	driver.ExecerContext
}

type tracedConn struct {
	driverConn
	tracer *tracer
}

type tracedTx struct {
	driver.Tx
	tracer *tracer
}

func (t *tracer) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := t.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return tracedConn{conn.(driverConn), t}, nil
}

func (c tracedConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.driverConn.BeginTx(ctx, options)
	return tracedTx{tx, c.tracer}, err
}

func (t tracedTx) Commit() error {
	t.tracer.ends = append(t.tracer.ends, "commit")
	return t.Tx.Commit()
}

func (t tracedTx) Rollback() error {
	t.tracer.ends = append(t.tracer.ends, "rollback")
	return t.Tx.Rollback()
}

func TestTracerSeesEachTxEndAsItDid(t *testing.T) {
	f := setUp(t)
	connector, err := mysql.NewConnector(f.app.Config)
	require.NoError(t, err)
	tracer := &tracer{Connector: connector}
	db := sql.OpenDB(tracer)
	defer testdb.Close(t, db)
	lease, err := dblock.New(db).Acquire(t.Context(), key)
	require.NoError(t, err)

	require.NoError(t, lease.Tx(t.Context(), write))
	require.Error(t, lease.Tx(t.Context(), func(*sql.Tx) error { return errors.New("it failed") }))
	require.NoError(t, lease.Finish(t.Context(), write))
	require.Equal(t, []string{"commit", "rollback", "commit"}, tracer.ends)
}

func TestClientKeepsToItsDatabaseAfterTheApplicationSendsUSE(t *testing.T) {
	f := setUp(t)
	tenant := testdb.Migrated(t)
	db := f.store.With("")
	db.SetMaxIdleConns(1)
	locks := f.client(db)
	lease, err := locks.Acquire(t.Context(), key)
	require.NoError(t, err)

	db.Run("USE " + tenant.Config.DBName)
	require.ErrorIs(t, locks.Do(t.Context(), key, nothing), dblock.ErrHeld)
	_, err = dblock.New(db.DB).Lock(t.Context(), key, time.Minute)
	require.ErrorIs(t, err, dblock.ErrHeld)
	require.NoError(t, lease.Renew(t.Context()))
	require.Empty(t, tenant.Rows("CALL proc_dm_status(NULL, NULL)"))
	require.Equal(t, tenant.Config.DBName, db.Value("SELECT DATABASE()"), "the connection is as the application left it")
}

func TestGuardWorksInATransactionInAnotherDatabase(t *testing.T) {
	f := setUp(t)
	tenant := testdb.Empty(t)
	lease := f.acquire()
	guard := func() error {
		tx, err := tenant.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer func() { require.NoError(t, tx.Rollback()) }()
		return lease.Guard(t.Context(), tx)
	}
	require.NoError(t, guard())
	f.store.Run("CALL proc_dm_force_unlock('t', 'x')")
	require.ErrorIs(t, guard(), dblock.ErrLost)
}

func TestCallThatFailsDoesNotDecideTheDatabase(t *testing.T) {
	f := setUp(t)
	db := testdb.Empty(t).With("")
	db.SetMaxIdleConns(1)
	locks := f.client(db)
	require.ErrorIs(t, locks.Do(t.Context(), key, nothing), dblock.ErrNotInstalled)
	require.Eventually(t, func() bool { return db.Stats().InUse == 0 }, patience, time.Millisecond)
	db.Run("USE " + f.store.Config.DBName)
	_, err := locks.Acquire(t.Context(), key)
	require.NoError(t, err)
	f.requireHeld()
}

func TestDatabaseMayHaveAnyName(t *testing.T) {
	f := setUp(t)
	name := f.store.Config.DBName + "-`店?"
	quoted := "`" + f.store.Config.DBName + "-``店?`"
	f.store.Run("CREATE DATABASE " + quoted)
	defer f.store.Run("DROP DATABASE " + quoted)
	f.store.Run("CREATE PROCEDURE " + quoted + ".proc_dm_now() SELECT 1000")
	for _, charset := range []string{"utf8mb4", "latin1"} {
		config := f.store.Config.Clone()
		config.DBName = name
		db, err := sql.Open("mysql", config.FormatDSN())
		require.NoError(t, err)
		_, err = db.Exec("SET NAMES " + charset)
		require.NoError(t, err)
		now, err := dblock.New(db).Now(t.Context())
		require.NoError(t, err, charset)
		require.EqualValues(t, 1000, now.UnixMilli())
		testdb.Close(t, db)
	}
}

func TestLeaseSetsNoUserVariable(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	var sets []string
	proxy.SetRule(func(request []byte) testdb.Fault {
		if _, assignments, found := bytes.Cut(request, []byte("SET ")); found {
			sets = append(sets, string(assignments))
		}
		return 0
	})
	require.NoError(t, locks.Do(t.Context(), key, func(ctx context.Context, lease *dblock.Lease) error { return lease.Renew(ctx) }))
	proxy.SetRule(nil)
	require.NotEmpty(t, sets)
	for _, assignments := range sets {
		require.NotContains(t, assignments, "@")
	}
}

package schedule_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"log"
	"strings"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// at is so many hours into a day that is long past.
func at(hour float64) time.Time {
	return time.Date(2020, time.March, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(hour * float64(time.Hour)))
}

func hourOf(ms int64) float64 { return time.UnixMilli(ms).Sub(at(0)).Hours() }

// setClock moves the database's clock, which then runs on. Nodes that are in touch see to
// all that came before first, and have reported the new time when it returns.
func (f *fixture) setClock(hour float64) {
	f.t.Helper()
	f.inTouch(func(now time.Time) bool { return !now.IsZero() })
	f.moveClock(hour)
	f.inTouch(func(now time.Time) bool { return now.Sub(at(hour)).Abs() < 10*time.Minute })
}

func (f *fixture) moveClock(hour float64) { f.offset.Store(int64(time.Until(at(hour)))) }

func (f *fixture) inTouch(with func(now time.Time) bool) {
	f.t.Helper()
	for _, n := range f.nodes {
		f.await("a node to follow the clock", func() bool { return n.away.Load() || with(n.Now()) })
	}
}

// sleepUntil lets virtual time pass until so long after an hour.
func (f *fixture) sleepUntil(hour float64, after time.Duration) {
	time.Sleep(time.Until(at(hour).Add(after - time.Duration(f.offset.Load()))))
	synctest.Wait()
}

// A link is what a test knows of a pool's calls. Once it is cut, they all fail, as far as the database can tell like a dead node's.
type link struct {
	calls atomic.Int64
	cut   atomic.Bool
	// before, if set, is given each call on its way.
	before atomic.Pointer[func(call string)]
}

// clocked opens a pool in which the server reads the test's clock.
func (f *fixture) clocked(db *testdb.Database, link *link) *sql.DB {
	config := db.Config.Clone()
	config.Logger = log.New(io.Discard, "", 0)
	connector, err := mysql.NewConnector(config)
	require.NoError(f.t, err)
	pool := sql.OpenDB(clockedConnector{connector, &f.offset, link})
	f.t.Cleanup(func() { testdb.Close(f.t, pool) })
	return pool
}

type clockedConnector struct {
	driver.Connector
	offset *atomic.Int64
	link   *link
}

type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.QueryerContext
	driver.ExecerContext
	driver.SessionResetter
	driver.Validator
}

type clockedConn struct {
	driverConn
	offset *atomic.Int64
	link   *link
}

func (c clockedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return clockedConn{conn.(driverConn), c.offset, c.link}, nil
}

func (c clockedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if strings.HasPrefix(query, "CALL") {
		if c.link.calls.Add(1); c.link.cut.Load() {
			return nil, &mysql.MySQLError{Number: 1053, Message: "the link is cut"}
		}
		if before := c.link.before.Load(); before != nil {
			(*before)(query)
		}
	}
	if offset := c.offset.Load(); offset != 0 && strings.HasPrefix(query, "CALL") {
		if _, err := c.ExecContext(ctx, setTimestamp(offset), nil); err != nil {
			return nil, err
		}
	}
	return c.driverConn.QueryContext(ctx, query, args)
}

func setTimestamp(offset int64) string {
	now := time.Now().Add(time.Duration(offset))
	return fmt.Sprintf("SET timestamp = %d.%06d", now.Unix(), now.Nanosecond()/1000)
}

// call calls a procedure as an operator, on the test's clock.
func (f *fixture) call(format string, args ...any) []testdb.Row {
	f.t.Helper()
	if offset := f.offset.Load(); offset != 0 {
		f.operator.Run(setTimestamp(offset))
	}
	return f.operator.Run("CALL " + fmt.Sprintf(format, args...))
}

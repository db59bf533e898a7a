package testdb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

// Null is how a [Row] shows SQL's NULL.
const Null = "NULL"

// Row is one row of a result, as text by column name.
type Row map[string]string

// Int reads a column that must hold a whole number.
func (r Row) Int(column string) int64 {
	n, err := strconv.ParseInt(r[column], 10, 64)
	if err != nil {
		panic("column " + column + ": " + err.Error())
	}
	return n
}

// Session is one connection, for scripting a race step by step.
type Session struct {
	// ID is the server's number for the connection.
	ID   string
	conn *sql.Conn
	d    *Database
}

// Session opens a connection and runs the setup statements on it.
func (d *Database) Session(setup ...string) *Session {
	d.t.Helper()
	conn, err := d.Conn(context.Background())
	require.NoError(d.t, err)
	s := &Session{conn: conn, d: d}
	d.t.Cleanup(s.HangUp) // whatever the test did to the session must not go back into the pool
	s.ID = s.Value("SELECT CONNECTION_ID()")
	for _, statement := range setup {
		s.Run(statement)
	}
	return s
}

// HangUp ends the connection. Use it, or a [Proxy], in place of KILL, after
// which MySQL 5.7 now and then keeps an idle connection's thread.
func (s *Session) HangUp() { _ = s.conn.Raw(func(any) error { return driver.ErrBadConn }) }

// Try runs a statement that may fail.
func (s *Session) Try(query string, args ...any) ([]Row, error) {
	return readRows(s.conn.QueryContext(context.Background(), query, args...))
}

// Run runs a statement that must succeed.
func (s *Session) Run(query string, args ...any) []Row {
	s.d.t.Helper()
	rows, err := s.Try(query, args...)
	require.NoError(s.d.t, err, query)
	return rows
}

// Row runs a statement that must return one row.
func (s *Session) Row(query string, args ...any) Row {
	s.d.t.Helper()
	rows := s.Run(query, args...)
	require.Len(s.d.t, rows, 1, query)
	return rows[0]
}

// Value runs a statement that must return one value.
func (s *Session) Value(query string, args ...any) string {
	s.d.t.Helper()
	return onlyValue(s.d.t, s.Run(query, args...))
}

// Fails runs a statement that must raise the error with this number.
func (s *Session) Fails(number int, query string, args ...any) {
	s.d.t.Helper()
	_, err := s.Try(query, args...)
	require.Equal(s.d.t, number, Number(err), "%s: %v", query, err)
}

// Queue sends a statement and returns once it waits for a row lock. The
// function that it returns waits for the answer.
func (s *Session) Queue(query string, args ...any) func() ([]Row, error) {
	s.d.t.Helper()
	var rows []Row
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		rows, err = s.Try(query, args...)
	}()
	for !s.waitsForRow() {
		select {
		case <-done:
			require.FailNow(s.d.t, "the statement did not wait", "%s: %v, %v", query, rows, err)
		default:
		}
	}
	return func() ([]Row, error) {
		<-done
		return rows, err
	}
}

// information_schema.innodb_trx is a cache that is refreshed only after 100 ms without a reader.
var readingTransactions sync.Mutex

func (s *Session) waitsForRow() bool {
	readingTransactions.Lock()
	defer readingTransactions.Unlock()
	time.Sleep(105 * time.Millisecond)
	return s.d.Value(`SELECT COUNT(*) FROM information_schema.innodb_trx
		WHERE trx_state = 'LOCK WAIT' AND trx_mysql_thread_id = `+s.ID) == "1"
}

// InTransaction reports whether the session has a transaction open.
func (s *Session) InTransaction() bool {
	_, err := s.Try("SET TRANSACTION READ WRITE")
	if err == nil {
		s.Run("COMMIT AND NO CHAIN NO RELEASE") // forgets the SET
	}
	return Number(err) == 1568
}

// Number is the server's number for err, or 0 if it is not the server's.
func Number(err error) int {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return int(server.Number)
	}
	return 0
}

func readRows(rows *sql.Rows, err error) ([]Row, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var result []Row
	for rows.Next() {
		values := make([]sql.NullString, len(columns))
		targets := make([]any, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := Row{}
		for i, column := range columns {
			row[column] = Null
			if values[i].Valid {
				row[column] = values[i].String
			}
		}
		result = append(result, row)
	}
	if rows.NextResultSet() {
		return nil, errors.New("the statement returned a second result set")
	}
	return result, rows.Err()
}

func onlyValue(t testing.TB, rows []Row) (value string) {
	t.Helper()
	require.Len(t, rows, 1)
	require.Len(t, rows[0], 1)
	for _, value = range rows[0] {
		break
	}
	return value
}

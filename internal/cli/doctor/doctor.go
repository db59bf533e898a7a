// Package doctor checks an installation and its server. It changes nothing.
package doctor

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
)

// Level says how a check came out.
type Level string

const (
	OK Level = "ok"
	// Warning is a risk, with which dblock still works.
	Warning Level = "warning"
	// Failed is a fault that stops dblock, or may make it unsafe.
	Failed Level = "FAILED"
	// Unchecked is a check that the account could not make.
	Unchecked Level = "not checked"
)

// Finding is what a check found, and how to mend it.
type Finding struct {
	Check string
	Level Level
	Text  string
}

type exam struct {
	ctx      context.Context
	db       *sql.DB
	check    string
	findings []Finding
	// variables has the server's variables, as the DSN sets them. It is empty if they could not be read.
	variables map[string]string
	// product is zero for a plain MySQL or MariaDB.
	product product
	// found is zero if it could not be read.
	found installed.Schema
	// probed is what the procedures answered to the schema's check.
	probed probed
}

// checkTime bounds one check, should it wait for something that has no timeout of its own.
const checkTime = 20 * time.Second

// Session has the variables to set in each connection, so that a check does not wait long for a lock.
func Session() map[string]string {
	return map[string]string{"innodb_lock_wait_timeout": "2", "lock_wait_timeout": "2"}
}

// Examine makes every check, or only the first on a server that cannot host dblock. Each gives at least one finding.
func Examine(ctx context.Context, db *sql.DB) []Finding {
	e := &exam{db: db, variables: map[string]string{}}
	for _, c := range []struct {
		name string
		// run reports its problems, and returns what to say if it had none.
		run func() string
	}{
		{"server", e.server}, {"schema", e.schema}, {"procedures", e.procedures}, {"definer", e.definer}, {"grants", e.grants},
		{"read-only", e.readOnly}, {"binlog", e.binlog}, {"durability", e.durability}, {"cluster", e.cluster},
		{"blocked", e.blocked}, {"clock", e.clock}, {"jobs", e.jobs},
	} {
		var cancel context.CancelFunc
		e.check = c.name
		e.ctx, cancel = context.WithTimeout(ctx, checkTime)
		before := len(e.findings)
		if fine := c.run(); len(e.findings) == before {
			e.report(OK, "%s", fine)
		}
		cancel()
		if e.product.unfit != "" {
			break
		}
	}
	return e.findings
}

func (e *exam) report(level Level, format string, args ...any) {
	e.findings = append(e.findings, Finding{e.check, level, fmt.Sprintf(format, args...)})
}

// unable reports an error from finding out what. Only the lack of a right leaves
// it unchecked: any other error would let a broken server pass for a sound one.
func (e *exam) unable(what, right string, err error) {
	if denied(err) {
		e.report(Unchecked, "%s: that needs %s", what, right)
	} else {
		e.report(Failed, "%s could not be found out: %v", what, err)
	}
}

func denied(err error) bool { return slices.Contains([]uint16{1044, 1142, 1143, 1227}, number(err)) }

// ownConn returns a connection that has had the setup statements. Discard it afterwards.
func (e *exam) ownConn(setup ...string) (*sql.Conn, error) {
	conn, err := e.db.Conn(e.ctx)
	if err != nil {
		return nil, err
	}
	for _, statement := range append([]string{"SET autocommit = 1"}, setup...) {
		if _, err := conn.ExecContext(e.ctx, statement); err != nil {
			discard(conn)
			return nil, err
		}
	}
	return conn, nil
}

// discard closes a connection for good, so that its settings reach no other check.
func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

// rows runs a query and returns its rows as text, with NULL as "".
func (e *exam) rows(query string, args ...any) ([][]string, error) {
	rows, err := e.db.QueryContext(e.ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	var all [][]string
	for err == nil && rows.Next() {
		values, targets, row := make([]sql.NullString, len(columns)), make([]any, len(columns)), make([]string, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		err = rows.Scan(targets...)
		for i, value := range values {
			row[i] = value.String
		}
		all = append(all, row)
	}
	return all, errors.Join(err, rows.Err())
}

// number is the server's number for err, or 0.
func number(err error) uint16 {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return server.Number
	}
	return 0
}

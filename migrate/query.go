package migrate

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
)

const (
	errDatabaseDenied = 1044
	errNoDatabase     = 1046
	errNoColumn       = 1054
	errUnknown        = 1105
	errTableDenied    = 1142
	errColumnDenied   = 1143
	errNoTable        = 1146
	errNoVariable     = 1193
	errLockWait       = 1205
	errDeadlock       = 1213
	errNeedsPrivilege = 1227
	errNotSupported   = 1235
	errCollations     = 1267
	errNoRoutine      = 1305
	errInterrupted    = 1317
	errRoutineDenied  = 1370
	errKilled         = 1927
)

// connection is one session: a *sql.Conn, or a *sql.Tx.
type connection = installed.Querier

// run executes statements until one fails.
func run(ctx context.Context, conn connection, statements ...string) error {
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// read returns a query's rows as text, with NULL as nothing.
func read(ctx context.Context, conn connection, query string) ([][]string, error) {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var all [][]string
	for rows.Next() {
		values, targets, row := make([]sql.NullString, len(columns)), make([]any, len(columns)), make([]string, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		for i, value := range values {
			row[i] = value.String
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// procedureNames lists the database's procedures to which this account has some right.
func procedureNames(ctx context.Context, conn connection) (names []string, err error) {
	rows, err := read(ctx, conn, `SELECT LOWER(routine_name) FROM information_schema.routines
		WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE'`)
	return slices.Concat(rows...), err
}

func quoteName(name string) string {
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

func hasNumber(err error, numbers ...uint16) bool {
	server, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, server.Number)
}

func denied(err error) bool {
	return hasNumber(err, errDatabaseDenied, errTableDenied, errColumnDenied, errRoutineDenied)
}

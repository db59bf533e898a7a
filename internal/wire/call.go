package wire

import (
	"context"
	"database/sql"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

// A Call is one CALL statement. Its arguments are written into the text, as
// numbers and hexadecimal: that takes one round trip with any DSN, leaves no
// prepared statement behind, needs no escaping, and means the same in every
// connection character set.
type Call struct{ Procedure, args string }

// An Arg is an argument as SQL.
type Arg string

// Null is SQL's NULL.
const Null Arg = "NULL"

// Text is s as an argument.
func Text(s string) Arg {
	return Arg("_utf8mb4 X'" + hex.EncodeToString([]byte(strings.ToValidUTF8(s, "\uFFFD"))) + "'")
}

// OrAny is a part of a name to match, of which an empty one stands for any.
func OrAny(part string) Arg {
	if part == "" {
		return Null
	}
	return Text(part)
}

// Number is n as an argument.
func Number(n int64) Arg { return Arg(strconv.FormatInt(n, 10)) }

// Millis is d in milliseconds, rounded up.
func Millis(d time.Duration) Arg { return Number(int64((d + time.Millisecond - 1) / time.Millisecond)) }

// NewCall writes the statement that calls procedure.
func NewCall(procedure string, args ...Arg) Call {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = string(arg)
	}
	return Call{procedure, "(" + strings.Join(texts, ",") + ")"}
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func ignoreRow(Row) error { return nil }

// each sends the call, and hands every row to read. qualifier goes before the procedure's name.
func (c Call) each(ctx context.Context, db querier, qualifier string, read func(Row) error) error {
	rows, err := db.QueryContext(ctx, "CALL "+qualifier+c.Procedure+c.args)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	for err == nil && rows.Next() {
		err = read(Row{rows, len(columns)})
	}
	// A CALL ends with a result of its own. Close would read it too, but deaf to the context.
	for err == nil && rows.NextResultSet() {
	}
	if err != nil {
		return err
	}
	return rows.Err()
}

// A Row is one row of an answer.
type Row struct {
	rows    *sql.Rows
	columns int
}

// Scan passes over columns that a later schema has added at the end, and refuses an earlier schema's row that lacks some.
func (r Row) Scan(into ...any) error {
	if r.columns < len(into) {
		return errOldSchema
	}
	for len(into) < r.columns {
		into = append(into, new(any))
	}
	return r.rows.Scan(into...)
}

// Instant reads epoch milliseconds. NULL is the zero Time.
func Instant(ms sql.NullInt64) time.Time {
	if !ms.Valid {
		return time.Time{}
	}
	return time.UnixMilli(ms.Int64).UTC()
}

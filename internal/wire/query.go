package wire

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
)

// Query makes a call, and returns its rows.
// Attempts can overlap and can outlive Query, so read must change nothing outside itself.
func Query[T any](ctx context.Context, p *Pool, call Call, policy Policy, read func(Row) (T, error)) ([]T, Result, error) {
	answer, result, err := p.send(ctx, &request{Policy: policy, call: call, do: func(ctx context.Context, a *attempt) (any, error) {
		var rows []T
		err := a.query(ctx, func(r Row) error {
			row, err := read(r)
			rows = append(rows, row)
			return err
		})
		return rows, err
	}})
	rows, _ := answer.([]T)
	return rows, result, err
}

// QueryRow is [Query] for an answer of one row.
func QueryRow[T any](ctx context.Context, p *Pool, call Call, policy Policy, read func(Row) (T, error)) (row T, _ Result, _ error) {
	rows, result, err := Query(ctx, p, call, policy, read)
	if err != nil {
		return row, result, err
	}
	if len(rows) == 0 {
		return row, result, fmt.Errorf("dblock: %s answered with no row: run \"dblock doctor\"", call.Procedure)
	}
	return rows[0], result, nil
}

// Exec is for a call that answers through the session. exchange sends it with send, and reads the answer on conn.
func Exec[T any](ctx context.Context, p *Pool, call Call, policy Policy,
	exchange func(ctx context.Context, conn *sql.Conn, send func() error) (T, error),
) (T, error) {
	answer, _, err := p.send(ctx, &request{Policy: policy, call: call, do: func(ctx context.Context, a *attempt) (any, error) {
		value, err := exchange(ctx, a.conn.Conn, func() error { return a.query(ctx, ignoreRow) })
		a.broken = err != nil // a failure may leave a transaction open
		return value, err
	}})
	value, _ := answer.(T)
	return value, err
}

// Stream hands each row to read as it arrives, on the caller's goroutine, and
// stops with read's error. The call is repeated only until its first row.
func (p *Pool) Stream(ctx context.Context, call Call, read func(Row) error) error {
	var stopped error
	_, _, err := p.send(ctx, &request{Policy: Streaming, call: call, streams: true, do: func(ctx context.Context, a *attempt) (any, error) {
		return nil, a.query(ctx, func(r Row) error {
			if stopped = read(r); stopped != nil {
				a.hangUp() // closing the rows would read them all
				return context.Canceled
			}
			return nil
		})
	}})
	return cmp.Or(stopped, err)
}

package wire

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"time"
)

// Tx is a transaction whose beginning and end cannot hang, as those of a
// sql.Tx can: the driver's Commit and Rollback heed no context.
type Tx struct {
	*sql.Tx
	conn  *conn
	row   string
	began time.Time
	// unwatch stops the transaction from being aborted with its context, and reports whether it was in time.
	unwatch func() bool
	// once gives the connection back.
	once sync.Once
}

// Begin opens a transaction, within limit once it has a connection. It is
// aborted if ctx ends before Commit. The caller must call Close.
func (p *Pool) Begin(ctx context.Context, row string, limit time.Duration) (_ *Tx, err error) {
	t := &Tx{conn: &conn{pool: p}, row: row}
	if p.db.Stats().MaxOpenConnections == 0 { // how many transactions it has is the application's affair
		t.conn.Conn, err = p.db.Conn(ctx)
	} else if leaveQueue, full := p.enter(ctx, ordinaryQueue); full != nil {
		err = full
	} else {
		t.conn, err = p.take(ctx, limit, func() {})
		leaveQueue()
	}
	if err != nil {
		return nil, err
	}

	// database/sql would roll back when this context ends, so it may end only during BEGIN.
	beginCtx, cut := context.WithCancel(context.WithoutCancel(ctx))
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	stop := context.AfterFunc(limited, cut)
	t.Tx, err = t.conn.BeginTx(beginCtx, nil)
	if !stop() {
		err = limited.Err()
	}
	if err != nil {
		// A BEGIN that was killed can leave a transaction open.
		t.hangUp()
		t.conn.release(false)
		return nil, err
	}
	t.began = time.Now()
	t.unwatch = context.AfterFunc(ctx, func() { _ = t.end(ctx, "") })
	return t, nil
}

// Guard makes a call in a transaction, and passes over its answer.
func (p *Pool) Guard(ctx context.Context, tx *sql.Tx, call Call) error {
	err := call.each(ctx, tx, func(Row) error { return nil })
	if errors.Is(err, context.DeadlineExceeded) {
		err = errSilent
	}
	if err != nil {
		return p.classify(call.Procedure, err, MayStillRun)
	}
	return nil
}

// Commit commits. It returns sql.ErrTxDone if the transaction had been aborted.
func (t *Tx) Commit(ctx context.Context) error {
	if !t.unwatch() {
		return sql.ErrTxDone
	}
	return t.end(ctx, "COMMIT AND NO CHAIN NO RELEASE")
}

// Close rolls back, unless the transaction has ended. If that takes more than
// a [Moment], it closes the connection, and the server finishes alone.
func (t *Tx) Close() {
	t.unwatch()
	ctx, cancel := context.WithTimeout(context.Background(), Moment)
	defer cancel()
	_ = t.end(ctx, "ROLLBACK AND NO CHAIN NO RELEASE")
}

// end sends the statement that ends the transaction, or hangs up if ctx has ended.
func (t *Tx) end(ctx context.Context, statement string) (err error) {
	t.once.Do(func() {
		ctx, cut := context.WithCancel(ctx)
		defer cut()
		// The driver heeds a query's context until its rows are closed. So they
		// stay open over Rollback, which is the only way to be rid of a sql.Tx.
		var rows driver.Rows
		if err = ctx.Err(); err == nil {
			err = errors.New("the connection is closed, or is not one of go-sql-driver/mysql")
			_ = t.conn.Raw(func(conn any) error {
				if querier, ok := conn.(driver.QueryerContext); ok {
					rows, err = querier.QueryContext(ctx, statement, nil)
				}
				return nil // on ErrBadConn, Raw would wait for the transaction to end
			})
		}
		if err != nil && t.hangUp() && t.conn.slot > 0 && mayLinger(err, time.Since(t.began), false) {
			t.conn.pool.abandon("", t.row)
		}
		defer time.AfterFunc(Moment, cut).Stop()
		clean := t.Rollback() == nil && err == nil
		if err == nil {
			clean = t.conn.Raw(func(any) error { return rows.Close() }) == nil && clean
		}
		t.conn.release(clean && ctx.Err() == nil)
	})
	return err
}

// hangUp closes the socket, after which nothing on the connection can block.
// It reports whether that had been done already, as it is when a statement is given up.
func (t *Tx) hangUp() (broken bool) {
	_ = t.conn.Raw(func(conn any) error {
		validator, ok := conn.(driver.Validator)
		broken = ok && !validator.IsValid()
		_ = conn.(driver.Conn).Close()
		return nil
	})
	return broken
}

package wire

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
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
	t.unwatch = context.AfterFunc(ctx, func() { _ = t.end(ctx, t.Rollback) })
	return t, nil
}

// Guard makes a call in a transaction, whichever database that is using, and passes over its answer.
func (p *Pool) Guard(ctx context.Context, tx *sql.Tx, call Call) error {
	err := call.each(ctx, tx, *cmp.Or(p.qualifier.Load(), new(string)), ignoreRow)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errSilent
	}
	if err != nil {
		return p.classify(call.Procedure, err, MayStillRun)
	}
	return nil
}

// Commit commits. The error wraps sql.ErrTxDone if the transaction was aborted before COMMIT was sent.
func (t *Tx) Commit(ctx context.Context) error {
	if !t.unwatch() {
		return sql.ErrTxDone
	}
	return t.end(ctx, t.Tx.Commit)
}

// Close rolls back, unless the transaction has ended. If that takes more than
// a [Moment], it closes the connection, and the server finishes alone.
func (t *Tx) Close() {
	t.unwatch()
	ctx, cancel := context.WithTimeout(context.Background(), Moment)
	defer cancel()
	_ = t.end(ctx, t.Rollback)
}

// end calls finish, which is the driver's Commit or Rollback, and gives the connection back. It hangs up if ctx ends.
func (t *Tx) end(ctx context.Context, finish func() error) (err error) {
	t.once.Do(func() {
		rows, chains, unwatched := t.watch(ctx)
		if unwatched != nil {
			err = fmt.Errorf("%w: %w", sql.ErrTxDone, unwatched)
		} else {
			err = finish()
		}
		if err != nil {
			t.abort(err)
			return
		}
		reusable := t.conn.Raw(func(any) error { return rows.Close() }) == nil
		if reusable && chains { // the driver's bare COMMIT or ROLLBACK has opened another transaction, or ended the session
			limited, cancel := context.WithTimeout(ctx, Moment)
			defer cancel()
			_, unended := t.conn.ExecContext(limited, "COMMIT AND NO CHAIN NO RELEASE")
			reusable = unended == nil
		}
		t.conn.release(reusable && ctx.Err() == nil)
	})
	return err
}

// watch has the driver hang up if ctx ends before rows is closed. It heeds a query's context for that long, even once
// the rows have been read. The query asks whether completion_type gives COMMIT and ROLLBACK a further effect.
func (t *Tx) watch(ctx context.Context) (rows driver.Rows, chains bool, err error) {
	if ctx.Err() != nil {
		return nil, false, ctx.Err()
	}
	err = errors.New("the connection is closed, or is not one of go-sql-driver/mysql")
	_ = t.conn.Raw(func(conn any) error {
		if querier, ok := conn.(driver.QueryerContext); ok {
			rows, err = querier.QueryContext(ctx, "SELECT @@completion_type", nil)
		}
		for value := make([]driver.Value, 1); err == nil; {
			if err = rows.Next(value); err == nil {
				chains = fmt.Sprintf("%s", value[0]) != "NO_CHAIN"
			}
		}
		return nil // on ErrBadConn, Raw would wait for the transaction to end
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return rows, chains, err
}

// abort closes the connection after err, and leaves it to the server to roll back.
func (t *Tx) abort(err error) {
	if t.hangUp() && t.conn.slot > 0 && mayLinger(err, time.Since(t.began), false) {
		t.conn.pool.abandon("", t.row)
	}
	_ = t.Rollback() // which is the only way to be rid of a sql.Tx
	t.conn.release(false)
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

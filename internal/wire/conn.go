package wire

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"time"
)

// A conn is a connection that the pool has taken from its *sql.DB.
type conn struct {
	*sql.Conn
	pool *Pool
	// slot is what it has of the pool's slots.
	slot     int64
	reserved bool
	// shortWaits is set once the session's lock waits have been shortened from rowWait and tableWait seconds.
	shortWaits         bool
	rowWait, tableWait int64
}

func (c *conn) ping(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c.PingContext(ctx)
}

// shortenWaits has the server give up on a row or a table after shortWait, until the connection is released.
func (c *conn) shortenWaits(ctx context.Context, timeout time.Duration) error {
	reading, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// They are kept here and not in user variables, for which a proxy would tie the connection to one server.
	err := c.QueryRowContext(reading, "SELECT @@innodb_lock_wait_timeout, @@lock_wait_timeout").Scan(&c.rowWait, &c.tableWait)
	if err != nil {
		return err
	}
	c.shortWaits = true
	return c.setWaits(ctx, timeout, 1, 1)
}

func (c *conn) setWaits(ctx context.Context, timeout time.Duration, row, table int64) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := c.ExecContext(ctx, fmt.Sprintf("SET innodb_lock_wait_timeout = %d, lock_wait_timeout = %d", row, table))
	return err
}

// useUTF8 has the server return text as utf8mb4, until restore is called.
func (c *conn) useUTF8(ctx context.Context) (restore func() error, err error) {
	unchanged := func() error { return nil }
	if c.pool.utf8.Load() {
		return unchanged, nil
	}
	var charset sql.NullString
	if err := c.QueryRowContext(ctx, "SELECT @@character_set_results").Scan(&charset); err != nil {
		return nil, err
	}
	if !charset.Valid || charset.String == "utf8mb4" {
		c.pool.utf8.Store(true)
		return unchanged, nil
	}
	_, err = c.ExecContext(ctx, "SET character_set_results = utf8mb4")
	return func() error {
		_, err := c.ExecContext(ctx, "SET character_set_results = ?", charset.String)
		return err
	}, err
}

// release reserves the connection if one is wanted, returns it to the *sql.DB as it came, or else closes it.
func (c *conn) release(reusable bool) {
	if c.pool.keep(c, reusable) {
		return
	}
	if reusable && c.shortWaits {
		reusable = c.setWaits(context.Background(), Moment, c.rowWait, c.tableWait) == nil
	}
	putBack(c.Conn, reusable)
	c.freeSlot()
}

// putBack returns a connection to its *sql.DB, or closes it, which also rolls back whatever it has open.
func putBack(c *sql.Conn, reusable bool) {
	if reusable {
		_ = c.Close()
	} else {
		_ = c.Raw(func(any) error { return driver.ErrBadConn })
	}
}

func (c *conn) freeSlot() {
	if c.slot > 0 {
		c.pool.mu.Lock()
		c.pool.taken--
		c.pool.mu.Unlock()
		c.pool.slots.Release(c.slot)
	}
}

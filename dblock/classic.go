package dblock

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// Lock is a classic lock: it lasts a fixed time, and nothing renews it.
type Lock struct {
	Key Key
	// Expires is when others may take the lock, on the database's clock.
	Expires time.Time

	client *Client
	// receipt is Expires as the database's session reads it. Unlock takes it out.
	receipt chan string
}

// Lock takes a classic lock for d, rounded up to whole minutes; for 30 minutes
// if d is zero or less. The grant can be a few seconds short: see [Lock.Expires].
// If the lock is held or paused, the error wraps [ErrHeld].
//
// A call that the server has rolled back, as after a deadlock, is repeated. One
// whose answer is lost is not. It may have taken the lock, which then expires.
func (c *Client) Lock(ctx context.Context, key Key, d time.Duration) (*Lock, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	if d > maxDuration {
		return nil, fmt.Errorf("%w: the lock's duration is %v: give at most a year", ErrInvalid, d)
	}
	if d <= 0 {
		d = 30 * time.Minute
	}
	d = (d + time.Minute - 1).Truncate(time.Minute)

	call := key.call("proc_dm_lock", wire.Number(int64(d/time.Minute)), "@dblock_out")
	answer, err := c.callWithOut(ctx, key, call, "TIMESTAMPDIFF(SECOND, NOW(), @dblock_out)")
	if err != nil {
		return nil, err
	}
	if !answer.out.Valid {
		return nil, &Refusal{Key: key, Reason: ErrHeld}
	}
	// The receipt is a local time, which the server cannot always turn back into an instant. What is
	// left on the wall clock is within seconds of d, unless the zone's offset changes on the way.
	left := time.Duration(answer.left.Int64) * time.Second
	offsetChange := (left - d).Round(30 * time.Minute)
	expires := time.Unix(answer.now, 0).Add(left - offsetChange).UTC()

	lock := &Lock{Key: key, Expires: expires, client: c, receipt: make(chan string, 1)}
	lock.receipt <- answer.out.String
	return lock, nil
}

// Unlock frees the lock. If that had expired or been forced, it frees nothing
// and the error wraps [ErrLost]. It works after ctx is cancelled, for up to 10
// seconds, so that it can be deferred. Commit the job's writes before it.
//
// It repeats a call that was not sent, or was rolled back. Only the first Unlock does
// anything, even if it fails: a later grant can have the same receipt.
func (l *Lock) Unlock(ctx context.Context) error {
	select {
	case receipt := <-l.receipt:
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), classicTimeout)
		defer cancel()
		answer, err := l.client.callWithOut(ctx, l.Key, l.Key.call("proc_dm_unlock", wire.Text(receipt), "@dblock_out"), "NULL")
		if err == nil && answer.out.String != "1" {
			return fmt.Errorf("%w: %q had expired or been forced", ErrLost, l.Key)
		}
		return err
	default:
		return nil
	}
}

// classicTimeout is how long the answer of a classic procedure is waited for.
const classicTimeout = 10 * time.Second

// A classicAnswer is an OUT parameter as text, the seconds left until it, and the time in epoch seconds.
type classicAnswer struct {
	out  sql.NullString
	left sql.NullInt64
	now  int64
}

// callWithOut reads an OUT parameter through a session variable, since the driver has no sql.Out.
func (c *Client) callWithOut(ctx context.Context, key Key, call wire.Call, leftSQL string) (classicAnswer, error) {
	policy := wire.Policy{Row: key.String(), Kind: wire.Once, Timeout: classicTimeout, RetryFor: classicTimeout / 2}
	read := "SELECT CAST(@dblock_out AS CHAR), " + leftSQL + ", UNIX_TIMESTAMP(), @@autocommit"
	return wire.Exec(ctx, c.pool, call, policy, func(ctx context.Context, conn *sql.Conn, send func() error) (a classicAnswer, err error) {
		// With autocommit off, a refusal may be for a snapshot that the application left open. The commit ends that one.
		for range 2 {
			if err := send(); err != nil {
				return a, err
			}
			var autocommit bool
			if err := conn.QueryRowContext(ctx, read).Scan(&a.out, &a.left, &a.now, &autocommit); err != nil || autocommit {
				return a, err
			}
			// The classic procedures never commit, and this transaction is nobody else's.
			if _, err := conn.ExecContext(ctx, "COMMIT AND NO CHAIN NO RELEASE"); err != nil || a.out.Valid {
				return a, err
			}
		}
		return a, nil
	})
}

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
// if d is zero or less. If the lock is held or paused, the error wraps [ErrHeld].
//
// A call that fails on the way is not repeated, since a classic lock has no
// request id. It may have taken the lock, which then expires.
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
	minutes := int64((d + time.Minute - 1) / time.Minute)

	a, err := c.callWithOut(ctx, key, key.call("proc_dm_lock", wire.Number(minutes), "@dblock_out"), "CAST(UNIX_TIMESTAMP(@dblock_out) AS SIGNED)")
	receipt, expires, now := a.out, a.seconds, a.now
	if err != nil {
		return nil, err
	}
	if !receipt.Valid {
		return nil, &Refusal{Key: key, Reason: ErrHeld}
	}
	lock := &Lock{Key: key, Expires: time.Unix(expires.Int64, 0).UTC(), client: c, receipt: make(chan string, 1)}
	lock.receipt <- receipt.String

	// The receipt is a local time, which names two instants when clocks go back,
	// and none that the server can convert past 2038. Status is exact.
	if early := now.Int64 + minutes*60 - expires.Int64; early < 0 || early >= 30*60 {
		states, err := c.Status(ctx, key)
		if err != nil {
			return nil, err
		}
		if len(states) != 1 || states[0].Kind != Classic || states[0].Expires.Unix() > now.Int64+minutes*60 {
			return nil, fmt.Errorf("%w: %q, as soon as it was granted", ErrLost, key)
		}
		lock.Expires = states[0].Expires
	}
	return lock, nil
}

// Unlock frees the lock. If that had expired or been forced, it frees nothing
// and the error wraps [ErrLost]. It works after ctx is cancelled, for up to 10
// seconds, so that it can be deferred.
//
// Only the first call does anything, even if it fails: a second could free
// another grant that has the same expiry.
func (l *Lock) Unlock(ctx context.Context) error {
	select {
	case receipt := <-l.receipt:
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), classicSilence)
		defer cancel()
		a, err := l.client.callWithOut(ctx, l.Key, l.Key.call("proc_dm_unlock", wire.Text(receipt), "@dblock_out"), "NULL")
		if err == nil && a.out.String != "1" {
			return fmt.Errorf("%w: %q had expired or been forced", ErrLost, l.Key)
		}
		return err
	default:
		return nil
	}
}

// classicSilence is how long the answer of a classic procedure is waited for.
const classicSilence = 10 * time.Second

// A classicAnswer is an OUT parameter as text and in epoch seconds, and the time.
type classicAnswer struct {
	out          sql.NullString
	seconds, now sql.NullInt64
}

// callWithOut reads an OUT parameter through a session variable, since the driver has no sql.Out.
func (c *Client) callWithOut(ctx context.Context, key Key, call wire.Call, seconds string) (classicAnswer, error) {
	policy := wire.Policy{Row: key.String(), Kind: wire.Once, Timeout: classicSilence, RetryFor: wire.Moment}
	return wire.Exec(ctx, c.pool, call, policy, func(ctx context.Context, conn *sql.Conn) (a classicAnswer, err error) {
		var autocommit bool
		err = conn.QueryRowContext(ctx, "SELECT CAST(@dblock_out AS CHAR), "+seconds+", UNIX_TIMESTAMP(), @@autocommit").
			Scan(&a.out, &a.seconds, &a.now, &autocommit)
		if err == nil && !autocommit {
			// The classic procedures never commit, and this transaction is nobody else's.
			_, err = conn.ExecContext(ctx, "COMMIT AND NO CHAIN NO RELEASE")
		}
		return a, err
	})
}

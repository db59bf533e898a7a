package dblock

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// ForceUnlock ends whatever grant or minimum hold the lock has, and reports
// whether it had one. A holder finds out at its next renewal or guard. To be
// sure that nobody takes over meanwhile, call [Client.Pause] first.
//
// A call that fails on the way is not repeated, since it could end a successor's grant.
func (c *Client) ForceUnlock(ctx context.Context, key Key) (released bool, err error) {
	status, err := c.operate(ctx, wire.Once, key, "proc_dm_force_unlock")
	return status == "released", err
}

// Pause refuses new grants of the lock until [Client.Resume], and leaves its
// holder alone. reason is for people, and has at most 1,024 characters.
func (c *Client) Pause(ctx context.Context, key Key, reason string) error {
	_, err := c.operate(ctx, wire.Ordinary, key, "proc_dm_pause", wire.Text(reason))
	return err
}

// Resume ends a pause, if there is one.
func (c *Client) Resume(ctx context.Context, key Key) error {
	_, err := c.operate(ctx, wire.Ordinary, key, "proc_dm_resume")
	return err
}

func (c *Client) operate(ctx context.Context, kind wire.Kind, key Key, procedure string, args ...wire.Arg) (status string, err error) {
	if err := key.Validate(); err != nil {
		return "", err
	}
	return first[string](ctx, c, key.call(procedure, args...), operator(kind, key.String()))
}

// Prune deletes every lock that has been free for idle, with its history, and
// counts them. It keeps locks that are paused or have had a tick.
func (c *Client) Prune(ctx context.Context, idle time.Duration) (deleted int64, err error) {
	if idle < 0 || idle > maxDuration {
		return 0, fmt.Errorf("%w: the idle time is %v: give 0 to a year", ErrInvalid, idle)
	}
	for {
		batch, err := first[int64](ctx, c, wire.NewCall("proc_dm_prune", wire.Millis(idle)), operator(wire.Ordinary, ""))
		if err != nil || batch == 0 {
			return deleted, err
		}
		deleted += batch
	}
}

// Now reads the database's clock.
func (c *Client) Now(ctx context.Context) (time.Time, error) {
	now, err := first[sql.NullInt64](ctx, c, wire.NewCall("proc_dm_now"), wire.Policy{Timeout: 4 * time.Second, RetryFor: 5 * time.Second})
	return wire.Instant(now), err
}

// operator waits past the server's default of 50 seconds for a row lock,
// so that a blocked call fails there, and cannot take effect after the caller has given up.
func operator(kind wire.Kind, row string) wire.Policy {
	return wire.Policy{Kind: kind, Row: row, Timeout: time.Minute, RetryFor: 5 * time.Second}
}

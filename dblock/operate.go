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
	if err := key.Validate(); err != nil {
		return false, err
	}
	policy := operator(key.String())
	policy.Kind = wire.Once
	status, err := first[string](ctx, c, key.call("proc_dm_force_unlock"), policy)
	return err == nil && status == "released", err
}

// Pause refuses new grants of the lock until [Client.Resume], and leaves its
// holder alone. reason is for people, and has at most 1,024 characters.
func (c *Client) Pause(ctx context.Context, key Key, reason string) error {
	if err := key.Validate(); err != nil {
		return err
	}
	_, err := first[any](ctx, c, key.call("proc_dm_pause", wire.Text(reason)), operator(key.String()))
	return err
}

// Resume ends a pause, if there is one.
func (c *Client) Resume(ctx context.Context, key Key) error {
	if err := key.Validate(); err != nil {
		return err
	}
	_, err := first[any](ctx, c, key.call("proc_dm_resume"), operator(key.String()))
	return err
}

// Prune deletes every lock that has been free for idle, with its history, and
// counts them. It keeps locks that are paused or have had a tick.
func (c *Client) Prune(ctx context.Context, idle time.Duration) (deleted int64, err error) {
	if idle < 0 || idle > maxDuration {
		return 0, fmt.Errorf("%w: the idle time is %v: give 0 to a year", ErrInvalid, idle)
	}
	for {
		batch, err := first[int64](ctx, c, wire.NewCall("proc_dm_prune", wire.Millis(idle)), operator(""))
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
func operator(rows string) wire.Policy {
	return wire.Policy{Row: rows, Timeout: time.Minute, RetryFor: 5 * time.Second}
}

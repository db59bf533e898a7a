package dblock

import (
	"context"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// The scheduler and the command reach these through internal/bridge, which says what each is for.
func init() {
	wire.Hooks[Client, Lease, Option, Run]{
		Pool:    func(c *Client) *wire.Pool { return c.pool },
		Owner:   func(c *Client) string { return c.owner },
		ReadRun: readRun,
		Adopt:   func(c *Client, g wire.Grant, options []Option) *Lease { return c.newLease(g, c.apply(options)) },
		Obtain: func(ctx context.Context, c *Client, lockType, id string, options []Option, claim wire.Claim) (*Lease, error) {
			return c.obtain(ctx, Key{lockType, id}, options, claim)
		},
		Triggered:    func(zone *time.Location) Option { return func(s *settings) { s.triggeredIn = zone } },
		Cancel:       (*Lease).cancelBy,
		Cancellation: func(l *Lease) context.Context { return l.cancellation },
	}.Register()
}

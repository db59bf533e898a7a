// Package bridge gives the scheduler and the command the parts of package dblock
// that are not public. dblock/hooks.go has the other side of each.
package bridge

import (
	"context"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

var hooks = wire.Registered[dblock.Client, dblock.Lease, dblock.Option, dblock.Run]()

// Pool returns the client's pool.
func Pool(c *dblock.Client) *wire.Pool { return hooks.Pool(c) }

// Owner returns the client's default label.
func Owner(c *dblock.Client) string { return hooks.Owner(c) }

// ReadRun reads a row like those of proc_dm_history.
func ReadRun(r wire.Row) (dblock.Run, error) { return hooks.ReadRun(r) }

// Adopt makes a lease of a grant that the caller obtained itself. The options must be valid.
func Adopt(c *dblock.Client, g wire.Grant, options ...dblock.Option) *dblock.Lease {
	return hooks.Adopt(c, g, options)
}

// Obtain is [dblock.Client.BeginRun] with another procedure.
func Obtain(ctx context.Context, c *dblock.Client, key dblock.Key, options []dblock.Option, claim wire.Claim) (*dblock.Lease, error) {
	return hooks.Obtain(ctx, c, key.Type, key.ID, options, claim)
}

// Triggered makes a run with no tick a triggered one, whose Tick is the time of its grant in zone.
func Triggered(zone *time.Location) dblock.Option { return hooks.Triggered(zone) }

// Cancel tells the lease that an operator has cancelled its run, as its next renewal would.
func Cancel(l *dblock.Lease, who string) { hooks.Cancel(l, who) }

// Cancellation ends when an operator has cancelled the run, with a cause that wraps [dblock.ErrCancelled].
// It is for a job that goes on after its own context has ended for another cause.
func Cancellation(l *dblock.Lease) context.Context { return hooks.Cancellation(l) }

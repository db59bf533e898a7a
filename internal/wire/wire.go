// Package wire is the one path by which calls reach the database.
//
// # Slow is not dead
//
// A server goes on with a call whose connection was closed, and keeps that
// connection until the call ends. So a [Line] does not hang up on a slow call:
//
//   - A call that is late is sent again beside itself, and the first answer counts.
//   - At any sign of trouble, calls become careful: the server is first told to
//     wait only a second for a lock. That shows the connection to be alive, and
//     a stalled call then comes back by itself and leaves nothing behind.
//   - A connection that stays silent is closed, but counted as a ghost until an
//     answer shows that the server is done with it. There may be as many ghosts
//     as the pool's bound, and no more.
//   - While jobs run, a connection is reserved for the calls that keep their
//     leases. Those are always careful, so no row can take it from the others.
package wire

import (
	"context"
	"time"
)

// Grant is a run that another procedure than package dblock's own has granted.
type Grant struct {
	Type, ID, RequestID string
	Token               int64
	Tick                time.Time
	Attempt             int
	// Deadline is the earliest that the lease can expire, on the monotonic clock.
	Deadline time.Time
	// Options is a []dblock.Option that is known to be valid, or nil.
	Options any
	// End, if set, is tried first for a run that has succeeded and has no hold. Unless it has
	// released the lease, the lease calls proc_dm_end_run. doubt is whether it may have.
	End func(ctx context.Context) (released, doubt bool)
}

// Package dblock sets these, which lets the rest of the module in without widening
// its API. A client is a *dblock.Client, a lease a *dblock.Lease, and options a []dblock.Option.
var (
	// LineOf returns the client's line.
	LineOf func(client any) *Line
	// OwnerOf returns the client's default label.
	OwnerOf func(client any) string
	// Check returns an error if the options, or the client's pool, are unfit for a lease.
	Check func(client, options any) error
	// HandBack withdraws a request, through any stall or outage until ctx ends.
	HandBack func(ctx context.Context, client any, lockType, id, requestID string) error
	// ReadRun reads a dblock.Run from a row like those of proc_dm_history.
	ReadRun func(Row) (run any, err error)
	// Adopt makes a lease of a grant.
	Adopt func(client any, g Grant) (lease any)
	// Obtain is BeginRun, with any call that answers as proc_dm_begin_run does.
	Obtain func(ctx context.Context, client any, lockType, id string, options any, build func(ttl, owner, requestID Arg) Call) (lease any, err error)
)

package wire

import (
	"context"
	"time"
)

// Grant is what the database said when it granted a lease.
type Grant struct {
	Type, ID, RequestID string
	Token               int64
	Attempt             int
	// Tick is the tick that the run uses up, in the job's zone. It is zero if there is none.
	Tick time.Time
	// TriggeredAt is when a run that was triggered with no tick started, in the job's zone. It is zero for any other.
	TriggeredAt time.Time
	// Deadline is the earliest that the lease can expire, on the monotonic clock.
	Deadline time.Time
	// End, if set, is tried first for a run that has succeeded and has no hold.
	// Unless it has released the lease, the lease calls proc_dm_end_run.
	End func(ctx context.Context) (released bool, doubt Doubt)
}

// Hooks are what package dblock lends to the rest of the module without exporting it. The type
// parameters stand for its types, which wire cannot import. Package bridge documents and calls them.
type Hooks[Client, Lease, Option, Run any] struct {
	Pool         func(*Client) *Pool
	Owner        func(*Client) string
	ReadRun      func(Row) (Run, error)
	Adopt        func(*Client, Grant, []Option) *Lease
	Obtain       func(ctx context.Context, c *Client, lockType, id string, options []Option, claim Claim) (*Lease, error)
	Triggered    func(zone *time.Location) Option
	Cancel       func(l *Lease, who string)
	Cancellation func(*Lease) context.Context
}

// A Claim is a way to ask for a lease.
type Claim struct {
	// Call writes a call that answers as proc_dm_begin_run does.
	Call func(ttl, owner, requestID Arg) Call
	// Zone is the one that the lease gives its tick in. It is nil for proc_dm_acquire, whose answer says nothing of ticks.
	Zone *time.Location
}

var registered any

// Register is called by package dblock, as it is initialized.
func (h Hooks[Client, Lease, Option, Run]) Register() { registered = h }

// Registered returns dblock's hooks.
func Registered[Client, Lease, Option, Run any]() Hooks[Client, Lease, Option, Run] {
	return registered.(Hooks[Client, Lease, Option, Run])
}

package wire

import "time"

// A Kind says which queue a call stands in, and whether it may be repeated.
type Kind int

const (
	// Ordinary is a call that is safe to repeat, as is every kind but Once.
	Ordinary Kind = iota
	// Once is a call that is not repeated if it may have taken effect.
	Once
	// TextRead is a read of users' text, which must come back whole in any connection character set.
	TextRead
	// Priority is a call that keeps or ends leases. It goes ahead of others, and may use a reserved connection.
	Priority
	// Final is a Priority call that is the last of its reservation.
	Final
	// Background is a write that waits on the server through a stall, even if this process exits.
	Background
)

// A Policy says how a call is made.
type Policy struct {
	Kind Kind
	// Row names the row that the call writes, or the first of them. It is empty for a call that only reads.
	Row string
	// CheckSchema is for a call that grants. It is not sent to a schema that is too old to take the grant back.
	CheckSchema bool
	// FailOnStall has the server wait only a second for a lock. The call then fails with [ErrRowWait], and is not repeated.
	FailOnStall bool
	// RetryFor is how long failures are retried, or zero for until the context ends. A stall gets twice as long,
	// and a pool that has never worked only a [Moment]. Time spent waiting for a connection does not count.
	RetryFor time.Duration
	// Timeout is how long the first attempt may go without an answer: 10 seconds if
	// zero. It doubles each time that it runs out, in case the server is only slow.
	Timeout time.Duration
	// HedgeAfter, if set, is how long an attempt is waited for before another starts beside it.
	HedgeAfter time.Duration
}

var (
	// Listing is the policy of a call that reads names.
	Listing = Policy{Kind: TextRead, RetryFor: 15 * time.Second}
	// Streaming is that of [Pool.Stream]: the server may sort for minutes before the first row.
	Streaming = Policy{Kind: TextRead, RetryFor: 15 * time.Second, Timeout: 10 * time.Minute}
)

// Moment is the time given to what should be quick, and to failures that more often mean a wrong setup than a passing fault.
const Moment = 2 * time.Second

func (p Policy) hasPriority() bool { return p.Kind == Priority || p.Kind == Final }

// A Result says how a call went, whether or not it failed.
type Result struct {
	// Sent is when the attempt that was answered was sent.
	Sent  time.Time
	Doubt Doubt
}

// Doubt is what is unknown about the attempts that were not answered. Greater is worse.
type Doubt int

const (
	// NoDoubt means that none has had any effect.
	NoDoubt Doubt = iota
	// MayHaveRun means that one may have taken effect.
	MayHaveRun
	// MayStillRun means that one may also still be on the server, or on its way there.
	MayStillRun
)

package dblock

import (
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// The reasons for a [Refusal]. A database failure is never one of them.
var (
	// ErrHeld means that someone holds the lock. That can be the caller: locks are not re-entrant.
	ErrHeld = errors.New("dblock: the lock is held")
	// ErrPaused means that an operator has paused the lock.
	ErrPaused = errors.New("dblock: the lock is paused")
	// ErrDone means that the tick has succeeded, or that a later one has begun. [Refusal.Superseded] says which.
	ErrDone = errors.New("dblock: the tick is done")
	// ErrExhausted means that the tick did not succeed and has no attempts left.
	ErrExhausted = errors.New("dblock: the tick has used up its attempts")
)

// Failures. Where the server raised one, the error also wraps its *mysql.MySQLError.
var (
	// ErrLost means that the grant is no longer current, or could not be renewed in time.
	ErrLost = wire.ErrLost
	// ErrCancelled means that an operator asked for the run to stop. The lease is
	// not lost: it is renewed until the job returns.
	ErrCancelled = errors.New("dblock: the run was cancelled")
	// ErrNotInstalled means that the database has not been migrated, has too old a schema, or has only the classic lock.
	ErrNotInstalled = wire.ErrNotInstalled
	// ErrInvalid means that an argument was refused, and nothing was changed.
	ErrInvalid = wire.ErrInvalid
	// ErrReadOnly means that the server is a replica, or read-only for another reason.
	ErrReadOnly = wire.ErrReadOnly
	// ErrCommitUnknown means that COMMIT was sent and no sure answer came: the
	// transaction has committed whole or not at all.
	ErrCommitUnknown = errors.New("dblock: the outcome of the commit is unknown")
)

// cancelError is the cause with which a job is stopped at an operator's request.
type cancelError struct {
	key Key
	who string
}

func (c cancelError) Error() string { return fmt.Sprintf("%v: %q, by %q", ErrCancelled, c.key, c.who) }
func (c cancelError) Unwrap() error { return ErrCancelled }

// Refusal is the error for a lock that the database would not grant.
type Refusal struct {
	Key Key
	// Reason is ErrHeld, ErrPaused, ErrDone or ErrExhausted, which errors.Is finds too.
	Reason error
	// Owner and Remaining describe the holder, if there is one. [Client.Lock] does not learn them.
	Owner     string
	Remaining time.Duration
	// Superseded is set with ErrDone if a later tick has begun, and the history does
	// not show that this one succeeded: it failed, never ran, or is too old to tell.
	Superseded bool
}

func (r *Refusal) Error() string {
	if errors.Is(r.Reason, ErrHeld) && r.Remaining > 0 {
		return fmt.Sprintf("%v: %q, by %q, for another %v", r.Reason, r.Key, r.Owner, r.Remaining.Round(time.Millisecond))
	}
	if r.Superseded {
		return fmt.Sprintf("dblock: a later tick of %q has begun, and the history shows no success for this one", r.Key)
	}
	return fmt.Sprintf("%v: %q", r.Reason, r.Key)
}

// Unwrap returns the reason.
func (r *Refusal) Unwrap() error { return r.Reason }

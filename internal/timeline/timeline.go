// Package timeline names the moments in a lease's life, as shares of its time
// to live. They count from when the last answered renewal was sent.
//
//	0%         33%        50%                 90%       96%   100%
//	|-----------|----------|-------------------|---------|-----|
//	renewed     renew      too late to start   cancel    kill  others may
//	            again      a job unrenewed     the job   it    take the lock
//
// A renewal has from 33% to 90% to get through, so an outage of half the time
// to live costs a job nothing.
package timeline

import "time"

// Of is the timeline of a lease with this time to live.
type Of time.Duration

func (t Of) share(parts, of time.Duration) time.Duration { return time.Duration(t) / of * parts }

// RenewLeft is the time that a lease has left when it is renewed.
func (t Of) RenewLeft() time.Duration { return t.share(2, 3) }

// StartLeft is the least time that a job starts with. A lease with less is renewed first.
func (t Of) StartLeft() time.Duration { return t.share(1, 2) }

// CancelLeft is the time left when a job whose lease was not renewed is told
// to stop. A job whose lock was forced gets no longer than that either.
func (t Of) CancelLeft() time.Duration { return t.share(1, 10) }

// KillLeft is the time left when a command is killed, so that it is gone before the lease is.
func (t Of) KillLeft() time.Duration { return t.share(1, 25) }

// Follow is how often a command's watcher is told the lease's deadline.
func (t Of) Follow() time.Duration { return min(t.share(1, 50), time.Second) }

// MinPause is the least time between two renewals.
func (t Of) MinPause() time.Duration { return t.share(1, 30) }

// RenewHedge is how long a renewal waits for its answer before it is also sent on another connection.
func (t Of) RenewHedge() time.Duration {
	return min(max(t.share(1, 25), 50*time.Millisecond), 2*time.Second)
}

// RenewTimeout is how long a renewal's connection may say nothing before it is taken
// for dead. That leaves over a fifth of the time to live to renew on a new one.
func (t Of) RenewTimeout() time.Duration {
	return min(max(t.share(1, 3), 500*time.Millisecond), time.Minute)
}

// ClaimHedge is [Of.RenewHedge] for a claim or a release, which can afford to wait
// longer. Their timeout is twice that.
func (t Of) ClaimHedge() time.Duration {
	return min(max(t.share(1, 6), 500*time.Millisecond), 3*time.Second)
}

// RetryFor is how long a call is repeated, which outlasts a restart of half the time to live.
func (t Of) RetryFor() time.Duration { return max(t.share(2, 3), 5*time.Second) }

// OptionalWait is the longest wait for what a lease can do without: a connection
// to reserve, or its turn at the row between a renewal and a guard.
func (t Of) OptionalWait() time.Duration { return min(t.share(1, 6), time.Second) }

// EndWait is how long a node may put off recording a success, in order to start other runs.
func (t Of) EndWait() time.Duration { return min(t.share(1, 50), 500*time.Millisecond) }

// Commit is how long each of a transaction's BEGIN, guard and COMMIT may take.
func (t Of) Commit() time.Duration { return max(time.Duration(t), 10*time.Second) }

// Brief reports whether a renewal cannot afford to queue behind a few calls that wait for their rows.
func (t Of) Brief() bool { return time.Duration(t) < 15*time.Second }

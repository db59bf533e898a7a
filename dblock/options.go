package dblock

import (
	"fmt"
	"time"
)

// DefaultTTL is a lease's time to live, unless [WithTTL] gives another.
const DefaultTTL = time.Minute

const (
	minTTL      = 100 * time.Millisecond
	maxDuration = 365 * 24 * time.Hour
)

// An Option adjusts one lease or run.
type Option func(*settings)

type settings struct {
	ttl, minHold, retryDelay time.Duration
	wait                     bool
	owner                    string
	attempts                 int
	// triggeredIn is the job's zone, if a run with no tick is a triggered one.
	triggeredIn *time.Location
}

// WithTTL sets how long a lease lasts without a renewal, which is how long a
// crashed holder keeps others out: from 100 ms to a year. The default is [DefaultTTL].
func WithTTL(ttl time.Duration) Option { return func(s *settings) { s.ttl = ttl } }

// WithWait waits for a lock that is held or paused, and for a database that is
// down, until the context ends. A waiter has the lock within a second of its
// release. Waiters form no queue. A wait that runs out returns the context's
// error, and names the holder. By default a refusal is returned at once.
func WithWait() Option { return func(s *settings) { s.wait = true } }

// WithMinHold keeps others out until this long after the grant, however soon
// the lease is released. The default is none.
func WithMinHold(d time.Duration) Option { return func(s *settings) { s.minHold = d } }

// WithOwner sets the label that status and history show, of at most 255
// characters. It grants nothing. The default is the host's name and the process id.
func WithOwner(owner string) Option { return func(s *settings) { s.owner = owner } }

// WithAttempts sets how many runs a tick may have, across all nodes, before it
// is exhausted. The default is 1. It has no effect on a lease that is not for a tick.
func WithAttempts(n int) Option { return func(s *settings) { s.attempts = n } }

// WithRetryDelay keeps the lock for this long after a run fails, if its tick
// has attempts left. The default is none.
func WithRetryDelay(d time.Duration) Option { return func(s *settings) { s.retryDelay = d } }

func (c *Client) apply(options []Option) settings {
	s := settings{ttl: DefaultTTL, owner: c.owner, attempts: 1}
	for _, option := range options {
		option(&s)
	}
	return s
}

func (s settings) check() error {
	switch {
	case s.ttl < minTTL || s.ttl > maxDuration:
		return fmt.Errorf("%w: the time to live is %v: give 100ms to a year", ErrInvalid, s.ttl)
	case s.minHold < 0 || s.minHold > maxDuration:
		return fmt.Errorf("%w: the minimum hold is %v: give 0 to a year", ErrInvalid, s.minHold)
	case s.retryDelay < 0 || s.retryDelay > maxDuration:
		return fmt.Errorf("%w: the retry delay is %v: give 0 to a year", ErrInvalid, s.retryDelay)
	case s.attempts < 1:
		return fmt.Errorf("%w: the number of attempts is %d: give 1 or more", ErrInvalid, s.attempts)
	}
	return nil
}

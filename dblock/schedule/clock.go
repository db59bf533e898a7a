package schedule

import "time"

// A clock is a reading of the database's, in epoch milliseconds, from which
// monotonic time counts on. It was taken at the reply, so it errs on the late side.
type clock struct {
	reading int64
	takenAt time.Time
	// slack is how long the call took, and so how late the clock can be.
	slack time.Duration
}

// at is the database's time at a moment on this host.
func (c clock) at(t time.Time) int64 { return c.reading + t.Sub(c.takenAt).Milliseconds() }

func (c clock) now() int64 { return c.at(time.Now()) }

// atMost is never before the database's time.
func (c clock) atMost() int64 { return c.at(time.Now().Add(c.slack)) + 2 } // two roundings down

// Package decide says what a node should do about a job. It is pure, and knows no database.
//
// # Why no tick is lost or counted twice
//
// A job's [State] is in its lock's row: a plan, which says what the ticks are,
// and a mark up to which every tick is begun or skipped. The mark moves only in
// the UPDATE that begins a tick or records a skip, and only if the row is as
// the node saw it. A node therefore needs no memory of ticks, and one that
// decides on a stale row only wastes a call.
//
// # Why no job is forgotten
//
// Nodes read a row only once its Wake has come. [Decide] leaves that in the past
// for as long as a node has something to do, and otherwise sets it to the first
// moment at which time alone could change that. Each procedure that changes it
// in another way, such as by ending a lease or a pause, lowers Wake itself.
//
// Times in this package are epoch milliseconds on the database's clock, unless they are a time.Time.
package decide

import (
	"math"
	"time"
)

const (
	// None stands for NULL, and is before every time.
	None int64 = -1
	// Never is after every time.
	Never int64 = math.MaxInt64
)

// LookEvery is the longest between two looks of a node at its jobs.
const LookEvery = 2 * time.Second

const (
	// comeWithin is how soon a node must come for a tick that had none to run under missed=skip.
	comeWithin = 60_000
	// aheadLimit is the procedures' own: see far_ahead.
	aheadLimit = 300_000
	// pollEvery is the time between looks at a row whose change would wake nobody.
	pollEvery = 1500
	// holdBack leaves a retry to the other nodes, each of which looks at least once meanwhile.
	holdBack = int64(LookEvery/time.Millisecond) + 1000
	// skipAfter lets a caller with a timer of its own begin a tick before it is recorded as skipped.
	skipAfter = 400
	// maxBacklog is how many ticks missed=all goes back.
	maxBacklog = 1000
)

// Instant is ms as a time, or the zero Time if it is [None] or [Never].
func Instant(ms int64) time.Time {
	if ms == None || ms == Never {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

// millis undoes Instant, with absent for the zero Time.
func millis(t time.Time, absent int64) int64 {
	if t.IsZero() {
		return absent
	}
	return t.UnixMilli()
}

// Package fleet is what the database knows of jobs: the calls that read and
// write it, and [Decide], which says what a node should do next.
//
// # Why no tick is lost or counted twice
//
// A job's books are in its lock's row: a plan, which says what the ticks are,
// and a mark up to which every tick is begun or skipped. The mark moves only in
// the UPDATE that begins a tick or records a skip, and only if the row is as
// the node saw it. A node therefore needs no memory of ticks, and one that
// decides on a stale row only wastes a call.
//
// Times in this package are epoch milliseconds on the database's clock, unless they are a time.Time.
package fleet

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

const (
	// ReportEvery is how often a node reports in, and the longest between two looks at its jobs.
	ReportEvery = 5 * time.Second
	// Silence is how long a node stays live without a report.
	Silence = 30 * time.Second

	// comeWithin is how soon a node must come for a tick that had none to run under missed=skip.
	comeWithin = 60_000
	// aheadLimit is the procedures' own: see proc_dm_jobs.
	aheadLimit = 300_000
	// watchEvery is the time between looks at a held lock for which work waits.
	watchEvery = 1500
	// holdBack leaves a retry to the other nodes, each of which looks at least once meanwhile.
	holdBack = 2 * watchEvery
	// skipAfter lets a caller with a timer of its own begin a tick before it is recorded as skipped.
	skipAfter = 400

	// maxBacklog is how many ticks missed=all goes back.
	maxBacklog = 1000
	// maxWalk bounds the ticks that one decision counts, so that a long gap holds up no other job.
	maxWalk = 100_000
	// historySize is how many runs a lock keeps.
	historySize = 1000
)

// instant is ms as a time, or the zero Time if it is [None] or [Never].
func instant(ms int64) time.Time {
	if ms == None || ms == Never {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

// millis undoes instant, with absent for the zero Time.
func millis(t time.Time, absent int64) int64 {
	if t.IsZero() {
		return absent
	}
	return t.UnixMilli()
}

package cron

import (
	"iter"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/zonename"
)

// This file turns clock readings into instants. A reading is what a wall clock
// shows, written as seconds since that clock showed 1970-01-01 00:00:00; it is
// the instant plus the zone's offset at that instant.

// maxOffset bounds the distance between a reading and its instant in any zone.
const maxOffset = secondsPerDay

// span is a run of instants, both ends included, that share one offset.
type span struct{ first, last, offset int64 }

// spans covers the instants from first to last, in order.
func spans(zone *time.Location, first, last int64) iter.Seq[span] {
	return func(yield func(span) bool) {
		for at := first; at <= last; {
			t := time.Unix(at, 0).In(zone)
			_, offset := t.Zone()
			next := last + 1
			if end := zonename.OffsetEnd(t); !end.IsZero() {
				next = min(next, end.Unix())
			}
			if !yield(span{at, next - 1, int64(offset)}) {
				return
			}
			at = next
		}
	}
}

// fixedTimes ticks when the clock first reaches or passes a matching reading.
// That one definition runs a skipped time at the jump, merges several skipped
// times, and leaves out the second pass of a repeated hour.
type fixedTimes struct {
	calendar *calendar
	zone     *time.Location
}

func (f fixedTimes) atOrAfter(instant int64) (int64, bool) {
	reading, ok := f.calendar.atOrAfter(f.highestReading(instant-1) + 1)
	if !ok {
		return 0, false
	}
	return f.firstReached(reading)
}

func (f fixedTimes) atOrBefore(instant int64) (int64, bool) {
	reading, ok := f.calendar.atOrBefore(f.highestReading(instant))
	if !ok {
		return 0, false
	}
	return f.firstReached(reading)
}

// highestReading is the furthest that the clock has got by the instant.
func (f fixedTimes) highestReading(instant int64) int64 {
	highest := instant - maxOffset
	for s := range spans(f.zone, instant-2*maxOffset, instant) {
		highest = max(highest, s.last+s.offset)
	}
	return highest
}

// firstReached is the first instant when the clock shows the reading or more.
func (f fixedTimes) firstReached(reading int64) (int64, bool) {
	for s := range spans(f.zone, reading-maxOffset, reading+maxOffset) {
		if reading <= s.last+s.offset {
			return max(s.first, reading-s.offset), true
		}
	}
	return 0, false
}

// clockTimes ticks at every instant when the clock shows a matching reading.
//
// Its searches look at a window of instants span by span, then leap to the
// neighbourhood of the nearest matching reading, so that the clock changes on
// the way to a distant tick cost nothing.
type clockTimes struct {
	calendar *calendar
	zone     *time.Location
}

const window = 2 * maxOffset

func (c clockTimes) atOrAfter(instant int64) (int64, bool) {
	for {
		for s := range spans(c.zone, instant, instant+window) {
			if reading, ok := c.calendar.atOrAfter(s.first + s.offset); ok && reading <= s.last+s.offset {
				return reading - s.offset, true
			}
		}
		instant += window + 1
		reading, ok := c.calendar.atOrAfter(instant - maxOffset)
		if !ok {
			return 0, false
		}
		instant = max(instant, reading-maxOffset)
	}
}

func (c clockTimes) atOrBefore(instant int64) (tick int64, found bool) {
	for {
		for s := range spans(c.zone, instant-window, instant) {
			if reading, ok := c.calendar.atOrBefore(s.last + s.offset); ok && reading >= s.first+s.offset {
				tick, found = reading-s.offset, true
			}
		}
		if found {
			return tick, true
		}
		instant -= window + 1
		reading, ok := c.calendar.atOrBefore(instant + maxOffset)
		if !ok {
			return 0, false
		}
		instant = min(instant, reading+maxOffset)
	}
}

package cron

import "time"

// Ticks are whole seconds, so the package computes in seconds since the Unix
// epoch, within the years that RFC 3339 can write.
const (
	firstYear, lastYear = 1, 9999

	firstSecond int64 = -62135596800 // 0001-01-01T00:00:00Z
	lastSecond  int64 = 253402300799 // 9999-12-31T23:59:59Z

	secondsPerDay = 24 * 60 * 60
)

// Schedule is a parsed expression in a time zone. It never changes and is safe
// for concurrent use. Get one from [Parse].
type Schedule struct {
	expr  string
	zone  *time.Location
	ticks ticks
}

// ticks is a set of instants.
type ticks interface {
	atOrAfter(instant int64) (tick int64, ok bool)
	atOrBefore(instant int64) (tick int64, ok bool)
	canonical() string
}

// Next returns the first fire time strictly after t, in the schedule's zone.
//
// It returns the zero Time when there is none: the years that the expression
// names are over, or the answer would lie after the year 9999.
func (s *Schedule) Next(t time.Time) time.Time {
	if t.Unix() >= lastSecond {
		return time.Time{}
	}
	return s.timeOf(s.ticks.atOrAfter(max(t.Unix()+1, firstSecond)))
}

// Prev returns the last fire time at or before t, in the schedule's zone. It
// returns the zero Time when there is none.
func (s *Schedule) Prev(t time.Time) time.Time {
	if t.Unix() < firstSecond {
		return time.Time{}
	}
	return s.timeOf(s.ticks.atOrBefore(min(t.Unix(), lastSecond)))
}

// String returns the expression as it was given to [Parse].
func (s *Schedule) String() string { return s.expr }

// Zone returns the zone in effect: the one that the expression names with
// CRON_TZ=, or else the one given to [Parse], or else UTC.
func (s *Schedule) Zone() *time.Location { return s.zone }

func (s *Schedule) timeOf(tick int64, ok bool) time.Time {
	if !ok || tick < firstSecond || tick > lastSecond {
		return time.Time{}
	}
	return time.Unix(tick, 0).In(s.zone)
}

// interval ticks at every multiple of so many seconds since the epoch.
type interval int64

func (n interval) atOrAfter(instant int64) (int64, bool) {
	return n.atOrBefore(instant + int64(n) - 1)
}

func (n interval) atOrBefore(instant int64) (int64, bool) {
	return roundDown(instant, int64(n)), true
}

// roundDown rounds toward the past on both sides of the epoch.
func roundDown(seconds, unit int64) int64 {
	return seconds - (seconds%unit+unit)%unit
}

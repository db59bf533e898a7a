package cron

import (
	"math/bits"
	"time"
)

// Count returns how many fire times there are after one time, up to and including
// another. It takes a step for each day between them, not for each fire time.
func (s *Schedule) Count(after, until time.Time) int64 {
	first, last := max(after.Unix(), firstSecond-1)+1, min(until.Unix(), lastSecond)
	if first > last {
		return 0
	}
	if n, ok := s.ticks.(interval); ok {
		return (roundDown(last, int64(n)) - roundDown(first-1, int64(n))) / int64(n)
	}
	var count int64
	for span := range spans(s.zone, first, last) {
		// The clock may have jumped at a span's first instant, so that one is looked up.
		if tick, ok := s.ticks.atOrAfter(span.first); ok && tick == span.first {
			count++
		}
		switch ticks := s.ticks.(type) {
		case clockTimes:
			count += ticks.calendar.count(span.first+span.offset, span.last+span.offset)
		case fixedTimes:
			count += ticks.calendar.count(ticks.highestReading(span.first), span.last+span.offset)
		}
	}
	return count
}

// count is the number of matching readings after one, up to and including another.
func (c *calendar) count(after, until int64) (count int64) {
	day, ok := c.dayAtOrAfter(roundDown(after, secondsPerDay))
	for ; ok && day <= until && after < until; day, ok = c.dayAtOrAfter(day + secondsPerDay) {
		count += c.timesUpTo(min(until-day, secondsPerDay-1))
		if after >= day {
			count -= c.timesUpTo(after - day)
		}
	}
	return count
}

// timesUpTo counts the matching times of a day, up to and including this second.
func (c *calendar) timesUpTo(second int64) int64 {
	h, m, s := int(second/3600), int(second/60%60), int(second%60)
	count := c.hours.upTo(h-1).size() * c.minutes.size() * c.seconds.size()
	if c.hours.has(h) {
		count += c.minutes.upTo(m-1).size() * c.seconds.size()
	}
	if c.hours.has(h) && c.minutes.has(m) {
		count += c.seconds.upTo(s).size()
	}
	return count
}

func (s set) size() int64 { return int64(bits.OnesCount64(uint64(s))) }

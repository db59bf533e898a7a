package cron

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"time"
)

// Canonical returns a text that is equal for two spellings of one schedule, such
// as "@daily" and "0 0 0 * * ?". Two schedules with the same text and the same
// [Schedule.Zone] have the same fire times from 2025 on. The text does not name
// the zone, and is not an expression.
//
// It may be stored: it is the same in every release, and changes only if the
// zone's own rules do.
func (s *Schedule) Canonical() string { return s.ticks.canonical() }

func (n interval) canonical() string   { return fmt.Sprintf("every %d", n) }
func (f fixedTimes) canonical() string { return f.calendar.canonical(f.zone, "fixed") }
func (c clockTimes) canonical() string { return c.calendar.canonical(c.zone, "clock") }

// canonical names the rule for clock changes only if one can touch a fire time,
// and describes a calendar that is an interval as that interval.
func (c *calendar) canonical(zone *time.Location, rule string) string {
	// These years stand for a zone's rules. They are fixed so that the text is.
	offsets := slices.Collect(spans(zone, midnightOf(2025, 1, 1).Unix(), midnightOf(2040, 1, 1).Unix()))
	if !c.meetsChange(offsets) {
		rule = "any"
	}
	days, daily := c.dayTable()
	if n, first := c.period(); daily && n != 0 && rule != "fixed" &&
		!slices.ContainsFunc(offsets, func(s span) bool { return (first-s.offset)%n != 0 }) {
		return interval(n).canonical()
	}
	return fmt.Sprintf("%s %x %x %x %x", rule, c.seconds, c.minutes, c.hours, sha256.Sum256(days))
}

// meetsChange reports whether the clock skips or repeats one of the times of day.
func (c *calendar) meetsChange(offsets []span) bool {
	for i := 1; i < len(offsets); i++ {
		before, after := offsets[i-1].offset, offsets[i].offset
		from, to := offsets[i].first+min(before, after), offsets[i].first+max(before, after)
		for midnight := roundDown(from, secondsPerDay); midnight < to; midnight += secondsPerDay {
			if second, ok := c.timeAtOrAfter(int(max(from-midnight, 0))); ok && midnight+second < to {
				return true
			}
		}
	}
	return false
}

// dayTable lists the matching days of every month that can occur, and reports
// whether they are all days.
func (c *calendar) dayTable() (table []byte, daily bool) {
	add := func(key int, days set) {
		if days != 0 {
			table = binary.BigEndian.AppendUint64(table, uint64(key)<<32|uint64(days))
		}
	}
	for _, year := range c.years {
		for m := 1; m <= 12; m++ {
			add(year*100+m, c.daysIn(year, m))
		}
	}
	if c.years != nil {
		return table, false
	}
	daily = true
	for i, length := range [...]int{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 29} { // a year, and a leap year's start
		for weekday := range 7 {
			var days set
			if c.months.has(i%12 + 1) {
				days = c.days(month{length, weekday})
			}
			add(i*7+weekday, days)
			daily = daily && days.count() == length
		}
	}
	return table, daily
}

// period returns the seconds between the times of day, or 0 unless they are
// evenly spaced round the clock, and the first of those times.
func (c *calendar) period() (n, first int64) {
	count := 1
	for _, f := range []struct {
		values set
		size   int
	}{{c.seconds, 60}, {c.minutes, 60}, {c.hours, 24}} {
		if !f.values.evenlySpaced(f.size) || count > 1 && f.values.count() < f.size {
			return 0, 0
		}
		count *= f.values.count()
	}
	return int64(secondsPerDay / count), secondOfDay(c.hours.lowest(), c.minutes.lowest(), c.seconds.lowest())
}

func (s set) count() int { return bits.OnesCount64(uint64(s)) }

// evenlySpaced reports whether the members divide a circle of that size equally.
func (s set) evenlySpaced(size int) bool {
	step := size / s.count()
	return size%s.count() == 0 && (s<<step|s>>(size-step)).upTo(size-1) == s
}

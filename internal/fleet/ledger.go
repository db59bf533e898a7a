package fleet

import (
	"encoding/json"
	"slices"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// The reasons for a skip.
const (
	NoNode = "no-node"
	Held   = "held"
	Paused = "paused"
	Late   = "late"
)

// maxPeriods bounds the edits that one record of skips spans.
const maxPeriods = 50

// A ledger is a row whose books are being brought up to its Now.
type ledger struct {
	Row
	view    View
	changed bool
	skipped Skip
	// oldest is the earliest tick that may still run.
	oldest int64
}

// A fate is what becomes of a tick: it was begun, or is skipped for a reason, or else it halts the books.
type fate struct {
	begun  bool
	reason string
	halt
}

// A halt is why the books go no further.
type halt struct {
	// runs is the tick, if it should be run.
	runs int64
	// until is when its fate will be known, if that is before the next tick.
	until              int64
	more, needsHistory bool
}

// history is the ticks that have runs. Nothing is known of those before from.
type history struct {
	ran  map[int64]bool
	from int64
}

// newHistory reads runs, which are newest first.
func newHistory(runs []dblock.Run) *history {
	h := &history{ran: map[int64]bool{}, from: Never}
	for _, run := range runs {
		if !run.Tick.IsZero() {
			h.from = run.Tick.UnixMilli()
			h.ran[h.from] = true
		}
	}
	if len(runs) < historySize {
		h.from = 0
	}
	return h
}

// account goes through the ticks in order. One write can start or extend only one record of skips.
func (l *ledger) account() halt {
	ticks := l.plan.Timetable
	l.oldest = l.oldestToRun()
	before, merged := l.skip, false
	defer func() {
		if l.skipped.Count > 0 {
			l.describeSkip(before, merged)
		}
	}()

	for range maxWalk {
		tick := ticks.next(l.accounted)
		returned := l.returned() && tick > l.lastTick
		var f fate
		switch {
		case returned && l.skip.first <= l.lastTick && l.lastTick <= l.skip.last: // it was a rerun
			l.maxAttempts, l.changed = 0, true
			continue
		case returned:
			tick, f = l.lastTick, l.fateOfWaiting(l.lastTick)
		case tick <= l.lastTick:
			f = l.fateOfOvertaken(tick)
		default:
			f = l.fateOfWaiting(tick)
		}

		if f.reason != "" {
			adjoins := l.skip.reason == f.reason && (l.skip.last == l.accounted && !returned || returned && l.skip.last == ticks.prev(tick-1))
			if l.skipped.Count == 0 {
				merged = adjoins && len(l.skip.periods()) < maxPeriods
				if l.skipped.First, l.skipped.Reason = instant(tick), f.reason; !merged {
					l.skip = record{number: l.skip.number + 1, first: tick, reason: f.reason}
				}
			} else if !adjoins {
				return halt{more: true}
			}
			l.skip.last, l.skipped.Last = tick, instant(tick)
			l.skip.count++
			l.skipped.Count++
			if returned {
				l.maxAttempts = 0
			}
		} else if !f.begun {
			return f.halt
		}
		l.accounted, l.changed = max(l.accounted, tick), true
	}
	return halt{more: true}
}

// describeSkip keeps with the record what its ticks were, since the plan will forget.
func (l *ledger) describeSkip(before record, merged bool) {
	periods, last := timetable(nil), l.skip.first-1
	if merged {
		periods, last = before.periods(), before.last
	}
	l.skip.timetable = encode(periods.extended(l.plan.Timetable, last, l.skip.last))
}

// periods is empty if this host cannot read them.
func (r record) periods() (tt timetable) {
	if json.Unmarshal([]byte(r.timetable), &tt) != nil {
		return nil
	}
	return tt
}

// oldestToRun is the latest tick, or under missed=all the first of the last thousand that were not paused.
func (l *ledger) oldestToRun() int64 {
	if l.view.visit != nil {
		return l.view.visit.tick
	}
	tick := l.plan.Timetable.prev(l.Now)
	if l.plan.Missed != MissedAll {
		return tick
	}
	for count := 0; tick > l.accounted || (tick == l.lastTick && l.returned()); {
		if i := slices.IndexFunc(l.pauses, func(s span) bool { return s.has(tick) }); i >= 0 {
			tick = l.pauses[i].from
		} else if count++; count == maxBacklog {
			return tick
		}
		tick = l.plan.Timetable.prev(tick - 1)
	}
	return None
}

// fateOfOvertaken is for a tick that is no later than one that another caller has begun.
func (l *ledger) fateOfOvertaken(tick int64) fate {
	switch h := l.view.history; {
	case tick == l.lastTick:
		return fate{begun: true}
	case tick > l.Now:
		return fate{}
	case h == nil:
		return fate{halt: halt{needsHistory: true}}
	case h.ran[tick] || tick < h.from:
		return fate{begun: true}
	}
	return fate{reason: l.reason(tick)}
}

// fateOfWaiting is the table of missed ticks in docs/scheduling.md.
func (l *ledger) fateOfWaiting(tick int64) fate {
	if tick > l.Now {
		return fate{halt: halt{until: tick}}
	}
	cause, missed := l.cause(tick), l.plan.Missed
	var reason string
	switch visit := l.view.visit; {
	case visit != nil && (tick > visit.tick || (tick == visit.tick && !visit.refused)):
		return fate{}
	case cause == Paused:
		reason = Paused
	case tick < l.oldest && missed == MissedAll:
		reason = Late
	case tick < l.oldest:
		reason = l.reason(tick)
	case visit != nil && l.held:
		reason = Held
	case visit != nil:
		return fate{}
	case missed == MissedSkip && (cause == Held || (cause == NoNode && !l.nodeCameFor(tick))):
		reason = cause
	case l.Now > l.expiry(tick):
		reason = Late
	default:
		return fate{halt: halt{runs: tick}}
	}

	// After an outage, a holder may be about to say that it ended long ago, and a node that it was up all along.
	if l.view.Unsure && ((reason == Held && l.held) || (reason == NoNode && tick >= l.oldest)) {
		return fate{halt: halt{until: l.Now + watchEvery}}
	}
	// A run that follows would hide that the lock was held at the tick.
	if l.Now < tick+skipAfter && l.view.visit == nil && (l.held || !l.urgent()) {
		return fate{halt: halt{until: tick + skipAfter}}
	}
	return fate{reason: reason}
}

// cause is what went on when the tick passed. Late means that nothing is known to have been in its way.
func (l *ledger) cause(tick int64) string {
	switch {
	case within(l.pauses, tick):
		return Paused
	case l.grant.has(tick) && tick != l.grant.from:
		return Held
	case tick >= l.view.Since || within(l.attended, tick):
		return Late
	}
	return NoNode
}

// reason is why a tick did not run before the next came. If that one met a hold or a pause, so did this one while it waited.
func (l *ledger) reason(tick int64) string {
	cause := l.cause(tick)
	if next := l.plan.Timetable.next(tick); cause == Late && next <= l.Now {
		if then := l.cause(next); then == Held || then == Paused {
			return then
		}
	}
	return cause
}

func (l *ledger) nodeCameFor(tick int64) bool {
	soon := span{tick, tick + comeWithin + 1}
	return soon.has(l.view.Since) || slices.ContainsFunc(l.attended, func(s span) bool { return soon.has(s.from) })
}

// expiry is the last moment at which an attempt at the tick may start.
func (l *ledger) expiry(tick int64) int64 {
	if l.plan.MaxLate == 0 {
		return Never
	}
	return tick + l.plan.MaxLate
}

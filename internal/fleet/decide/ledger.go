package decide

import (
	"maps"
	"slices"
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

// A ledger is a row whose state is being brought up to its Now.
type ledger struct {
	Row
	view    View
	step    Step
	changed bool
	// oldest is the earliest tick that may still run.
	oldest int64
}

// An outcome is what becomes of a tick: it was begun, or is skipped for a reason, or else the accounting stops at it.
type outcome struct {
	begun  bool
	reason string
	stop
}

// A stop is why the accounting goes no further.
type stop struct {
	// runs is the tick, if it should be run.
	runs int64
	// until is when its outcome will be known, if that is before the next tick.
	until              int64
	more, needsHistory bool
}

// account goes through the ticks in order, taking at once those that have one outcome.
// One write can start or extend only one record of skips.
func (l *ledger) account() stop {
	ticks, skipped := l.Plan.Timetable, &l.step.Skipped
	l.oldest = l.oldestToRun()
	before, merged, moments := l.Skip, false, l.moments()
	defer func() {
		if skipped.Count > 0 {
			l.describeSkip(before, merged)
		}
	}()

	for {
		tick := ticks.Next(l.Accounted)
		handedBack := l.handedBack() && tick > l.LastTick
		var o outcome
		switch {
		case handedBack && l.Skip.First <= l.LastTick && l.LastTick <= l.Skip.Last: // it was a rerun
			l.MaxAttempts, l.changed = 0, true
			continue
		case handedBack:
			tick, o = l.LastTick, l.outcomeOfWaiting(l.LastTick)
		case tick <= l.LastTick:
			o = l.outcomeOfOvertaken(tick)
		default:
			o = l.outcomeOfWaiting(tick)
		}
		if o.reason == "" && !o.begun {
			return o.stop
		}

		last := l.lastAlike(tick, moments)
		if o.reason != "" {
			previous := l.Accounted
			if handedBack {
				previous = ticks.Prev(tick - 1)
			}
			adjoins := l.Skip.Reason == o.reason && l.Skip.Last == previous
			if skipped.Count == 0 {
				merged = adjoins && len(ReadTimetable(l.Skip.Timetable)) < maxPeriods
				if skipped.First, skipped.Reason = tick, o.reason; !merged {
					l.Skip = Record{Number: l.Skip.Number + 1, First: tick, Reason: o.reason}
				}
			} else if !adjoins {
				return stop{more: true}
			}
			count := 1 + ticks.count(tick, last)
			l.Skip.Last, l.Skip.Count = last, l.Skip.Count+count
			skipped.Last, skipped.Count = last, skipped.Count+count
			if handedBack {
				l.MaxAttempts = 0
			}
		}
		l.Accounted, l.changed = max(l.Accounted, last), true
	}
}

// moments lists, in order, every time that the outcomes below compare a tick with.
func (l *ledger) moments() []int64 {
	moments := []int64{l.Now, l.Now - skipAfter, l.Now - l.Plan.MaxLate, l.oldest, l.LastTick, l.view.Since}
	for _, s := range slices.Concat(l.Pauses, l.Covered, []Span{l.Grant}) {
		moments = append(moments, s.From, s.Until)
	}
	if h := l.view.History; h != nil {
		moments = slices.AppendSeq(append(moments, h.From), maps.Keys(h.Ran))
	}
	slices.Sort(moments)
	return moments
}

// lastAlike returns the last tick that is sure to have the outcome of this one.
func (l *ledger) lastAlike(tick int64, moments []int64) int64 {
	i, _ := slices.BinarySearch(moments, tick)
	if i == len(moments) {
		return tick
	}
	// The last before the next moment is left out, since its reason depends on the tick after it.
	ticks := l.Plan.Timetable
	return max(tick, ticks.Prev(ticks.Prev(moments[i]-1)-1))
}

// describeSkip keeps with the record what its ticks were, since the plan will forget.
func (l *ledger) describeSkip(before Record, merged bool) {
	periods, last := Timetable(nil), l.Skip.First-1
	if merged {
		periods, last = ReadTimetable(before.Timetable), before.Last
	}
	l.Skip.Timetable = encode(periods.extended(l.Plan.Timetable, last, l.Skip.Last))
}

// oldestToRun is the latest tick, or under missed=all the first of the last thousand that were not paused.
func (l *ledger) oldestToRun() int64 {
	ticks := l.Plan.Timetable
	switch {
	case l.view.Visit != nil:
		return l.view.Visit.Tick
	case l.Plan.Missed != MissedAll:
		return ticks.Prev(l.Now)
	case ticks.count(l.Accounted, l.Now) < maxBacklog:
		return None
	}
	for tick, count := ticks.Prev(l.Now), 0; tick > l.Accounted || (tick == l.LastTick && l.handedBack()); {
		if i := slices.IndexFunc(l.Pauses, func(s Span) bool { return s.has(tick) }); i >= 0 {
			tick = l.Pauses[i].From
		} else if count++; count == maxBacklog {
			return tick
		}
		tick = ticks.Prev(tick - 1)
	}
	return None
}

// outcomeOfOvertaken is for a tick that is no later than one that another caller has begun.
func (l *ledger) outcomeOfOvertaken(tick int64) outcome {
	switch h := l.view.History; {
	case tick == l.LastTick:
		return outcome{begun: true}
	case tick > l.Now:
		return outcome{}
	case h == nil:
		return outcome{stop: stop{needsHistory: true}}
	case h.Ran[tick] || tick < h.From:
		return outcome{begun: true}
	}
	return outcome{reason: l.reason(tick)}
}

// outcomeOfWaiting is the table of missed ticks in docs/scheduling.md.
func (l *ledger) outcomeOfWaiting(tick int64) outcome {
	if tick > l.Now {
		return outcome{stop: stop{until: tick}}
	}
	cause, missed := l.cause(tick), l.Plan.Missed
	var reason string
	switch visit := l.view.Visit; {
	case visit != nil && (tick > visit.Tick || (tick == visit.Tick && !visit.Refused)):
		return outcome{}
	case cause == Paused:
		reason = Paused
	case tick < l.oldest && missed == MissedAll:
		reason = Late
	case tick < l.oldest:
		reason = l.reason(tick)
	case visit != nil && l.Held:
		reason = Held
	case visit != nil:
		return outcome{}
	case missed == MissedSkip && (cause == Held || (cause == NoNode && !l.nodeCameFor(tick))):
		reason = cause
	case l.Now > l.expiry(tick):
		reason = Late
	default:
		return outcome{stop: stop{runs: tick}}
	}

	// After an outage, a holder may be about to say that it ended long ago, and a node that it was up all along.
	if l.view.Unsure && ((reason == Held && l.Held) || (reason == NoNode && tick >= l.oldest)) {
		return outcome{stop: stop{until: l.Now + pollEvery}}
	}
	// A run that follows would hide that the lock was held at the tick.
	if l.Now < tick+skipAfter && l.view.Visit == nil && (l.Held || !l.wantsRun()) {
		return outcome{stop: stop{until: tick + skipAfter}}
	}
	return outcome{reason: reason}
}

// cause is what went on when the tick passed. Late means that nothing is known to have been in its way.
func (l *ledger) cause(tick int64) string {
	switch {
	case within(l.Pauses, tick):
		return Paused
	case l.Grant.has(tick) && tick != l.Grant.From:
		return Held
	case tick >= l.view.Since || within(l.Covered, tick):
		return Late
	}
	return NoNode
}

// reason is why a tick did not run before the next came. If that one met a hold or a pause, so did this one while it waited.
func (l *ledger) reason(tick int64) string {
	cause := l.cause(tick)
	if next := l.Plan.Timetable.Next(tick); cause == Late && next <= l.Now {
		if then := l.cause(next); then == Held || then == Paused {
			return then
		}
	}
	return cause
}

func (l *ledger) nodeCameFor(tick int64) bool {
	soon := Span{tick, tick + comeWithin + 1}
	return soon.has(l.view.Since) || slices.ContainsFunc(l.Covered, func(s Span) bool { return soon.has(s.From) })
}

// expiry is the last moment at which an attempt at the tick may start.
func (l *ledger) expiry(tick int64) int64 {
	if l.Plan.MaxLate == 0 {
		return Never
	}
	return tick + l.Plan.MaxLate
}

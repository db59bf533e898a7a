package fleet

import (
	"cmp"
	"errors"
)

// A View is what a node knows of a job beside its row.
type View struct {
	// Since is when the node got the job, whether or not it could reach the database then.
	Since int64
	// Edit, if set, is made before anything else.
	Edit *Edit
	// Failed is the last tick that failed on this node.
	Failed int64
	// Unsure is set just after an outage, when other nodes may not have been heard from yet.
	Unsure bool

	// history is set once a step has asked for it.
	history *history
	// visit is set for a caller that is no node.
	visit *visit
}

// An Edit makes Spec the job's plan from At on.
type Edit struct {
	Spec
	At, Decider int64
	// From is when ticks count from, if the lock has had none.
	From int64
}

// A Step is what to do about a job: write its books if need be, and then claim a tick or take a trigger.
type Step struct {
	// Skipped is the ticks that the step records, if its Count is above 0.
	Skipped Skip
	Claim   *Claim
	// Triggered is set if the step takes the first trigger that waits.
	Triggered bool
	// Waits is set if a run would begin, but for the lock's holder.
	Waits bool
	// More is set if another step follows at once.
	More bool
	// Again is when to look at the row next, at the latest. It is after the row's Now.
	Again int64
	// Err is why the job cannot go on.
	Err error

	row   Row
	view  View
	write *books
	// needsHistory is set if nothing could be decided without it.
	needsHistory bool
}

// A Claim is one attempt at a tick.
type Claim struct {
	Tick, Attempt int64
	// Stale is when a later tick takes its place, and Expires when it may no longer start.
	Stale, Expires int64
	// Next is the first tick that waits afterwards.
	Next int64
	// Attempts is how many the tick may have.
	Attempts int64
	wake     int64
}

// Writes reports whether the step has anything to do but begin a run.
func (s *Step) Writes() bool { return s.write != nil || s.needsHistory }

// Edits reports whether the step makes the plan this node's own.
func (s *Step) Edits() bool { return s.view.Edit != nil }

// Begins reports whether the step asks for a run.
func (s *Step) Begins() bool { return s.Claim != nil || s.Triggered }

// Revision differs for two steps if the row changed between them.
func (s *Step) Revision() int64 { return s.row.revision + 31*s.row.Token }

var errStuck = errors.New("dblock: the job's last tick is more than five minutes ahead of the database's clock: set that clock, or force-unlock")

// Decide says what a node should do about a job. It depends on nothing but its arguments.
func Decide(row Row, view View) Step {
	step := Step{row: row, view: view, Again: Never}
	l := &ledger{Row: row, view: view}
	if view.Edit != nil {
		l.edit(*view.Edit)
	}
	switch {
	case l.plan == nil:
		step.Err = row.unreadable
		return step
	case max(l.lastTick, l.accounted) > l.Now+aheadLimit:
		step.Err = errStuck
	default:
		halt := l.account()
		if halt.needsHistory {
			step.needsHistory, step.More = true, true
			return step
		}
		step.Skipped, step.More = l.skipped, halt.more
		step.Again = min(l.plan.Timetable.next(l.Now), cmp.Or(halt.until, Never))
		if !halt.more && view.visit == nil {
			l.choose(&step, halt.runs)
		}
	}

	l.next = l.plan.Timetable.next(l.accounted)
	if l.wake = l.next; l.urgent() {
		l.wake = 0
	}
	// A claim sets next and wake itself.
	if l.changed || (!step.Begins() && (l.next != row.next || l.wake != row.wake)) {
		step.write = &l.books
	}
	return step
}

func (l *ledger) edit(e Edit) {
	ticks := timetable{e.period}
	switch {
	case l.plan != nil:
		ticks = l.plan.Timetable
	case l.unreadable != nil:
		l.accounted = max(l.accounted, e.At)
	case l.lastTick != None:
		l.accounted = max(l.accounted, l.lastTick)
	default:
		l.accounted = max(l.accounted, e.From)
	}
	l.plan = &plan{e.Settings, ticks.edited(e.period, min(e.At, l.Now), l.accounted, l.lastTick)}
	l.decider, l.changed = e.Decider, true
}

// retries reports whether the last tick gets another attempt unless it succeeds.
func (l *ledger) retries() bool {
	return !l.succeeded && l.attempts > 0 && l.maxAttempts > 0 && l.attempts < l.plan.Attempts && l.Now <= l.expiry(l.lastTick)
}

// urgent reports whether the row needs watching before its next tick.
func (l *ledger) urgent() bool {
	return l.retries() || l.returned() || len(l.triggers) > 0 || (l.held && l.CancelledBy != "")
}

// choose picks the run to ask for: a trigger, or a retry, or else the tick that waits, if it is not 0.
func (l *ledger) choose(step *Step, waiting int64) {
	triggered, retries := len(l.triggers) > 0, l.retries()
	switch leftToOthers := l.grant.until + holdBack; {
	case l.paused() || (!triggered && !retries && waiting == 0):
	case l.held:
		step.Waits = triggered || waiting != 0
		// If the holder has died, the end of its lease is the time to ask.
		step.Again = min(step.Again, l.Now+watchEvery, max(l.grant.until, l.Now)+1)
	case triggered:
		step.Triggered = true
	case retries && l.view.Failed == l.lastTick && l.attempts < l.nodes && l.Now < min(leftToOthers, l.expiry(l.lastTick)-holdBack):
		step.Again = min(step.Again, leftToOthers, l.Now+watchEvery)
	case retries:
		step.Claim = l.claim(l.lastTick, l.attempts+1)
	default:
		step.Claim = l.claim(waiting, 1)
	}
}

func (l *ledger) claim(tick, attempt int64) *Claim {
	c := &Claim{Tick: tick, Attempt: attempt, Attempts: l.plan.Attempts, Stale: Never, Expires: l.expiry(tick), Next: l.plan.Timetable.next(max(l.accounted, tick))}
	if attempt == 1 && l.plan.Missed != MissedAll {
		c.Stale = c.Next
	}
	if attempt >= l.plan.Attempts {
		c.wake = c.Next
	}
	return c
}

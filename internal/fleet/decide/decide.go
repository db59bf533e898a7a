package decide

import (
	"cmp"
	"errors"
)

// A View is what a node knows of a job beside its row.
type View struct {
	// Since is when the node got the job, whether or not it could reach the database then.
	Since int64
	// TTL is the length of the node's leases.
	TTL int64
	// Edit, if set, is made before anything else.
	Edit *Edit
	// Failed is the last tick that failed on this node.
	Failed int64
	// Unsure is set just after an outage, when other nodes may not have been heard from yet.
	Unsure bool
	// History is set once a step has asked for it.
	History *History
	// Visit is set for a caller that is no node.
	Visit *Visit
}

// A Visit is that of a caller who runs one tick by a timer of its own.
type Visit struct {
	Tick int64
	// Refused is set once the caller has been refused its tick.
	Refused bool
}

// An Edit makes Spec the job's plan from At on.
type Edit struct {
	Spec
	At, Decider int64
	// From is when ticks count from, if the lock has had none.
	From int64
}

// A Step is what to do about a job: write its state if need be, and then claim a tick or take a trigger.
type Step struct {
	Write *State
	// Skipped is the ticks that Write records, if its Count is above 0.
	Skipped Record
	Claim   *Claim
	// Triggered is set if the step takes the first trigger that waits.
	Triggered bool
	// NeedsHistory is set if nothing could be decided without [View.History].
	NeedsHistory bool
	// More is set if another step follows at once.
	More bool
	// Again is when this node should look at a row that it leaves to the others for now, or else Never.
	Again int64
	// Err is why the job cannot go on.
	Err error
}

// A Claim is one attempt at a tick.
type Claim struct {
	Tick, Attempt int64
	// Attempts is how many the tick may have.
	Attempts int64
	// Stale is when a later tick takes its place, and Expires when it may no longer start.
	Stale, Expires int64
	// Next and Wake are the row's afterwards.
	Next, Wake int64
}

// Writes reports whether the step has anything to do but begin a run.
func (s *Step) Writes() bool { return s.Write != nil || s.NeedsHistory }

// Begins reports whether the step asks for a run.
func (s *Step) Begins() bool { return s.Claim != nil || s.Triggered }

var errStuck = errors.New(
	"dblock: the job's last tick is more than five minutes ahead of the database's clock: set that clock, or force-unlock")

// Decide says what a node should do about a job. It depends on nothing but its arguments.
func Decide(row Row, view View) Step {
	l := &ledger{Row: row, view: view, step: Step{Again: Never}}
	step := &l.step
	if view.Edit != nil {
		l.edit(*view.Edit)
	}
	if l.Plan == nil {
		step.Err = row.Unreadable
		return *step
	}
	if unstuck := max(l.LastTick, l.Accounted) - aheadLimit; unstuck > l.Now {
		step.Err, l.Wake = errStuck, unstuck
	} else {
		stop := l.account()
		if stop.needsHistory {
			return Step{NeedsHistory: true, More: true, Again: Never}
		}
		step.More, l.Wake = stop.more, min(l.comingTick(), cmp.Or(stop.until, Never))
		if !stop.more && view.Visit == nil {
			l.choose(stop.runs)
		}
	}

	l.Next = l.Plan.Timetable.Next(l.Accounted)
	unfinished := step.More || step.Begins() || step.Again != Never
	switch {
	case l.Held && l.CancelledBy != "": // its holder must see that
		l.Wake = 0
	case view.Visit != nil:
		l.Wake = min(l.Wake, l.Next)
	case unfinished && row.Wake != None && row.Wake <= l.Now:
		l.Wake = row.Wake
	case unfinished:
		l.Wake = 0
	}
	// A claim sets Next and Wake itself.
	if l.changed || (!step.Begins() && (l.Next != row.Next || l.Wake != row.Wake)) {
		step.Write = &l.State
	}
	return *step
}

// comingTick is the first that is neither due nor begun early.
func (l *ledger) comingTick() int64 { return l.Plan.Timetable.Next(max(l.Now, l.Accounted)) }

func (l *ledger) edit(e Edit) {
	var ticks Timetable
	at := min(e.At, l.Now)
	switch {
	case l.Plan != nil:
		ticks = l.Plan.Timetable
	case l.Unreadable != nil && l.Next <= l.Now:
		// All that is known of the lost plan is the tick that waits. The new one stands in for it from there on.
		ticks, at = only(l.Next), l.Next
	case l.Unreadable != nil:
		l.Accounted = max(l.Accounted, at)
	case l.LastTick != None:
		l.Accounted = max(l.Accounted, l.LastTick)
	default:
		l.Accounted = max(l.Accounted, e.From)
	}
	plan := &Plan{e.Settings, ticks.edited(e.period, at, l.Accounted, l.LastTick)}
	l.changed = l.Plan == nil || l.Decider != e.Decider || l.Plan.String() != plan.String()
	if l.changed && l.Plan != nil && l.Attempts > 0 && !l.retries() { // no new setting revives a tick that is over
		l.MaxAttempts = min(l.MaxAttempts, l.Attempts)
	}
	l.Plan, l.Decider = plan, e.Decider
}

// allowed is how many attempts the last tick may have. Raising the job's does not revive it.
func (l *ledger) allowed() int64 { return min(l.MaxAttempts, l.Plan.Attempts) }

// retries reports whether the last tick gets another attempt unless it succeeds.
func (l *ledger) retries() bool {
	return !l.Succeeded && l.Attempts > 0 && l.Attempts < l.allowed() && l.Now <= l.expiry(l.LastTick)
}

// wantsRun reports whether the job has one to make besides its ticks.
func (l *ledger) wantsRun() bool { return l.retries() || l.handedBack() || len(l.Triggers) > 0 }

// choose picks the run to ask for: a trigger, or a retry, or else the tick that waits, if it is not 0.
func (l *ledger) choose(waiting int64) {
	// A tick that was handed back had its turn before any trigger.
	triggered := len(l.Triggers) > 0 && (!l.handedBack() || waiting != l.LastTick)
	retries := l.retries()
	othersTurn := min(l.Grant.Until+holdBack, l.expiry(l.LastTick)-holdBack)
	switch {
	case l.paused() || (!triggered && !retries && waiting == 0):
	case l.Held:
		// If the holder has died, the end of its lease is the time to ask.
		l.Wake = min(l.Wake, max(l.Grant.Until, l.Now)+1)
		if !l.Leased {
			l.Wake = min(l.Wake, l.Now+pollEvery)
		}
	case triggered:
		l.step.Triggered = true
	case retries && l.view.Failed == l.LastTick && l.Attempts < l.Nodes && l.Now < othersTurn:
		l.step.Again = othersTurn
	case retries:
		l.claim(l.LastTick, l.Attempts+1, l.allowed())
	default:
		l.claim(waiting, 1, l.Plan.Attempts)
	}
}

func (l *ledger) claim(tick, attempt, attempts int64) {
	c := &Claim{
		Tick: tick, Attempt: attempt, Attempts: attempts, Stale: Never, Expires: l.expiry(tick),
		Next: l.Plan.Timetable.Next(max(l.Accounted, tick)), Wake: l.comingTick(),
	}
	if attempt == 1 && l.Plan.Missed != MissedAll {
		c.Stale = c.Next
	}
	if attempt < attempts || c.Next <= l.Now || len(l.Triggers) > 0 { // something would wait, should this node die
		c.Wake = min(c.Wake, l.Now+l.view.TTL)
	}
	l.step.Claim = c
}

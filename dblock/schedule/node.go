package schedule

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A node is a scheduler while it runs.
//
// It remembers no ticks and no work: whatever it must do can be read from the rows as they are, and
// whatever it does to a row that has changed comes to nothing. So each thing that it does is repeated
// for as long as the rows call for it, and what it hears of sooner only brings that forward.
//
// One goroutine, the loop, owns all that changes, and never waits for anything but events.
// Calls and jobs have goroutines of their own, which hand their results back with [node.post].
type node struct {
	*Scheduler
	member  *fleet.Member
	started time.Time
	// open ends when the node begins to shut down, work when its jobs must stop, and life when Run returns.
	open, work, life context.Context
	events           chan func()
	calls            sync.WaitGroup

	contact
	roster
	scans
	ends                          endings
	reporting, declaring, looking timer

	// A job is idle unless its lock is in one of these. They outlast its removal, so that it cannot overlap itself.
	claiming map[string]bool
	running  map[string]*dblock.Lease
	// blocked has the locks whose rows the node is waiting for, in order to hand a request back.
	blocked map[string]bool
	// slow is set if the last batch of steps took long.
	slow bool
	// result is what Run returns.
	result error
}

func newNode(s *Scheduler, open, work, life context.Context) *node {
	n := &node{
		Scheduler: s, member: fleet.New(s.locks).Join(s.options.Owner), started: time.Now(),
		open: open, work: work, life: life, events: make(chan func()),
		roster:    roster{jobs: map[string]*job{}, numbered: map[int64]*job{}, adopted: -1},
		scans:     scans{own: scan{at: never}, all: scan{at: never}, review: scan{at: never}},
		declaring: timer{at: never}, looking: timer{at: never},
		claiming: map[string]bool{}, running: map[string]*dblock.Lease{}, blocked: map[string]bool{},
	}
	n.heard = n.started
	return n
}

// loop handles events until done, or until ctx ends.
func (n *node) loop(ctx context.Context, done func() bool) {
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for !done() && ctx.Err() == nil {
		alarm.Reset(time.Until(n.act(time.Now())))
		select {
		case event := <-n.events:
			event()
		case <-n.poke:
		case <-alarm.C:
		case <-ctx.Done():
		}
	}
}

// act starts the calls that are due, and returns when the next will be.
func (n *node) act(now time.Time) time.Time {
	if n.mustAdopt() && !n.reporting.busy && n.failure == nil {
		n.reporting.by(now)
	}
	if !now.Before(n.reporting.next()) {
		n.report(now)
	}
	if n.leaving() {
		n.declaring.at = never
	} else if !now.Before(n.declaring.next()) {
		n.declare()
	}
	s, lookAt := n.nextScan(now)
	if !now.Before(lookAt) {
		n.look(s, now)
		lookAt = never
	}
	if !now.Before(n.nextEnds(now)) {
		n.sendEnds()
	}
	return earliest(n.reporting.next(), n.declaring.next(), lookAt, n.nextEnds(now))
}

func (n *node) leaving() bool { return n.open.Err() != nil }

// call does something slow on a goroutine of its own, and then has the loop run the function that it returns.
func (n *node) call(do func() (then func())) { n.calls.Go(func() { n.post(do()) }) }

// post has the loop run event, unless Run has returned.
func (n *node) post(event func()) {
	select {
	case n.events <- event:
	case <-n.life.Done():
	}
}

// A timer says when to make a call, of which only one is under way at a time.
type timer struct {
	at   time.Time
	busy bool
}

var never = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

func (t *timer) next() time.Time {
	if t.busy {
		return never
	}
	return t.at
}

// by brings the call forward.
func (t *timer) by(at time.Time) { t.at = earliest(t.at, at) }

// backOff puts off a call that has failed.
func (t *timer) backOff() { t.at = time.Now().Add(wire.Jitter(time.Second)) }

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

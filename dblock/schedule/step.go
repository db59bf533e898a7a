package schedule

import (
	"cmp"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

const (
	// maxBatches bounds the connections that a tick shared by many jobs takes.
	maxBatches = 2
	// stalled is how long a claim must have taken for its tick to give way to a later one.
	stalled = time.Second
)

// A step is what the node is about to do for a task, whose job was entry then.
type step struct {
	fleet.Work
	task  *task
	entry *entry
	// part is the place of the node that should take it.
	part int
	// claims is set while the step has a place among the node's MaxJobs.
	claims bool
}

// tick orders steps. Those that claim none come first.
func (s *step) tick() int64 {
	if s.Claim == nil {
		return fleet.None
	}
	return s.Claim.Tick
}

// dispatch sends off the queue in batches, as far as there is room for their runs.
func (n *node) dispatch() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.batches < maxBatches && n.open.Err() == nil {
		batch := n.nextBatch()
		if len(batch) == 0 {
			break
		}
		n.batches++
		go n.take(batch)
	}
	if n.batches == 0 && len(n.queue) == 0 && !n.stealAt.IsZero() {
		n.lookBy(n.stealAt)
	}
}

func (n *node) nextBatch() (batch []*step) {
	var waiting []*step
	for len(n.queue) > 0 && len(batch) < fleet.MaxBatch {
		s, t := n.queue[0], n.queue[0].task
		n.queue = n.queue[1:]
		if s.Claim != nil && s.Claim.Expires < n.clock.now() { // it has waited for room for too long
			n.lookBy(time.Now())
			continue
		}
		if full := n.running+n.claiming >= cmp.Or(n.options.MaxJobs, math.MaxInt); full && s.Begins() {
			if !s.Writes() {
				waiting = append(waiting, s)
				continue
			}
			s.Claim, s.Triggered, s.More = nil, false, true
		}
		if s.claims = s.Begins(); s.claims {
			n.claiming++
		}
		n.working++
		t.working, t.pause = true, min(max(2*t.pause, minBackOff), maxBackOff)
		t.notBefore = time.Now().Add(t.pause)
		batch = append(batch, s)
	}
	if len(waiting) > 0 {
		n.queue = append(waiting, n.queue...)
	}
	return batch
}

// take takes a batch of steps, and starts the runs that it is granted.
func (n *node) take(batch []*step) {
	slices.SortFunc(batch, func(a, b *step) int { return cmp.Compare(a.entry.lock, b.entry.lock) })
	work := make([]*fleet.Work, len(batch))
	for i, s := range batch {
		work[i] = &s.Work
	}
	request, began := rand.Text(), time.Now()
	err := n.member.Do(n.life, work, request)
	answered := time.Now()

	lost := 0
	for _, s := range batch {
		unwanted := s.Grant != nil && !n.mayStart(s, answered, answered.Sub(began))
		if s.Grant == nil && (s.claims || !s.Written) {
			lost++
		}
		again := s.More || (s.Grant == nil && (s.claims || !s.Written || s.Edits()))
		switch {
		// Handing back waits for the job's row, which also keeps one that is stalled out of later batches.
		case unwanted || (s.Grant == nil && (s.InDoubt || errors.Is(err, wire.ErrRowWait))):
			s.Grant = nil
			n.mu.Lock()
			n.unclaim(s)
			n.mu.Unlock()
			go func() {
				n.handBack(s, request)
				n.settle(s, true)
			}()
		case s.Written && s.Skipped.Count > 0: // the observer may be slow
			go n.settle(s, again)
		default:
			n.settle(s, again)
		}
	}

	if err != nil && !errors.Is(err, wire.ErrRowWait) {
		n.backOff(n.open, err)
	} else if err != nil {
		n.complain(callFailed, err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.batches--
	if 2*lost > len(batch) && len(n.queue) > 0 { // the rest of that look is likely to be stale too
		n.queue = nil
		n.lookBy(time.Now())
	}
	n.wake()
}

// mayStart reports whether a grant is still wanted, now that it has come.
func (n *node) mayStart(s *step, answered time.Time, took time.Duration) bool {
	if n.open.Err() != nil || n.entry(s.entry.lock) == nil {
		return false
	}
	if s.Claim == nil {
		return true
	}
	now := clock{reading: s.Granted, takenAt: answered}.now()
	n.mu.Lock()
	defer n.mu.Unlock()
	// Only once in a row, or a database that is always slow would run nothing.
	s.task.gaveWay = !s.task.gaveWay && took > stalled && now >= s.Claim.Stale
	return !s.task.gaveWay && now <= s.Claim.Expires
}

// unclaim gives up the step's place, if it has one. The caller holds mu.
func (n *node) unclaim(s *step) {
	if s.claims {
		s.claims = false
		n.claiming--
	}
}

func (n *node) handBack(s *step, request string) {
	for {
		err := n.member.HandBack(n.life, s.Key, request)
		if err == nil || !n.backOff(n.life, err, "job", s.Key.String()) {
			return
		}
	}
}

// settle ends a step, and starts its run if it has one. With again, the job needs another look.
func (n *node) settle(s *step, again bool) {
	if s.Written && s.Skipped.Count > 0 {
		n.emit(Event{Kind: Skipped, Key: s.Key, Tick: s.Skipped.Last, Count: int(s.Skipped.Count), Reason: s.Skipped.Reason})
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	t := s.task
	n.unclaim(s)
	n.working--
	t.working = false
	if s.Grant != nil {
		// Under missed=all more ticks may wait, and after a trigger anything may.
		t.wanted = s.Claim == nil || s.Claim.Next <= s.Granted
		n.start(s)
		return
	}
	if again || t.wanted {
		// A lost claim is no reason to look while the queue has others.
		n.lookBy(time.Now().Add(min(time.Duration(len(n.queue))*time.Millisecond, othersTurn)))
		t.wanted = t.run != nil
	}
	n.rest(t)
}

package schedule

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

const (
	// maxBatches bounds the calls that take steps. The node reads no more work while it has so many, so overload only slows it.
	maxBatches = 2
	// stalled is how long a claim must have taken for its tick to give way to a later one.
	stalled = time.Second
)

// A step is what the node is doing for a job, which was entry then.
type step struct {
	fleet.Work
	entry *entry
	// claims is set if the step asks for a run.
	claims bool
}

// send takes a batch of steps for a scan.
func (n *node) send(s *scan, steps []*step) {
	if len(steps) == 0 {
		return
	}
	slices.SortFunc(steps, func(a, b *step) int { return cmp.Compare(a.entry.lock, b.entry.lock) })
	work := make([]*fleet.Work, len(steps))
	for i, step := range steps {
		work[i] = &step.Work
		if step.Claim != nil {
			n.own.by(when(step.Claim.Wake, &step.Row))
		} else if step.Write != nil && step.Write.Wake > step.Row.Now {
			n.own.by(when(step.Write.Wake, &step.Row))
		}
	}
	s.batches++
	request, began := rand.Text(), time.Now()
	n.call(func() func() {
		err := n.member.Do(n.life, work, request)
		return func() {
			s.batches--
			n.settle(s, steps, request, began, err)
		}
	})
}

// settle acts on what came of a batch.
func (n *node) settle(s *scan, steps []*step, request string, began time.Time, err error) {
	now, lost := time.Now(), 0
	// Only once in a row, or a database that is always slow would run nothing.
	slow := now.Sub(began) > stalled
	giveWay := slow && !n.slow
	n.slow = slow

	for _, step := range steps {
		if step.claims {
			delete(n.claiming, step.entry.lock)
		}
		if skipped := step.Skipped; step.Written && skipped.Count > 0 {
			n.emit(Event{Kind: Skipped, Key: step.Key, Tick: decide.Instant(skipped.Last), Count: int(skipped.Count), Reason: skipped.Reason})
		}
		switch e := n.entry(step.entry.lock); {
		case step.Grant != nil && e != nil && !n.leaving() && !step.tooLate(giveWay):
			n.start(step, e)
		// Handing back waits for the job's row, which also keeps one that is locked out of later batches.
		case step.Grant != nil || step.InDoubt || errors.Is(err, wire.ErrRowWait):
			n.handBack(step, request)
		case step.claims || !step.Written:
			lost++
		case step.More:
			n.all.by(now)
		}
	}

	if lost > 0 || err != nil {
		n.retry(s, now)
	}
	if s == &n.own || 2*lost > len(steps) { // another node is at work on the same rows
		n.yield(began)
	}
	if err != nil {
		n.complain(callFailed, err)
	}
	if err != nil && !errors.Is(err, wire.ErrRowWait) {
		n.looking.backOff()
	}
}

// tooLate reports whether the step's grant came after its time. With giveWay, that is as soon as a later tick is due.
func (s *step) tooLate(giveWay bool) bool {
	return s.Claim != nil && (s.Granted > s.Claim.Expires || (giveWay && s.Granted >= s.Claim.Stale))
}

func (n *node) handBack(s *step, request string) {
	lock := s.entry.lock
	n.blocked[lock] = true
	n.call(func() func() {
		for n.life.Err() == nil {
			err := n.member.HandBack(n.life, s.Key, request)
			if err == nil {
				break
			}
			n.complain(callFailed, err, "job", s.Key.String())
			wire.Sleep(n.life, wire.Jitter(time.Second))
		}
		return func() {
			delete(n.blocked, lock)
			n.retry(&n.all, time.Now())
		}
	})
}

package schedule

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/timeline"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// maxEnders is two, so that a batch that waits for a row does not hold up the next.
const maxEnders = 2

// endings are the successes that have yet to be recorded. They go in batches, and give way to runs that have yet to start.
type endings struct {
	waiting []*ending
	// by is when they stop giving way, and batches counts the calls under way.
	by      time.Time
	batches int
}

type ending struct {
	fleet.Ending
	lock string
	// done is closed when the rest is set.
	done     chan struct{}
	released bool
	doubt    wire.Doubt
}

// end records a step's run as succeeded, for its job's goroutine. If it is not released, the lease finds out why with a call of its own.
func (n *node) end(ctx context.Context, s *step) (released bool, doubt wire.Doubt) {
	run := fleet.Ending{Key: s.Key, Token: s.Grant.Token, Ended: n.published.Load().clockAtMost()}
	e := &ending{Ending: run, lock: s.entry.lock, done: make(chan struct{})}
	by := time.Now().Add(s.endWait(run.Ended))
	n.post(func() {
		if len(n.ends.waiting) == 0 || by.Before(n.ends.by) {
			n.ends.by = by
		}
		n.ends.waiting = append(n.ends.waiting, e)
	})

	select {
	case <-e.done:
	case <-n.life.Done():
		return false, wire.MayStillRun
	case <-ctx.Done():
		return false, wire.MayStillRun
	}
	if e.released {
		return true, e.doubt
	}
	// Its batch may have passed over its row, or failed for another's. If the database is stalled instead, this sits that out.
	places, doubt, _ := n.member.End(ctx, []fleet.Ending{run}, true)
	return len(places) > 0, max(doubt, e.doubt)
}

// endWait is how long the record of a run may be put off. The job's next tick must not find the lock held.
func (s *step) endWait(ended int64) time.Duration {
	if s.Claim == nil {
		return 0
	}
	return time.Duration(min(timeline.Of(s.entry.TTL).EndWait().Milliseconds(), (s.Claim.Next-ended)/2)) * time.Millisecond
}

// nextEnds is when to send a batch.
func (n *node) nextEnds(now time.Time) time.Time {
	switch {
	case len(n.ends.waiting) == 0 || n.ends.batches == maxEnders:
		return never
	case n.onOwnShare(now):
		return n.ends.by
	}
	return now
}

func (n *node) sendEnds() {
	size := min(len(n.ends.waiting), fleet.MaxBatch)
	batch := slices.Clone(n.ends.waiting[:size])
	n.ends.waiting = slices.Delete(n.ends.waiting, 0, size)
	n.ends.batches++
	n.call(func() func() {
		slices.SortFunc(batch, func(a, b *ending) int { return cmp.Compare(a.lock, b.lock) })
		runs := make([]fleet.Ending, len(batch))
		for i, e := range batch {
			runs[i] = e.Ending
		}
		released, doubt, _ := n.member.End(n.life, runs, false)
		for i, e := range batch {
			e.released, e.doubt = slices.Contains(released, i), doubt
			close(e.done)
		}
		return func() { n.ends.batches-- }
	})
}

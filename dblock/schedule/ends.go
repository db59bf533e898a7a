package schedule

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// maxEnders is two, so that a batch that waits for a row does not hold up the next.
const maxEnders = 2

// endings records successes in batches. None waits to be filled: each has what came while the last was under way.
type endings struct {
	node *node

	mu      sync.Mutex
	waiting []*ending
	enders  int
}

type ending struct {
	fleet.Ending
	lock string
	// done is closed when the rest is set.
	done     chan struct{}
	released bool
	doubt    wire.Doubt
}

// add records a run as succeeded. If it is not released, the lease finds out why with a call of its own.
func (es *endings) add(ctx context.Context, lock string, run fleet.Ending) (released bool, doubt wire.Doubt) {
	e := &ending{Ending: run, lock: lock, done: make(chan struct{})}
	es.mu.Lock()
	if es.waiting = append(es.waiting, e); es.enders < maxEnders {
		es.enders++
		go es.flush()
	}
	es.mu.Unlock()

	select {
	case <-e.done:
	case <-ctx.Done():
		return false, wire.MayStillRun
	}
	if e.released {
		return true, e.doubt
	}
	// Its batch may have passed over its row, or failed for another's. If the database is stalled instead, this sits that out.
	places, doubt, _ := es.node.member.End(ctx, []fleet.Ending{run}, true)
	return len(places) > 0, max(doubt, e.doubt)
}

func (es *endings) flush() {
	for batch := es.next(); len(batch) > 0; batch = es.next() {
		slices.SortFunc(batch, func(a, b *ending) int { return cmp.Compare(a.lock, b.lock) })
		runs := make([]fleet.Ending, len(batch))
		for i, e := range batch {
			runs[i] = e.Ending
		}
		released, doubt, _ := es.node.member.End(es.node.life, runs, false)
		for i, e := range batch {
			e.released, e.doubt = slices.Contains(released, i), doubt
			close(e.done)
		}
	}
}

// next takes a batch. The caller stops if it is empty.
func (es *endings) next() []*ending {
	es.mu.Lock()
	defer es.mu.Unlock()
	size := min(len(es.waiting), fleet.MaxBatch)
	batch := es.waiting[:size:size]
	if es.waiting = es.waiting[size:]; size == 0 {
		es.waiting = nil
		es.enders--
	}
	return batch
}

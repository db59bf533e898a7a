package schedule

import (
	"cmp"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

// othersTurn is how long a node leaves a step to the one whose part it is in.
const othersTurn = 100 * time.Millisecond

// parts spreads the work, and keeps nodes off each other's rows. Each step falls by chance, but alike
// on all nodes, into the part of one live node. The others take it if that one does not: it may be
// dead or full, or not have the job.
type parts struct {
	// sizes has that of each part at the last look.
	sizes map[int]int
	// stealAt is when to look at the others' parts again, once the node has done its own.
	stealAt time.Time
}

// share drops from the queue what is still another node's, and puts the rest in order: oldest tick first. The caller holds mu.
func (n *node) share() {
	now, before := time.Now(), n.sizes
	n.sizes, n.stealAt = map[int]int{}, time.Time{}
	for _, s := range n.queue {
		s.part = n.news.Place
		if followsUp := now.Sub(s.task.rested) < othersTurn; !followsUp && !s.Edits() && !s.Triggered {
			s.part = int((uint64(crc32.ChecksumIEEE([]byte(s.entry.lock)))+uint64(s.Revision()))*0x9e3779b97f4a7c15>>33) % max(n.news.Live, 1)
		}
		n.sizes[s.part]++
	}
	n.queue = slices.DeleteFunc(n.queue, func(s *step) bool {
		underWay := before[s.part]-n.sizes[s.part] >= fleet.MaxBatch/2
		others := s.part != n.news.Place && (underWay || now.Sub(s.task.seen) < othersTurn)
		if others {
			n.stealAt = now.Add(othersTurn)
		}
		return others
	})
	rand.Shuffle(len(n.queue), func(i, j int) { n.queue[i], n.queue[j] = n.queue[j], n.queue[i] })
	stolen := func(s *step) int { return min(s.part^n.news.Place, 1) }
	slices.SortStableFunc(n.queue, func(a, b *step) int { return cmp.Or(cmp.Compare(a.tick(), b.tick()), stolen(a)-stolen(b)) })
}

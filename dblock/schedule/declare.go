package schedule

import (
	"maps"
	"slices"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

// declare tells the database of the jobs that were added, replaced or removed since it last did.
func (n *node) declare() error {
	n.mu.Lock()
	n.Scheduler.mu.Lock()
	edits, again := n.edits, n.declared < 0
	var entries map[string]*entry
	if edits != n.declared {
		entries = maps.Clone(n.entries)
	}
	n.Scheduler.mu.Unlock()
	n.mu.Unlock()
	if entries == nil {
		return nil
	}
	// The rank must be above that of every earlier declaration, even if the clock has gone back.
	if !again {
		if err := n.report(n.life); err != nil {
			return err
		}
	}

	n.mu.Lock()
	rank := max(n.clock.now(), n.news.Latest+1, n.rank+1)
	changed, oldest := n.adopt(entries, rank, again || n.declared < 0)
	// If this fails, the next one declares every job.
	n.declared = -1
	n.mu.Unlock()

	count, err := n.member.Declare(n.life, changed, oldest, rank)
	if err != nil {
		return err
	}
	if count < len(entries) {
		n.log().Error("the database takes some of the jobs' names for one lock, and only one job of each will run", "jobs", len(entries), "locks", count)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.declared, n.rank = edits, rank
	n.reviews++
	n.lookBy(time.Now())
	return nil
}

// adopt makes entries the node's jobs. It returns the declarations of those that
// changed, or of all, and the lowest rank among all. The caller holds mu.
func (n *node) adopt(entries map[string]*entry, rank int64, all bool) (changed []fleet.Declaration, oldest int64) {
	n.queue = nil
	for lock, t := range n.tasks {
		if entries[lock] == nil {
			t.removed = true
			n.dropIfRemoved(t)
		}
	}
	oldest = rank
	for _, lock := range slices.Sorted(maps.Keys(entries)) { // one order on every node, or their inserts would deadlock
		e, t := entries[lock], n.tasks[lock]
		if t == nil {
			n.numbers++
			t = &task{number: n.numbers, removed: true, failed: fleet.None}
			n.tasks[lock], n.numbered[t.number] = t, t
		}
		if t.removed {
			t.removed, t.since = false, n.clock.at(n.sinceStart(e.given))
		}
		isNew := t.entry != e
		if isNew {
			t.entry, t.rank, t.fresh = e, rank, true
		}
		if isNew || all {
			changed = append(changed, fleet.Declaration{Key: e.Key, Spec: e.spec, Job: t.number, Since: t.since, Rank: t.rank})
		}
		oldest = min(oldest, t.rank)
	}
	n.removedRuns = slices.DeleteFunc(slices.Collect(maps.Values(n.tasks)), func(t *task) bool { return !t.removed })
	return changed, oldest
}

// sinceStart is t, or the node's start if that is later.
func (n *node) sinceStart(t time.Time) time.Time {
	return slices.MaxFunc([]time.Time{t, n.started}, time.Time.Compare)
}

// view is what the node knows of a job beside its row. The caller holds mu.
func (n *node) view(t *task, row *fleet.Row, unsure bool) fleet.View {
	t.since = min(t.since, row.Now) // the clock may have been set back
	view := fleet.View{Since: t.since, Failed: t.failed, Unsure: unsure}
	if row.Decides {
		// Its own edit counts from when it was made. Taking over from a node that has gone counts from now.
		view.Edit = &fleet.Edit{Spec: t.spec, At: row.Now, From: t.since, Decider: n.member.Decider(t.rank)}
		if t.fresh {
			view.Edit.At = n.clock.at(n.sinceStart(t.given))
		}
		if t.planned { // its books were deleted, and the ticks that they had must not run again
			view.Edit.From = row.Now
		}
	}
	t.planned = t.planned || row.Planned()
	return view
}

package schedule

import (
	"context"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

// A node is a scheduler while it runs. It remembers no ticks: those are in the
// database, and whatever it does to a row that has changed comes to nothing.
type node struct {
	*Scheduler
	member  *fleet.Member
	started time.Time
	// open ends when the node begins to shut down, work when its jobs must stop, and life when Run returns.
	open, work, life context.Context
	ends             endings

	// mu guards all below, and the tasks. The scheduler's own is taken after it.
	mu    sync.Mutex
	clock clock
	contact

	// tasks has each job by its lock, and numbered by its number. A job that was removed stays until it is at rest.
	tasks    map[string]*task
	numbered map[int64]*task
	numbers  int64
	// removedRuns has the removed jobs that were not at rest at the last declaration.
	removedRuns []*task
	// declared is the count of the scheduler's edits that the database has, and rank that of the last declaration.
	declared int
	rank     int64
	// reviews counts the reasons to check which jobs this node decides, and reviewed those that have been seen to.
	reviews, reviewed int

	// lookAt is when to look at the jobs next. That is not before restUntil, so that looking leaves time for working.
	lookAt, restUntil time.Time
	// queue has the steps from the last look that are yet to be taken.
	queue []*step
	parts
	// batches counts the calls under way, working their jobs, and claiming those of these that may begin a run.
	batches, working, claiming int
	running                    int
	// cutShort is set once a job has outlasted ShutdownTimeout. One that was only being recorded then has not.
	cutShort bool
}

// A task is what the node has of one job.
type task struct {
	*entry
	number int64
	// since is when the node got the job, on the database's clock.
	since int64
	// rank is that of its last declaration. fresh is set until the node has reviewed it.
	rank           int64
	fresh, removed bool
	// planned is set once the node has seen the job's books.
	planned bool

	// working is set while a step is being taken, and run while a run lasts.
	working bool
	run     *run
	// wanted is set if the job needs a look once it is at rest, and rested is when it last came to that.
	wanted bool
	rested time.Time
	// failed is the last tick that failed here.
	failed int64
	// gaveWay is set if the last grant was handed back for a later tick.
	gaveWay bool

	// tried is the row that has needed a step since seen. That is not taken again on it before notBefore.
	tried           int64
	seen, notBefore time.Time
	pause           time.Duration
}

// A run is a lease while its job has it.
type run struct {
	lease  *dblock.Lease
	cancel context.CancelCauseFunc
	// returned is set once only the lease's end remains.
	returned bool
}

func newNode(s *Scheduler, open, work, life context.Context) *node {
	n := &node{
		Scheduler: s, member: fleet.New(s.locks).Join(s.options.Owner), started: time.Now(), open: open, work: work, life: life,
		tasks: map[string]*task{}, numbered: map[int64]*task{}, declared: -1,
	}
	n.heard, n.ends.node = n.started, n
	return n
}

// lookBy brings the next look forward. The caller holds mu.
func (n *node) lookBy(t time.Time) {
	if t.Before(n.lookAt) {
		n.lookAt = t
		n.wake()
	}
}

// rest is called, with mu held, when a step or a run of the task has ended.
func (n *node) rest(t *task) {
	t.rested = time.Now()
	if t.wanted && t.run == nil && !t.working {
		t.wanted = false
		n.lookBy(t.rested)
	}
	n.dropIfRemoved(t)
	if len(n.queue) > 0 {
		n.wake()
	}
}

func (n *node) dropIfRemoved(t *task) {
	if t.removed && !t.working && t.run == nil {
		delete(n.tasks, t.lock)
		delete(n.numbered, t.number)
	}
}

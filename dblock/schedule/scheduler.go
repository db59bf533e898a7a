// Package schedule runs jobs on cron schedules, once for each tick across any
// number of nodes.
//
// Every node runs a [Scheduler], which declares its jobs to the database. There
// is no leader: at a tick the nodes ask the database for it, and one gets it.
// A tick that does not run is recorded there as skipped, with the reason. Ticks
// follow the database's clock, so a host's does not matter. A job never overlaps itself.
package schedule

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
)

// The causes with which a job's context is cancelled, besides [dblock.ErrLost] and [dblock.ErrCancelled].
var (
	// ErrTimeout means that the job has run for its Timeout.
	ErrTimeout = errors.New("the job timed out")
	// ErrShutdown means that the job was still running at the end of ShutdownTimeout.
	ErrShutdown = errors.New("the scheduler shut down before the job finished")
)

// Options adjust a [Scheduler]. The zero value is fine.
type Options struct {
	// Logger gets a record of each run, skipped tick and database failure. The default is [slog.Default].
	Logger *slog.Logger
	// Observe is called with each event: in order for one job, and for several jobs at once. If it or
	// Logger is slow, a run waits up to a second for its Started event, and nothing else waits.
	// A job's events are dropped, and counted in the log, while 100 of them are waiting.
	Observe func(Event)
	// ShutdownTimeout is how long running jobs may go on after Run's context ends.
	// The default is 30 seconds, and a negative value means no time at all.
	ShutdownTimeout time.Duration
	// Owner labels this node in status and history, in at most 255 characters.
	// The default is the host's name and the process id.
	Owner string
	// MaxJobs is how many jobs may run at once on this node. Due ticks wait
	// for room, here or on another node. The default is no limit.
	MaxJobs int
}

// Scheduler runs jobs. Its methods are safe for concurrent use.
type Scheduler struct {
	locks   *dblock.Client
	options Options
	// reportEvery and lookEvery are shorter in some tests.
	reportEvery, lookEvery time.Duration
	notices                notices
	// complained is the second of the last complaint.
	complained atomic.Int64
	// node is set by Run, and published after each of its reports.
	node      atomic.Pointer[node]
	published atomic.Pointer[contact]
	// poke wakes the node's loop.
	poke chan struct{}

	mu      sync.Mutex
	entries map[string]*entry
	// edits counts the changes to entries.
	edits int
}

// New returns a scheduler with no jobs.
func New(locks *dblock.Client, options Options) *Scheduler {
	return &Scheduler{
		locks: locks, options: options, reportEvery: fleet.ReportEvery, lookEvery: decide.LookEvery,
		notices: notices{waiting: map[dblock.Key]*queue{}}, poke: make(chan struct{}, 1), entries: map[string]*entry{},
	}
}

// Add adds a job, before or during Run. A job that is wrong or has another's lock gets an error
// that wraps [dblock.ErrInvalid]. One whose ticks are all in the past may yet have one to run, and gets a warning in the log.
func (s *Scheduler) Add(job Job) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := add(s.entries, job); err != nil {
		return err
	}
	s.edits++
	s.wake()
	return nil
}

// Replace makes jobs the whole set, or on an error changes nothing. Runs under way finish.
// A new schedule takes effect now: it has no tick in the past, and one that was due still runs.
func (s *Scheduler) Replace(jobs ...Job) error {
	entries := make(map[string]*entry, len(jobs))
	for _, job := range jobs {
		if err := add(entries, job); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries = entries
	s.edits++
	s.wake()
	return nil
}

func add(entries map[string]*entry, job Job) error {
	e, err := check(job)
	if err != nil {
		return err
	}
	if other := entries[e.lock]; other != nil && other.Key == job.Key {
		return fmt.Errorf("%w: two jobs are named %q", dblock.ErrInvalid, job.Key)
	} else if other != nil {
		return fmt.Errorf("%w: two jobs are named %+q and %+q, which the database takes for one lock", dblock.ErrInvalid, other.Key, job.Key)
	}
	entries[e.lock] = e
	return nil
}

// entry returns the job that has this lock now, or nil.
func (s *Scheduler) entry(lock string) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.entries[lock]
}

// An edit is the scheduler's entries as they were after so many changes.
type edit struct {
	number  int
	entries map[string]*entry
}

func (s *Scheduler) latestEdit() *edit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &edit{s.edits, maps.Clone(s.entries)}
}

func (s *Scheduler) counts() (edits, jobs int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.edits, len(s.entries)
}

func (s *Scheduler) wake() {
	select {
	case s.poke <- struct{}{}:
	default:
	}
}

// Health returns an error unless the database has accepted the node's latest
// report, which is a write that Run makes every five seconds.
func (s *Scheduler) Health() error {
	if c := s.published.Load(); c != nil && s.node.Load().life.Err() == nil {
		return c.health()
	}
	return errors.New("dblock: the scheduler has not reported yet, or is not running")
}

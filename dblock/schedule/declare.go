package schedule

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
)

// roster is the jobs that the node has taken over from its scheduler.
type roster struct {
	// jobs has each by its lock, and numbered by its number.
	jobs       map[string]*job
	numbered   map[int64]*job
	lastNumber int64
	// adopted is the number of the scheduler's edit that they are from, and rank that of the node's latest declaration.
	adopted int
	rank    int64
}

// A job is an entry as the node has it. Its times are the database's.
type job struct {
	*entry
	number int64
	// since is when the node got the job, changed when it got its present spec, and edited when it got this entry.
	since, changed, edited int64
	// rank is that of the entry, and declared is set once the database has it.
	rank     int64
	declared bool
	// failed is the last tick that failed here.
	failed int64
}

func (n *node) mustAdopt() bool {
	edits, _ := n.counts()
	return edits != n.adopted && !n.declaring.busy && !n.leaving()
}

// declared reports whether the database has been told all that there is to tell.
func (n *node) declared() bool { return !n.declaring.busy && n.declaring.at.Equal(never) }

// startDeclaration gives the next one a rank above every other, even if the clock has gone back.
func (n *node) startDeclaration(now time.Time) {
	n.rank = max(n.clock(now), n.news.Latest+1, n.rank+1)
	n.declaring.by(now)
}

// adopt makes an edit's entries the node's jobs.
func (n *node) adopt(edit *edit, now time.Time) {
	n.adopted = edit.number
	n.startDeclaration(now)
	for lock, j := range n.jobs {
		if edit.entries[lock] == nil {
			delete(n.jobs, lock)
			delete(n.numbered, j.number)
		}
	}
	for _, lock := range slices.Sorted(maps.Keys(edit.entries)) {
		e, j := edit.entries[lock], n.jobs[lock]
		given := n.clock(latest(e.given, n.started))
		if j == nil {
			n.lastNumber++
			j = &job{number: n.lastNumber, since: given, failed: decide.None}
			n.jobs[lock], n.numbered[j.number] = j, j
		}
		if j.entry == e {
			continue
		}
		if j.entry == nil || j.spec.Digest != e.spec.Digest {
			j.changed = given
		}
		j.entry, j.edited, j.rank, j.declared = e, given, n.rank, false
		n.reviewed = min(n.reviewed, given)
		if e.ticks.Next(time.UnixMilli(given)).IsZero() {
			n.warn(e.Key, "the job has no tick to come: every fire time is in the past", "cron", e.Cron)
		}
	}
}

// declareAgain is for declarations that the database has lost. The jobs keep their ranks.
func (n *node) declareAgain(now time.Time) {
	for _, j := range n.jobs {
		j.declared = false
	}
	n.startDeclaration(now)
}

// countJobs counts those whose numbers are above after, and up to last unless that is 0.
func (n *node) countJobs(after, last int64) (count int64) {
	for number := range n.numbered {
		if after < number && number <= cmp.Or(last, n.lastNumber) {
			count++
		}
	}
	return count
}

var errRowLocked = errors.New("a transaction has its row locked")

// declare tells the database of the jobs that it lacks, and withdraws those that the node no longer has.
func (n *node) declare() {
	n.declaring = timer{at: never, busy: true}
	var jobs []fleet.Declaration
	oldest, rank := n.rank, n.rank
	for _, lock := range slices.Sorted(maps.Keys(n.jobs)) { // one order on every node, or their inserts would deadlock
		j := n.jobs[lock]
		if oldest = min(oldest, j.rank); !j.declared {
			jobs = append(jobs, fleet.Declaration{Key: j.Key, Job: j.number, Since: j.since, Rank: j.rank, Digest: j.spec.Digest})
		}
	}
	want := len(n.jobs)
	n.call(func() func() {
		count, err := n.member.Declare(n.life, jobs, oldest, rank)
		return func() {
			n.declaring.busy = false
			if err != nil {
				n.declaring.backOff()
				n.complain(callFailed, err)
			}
			n.markDeclared(jobs)
			if n.declared() && count < want {
				n.complain("only one of some jobs will run", errors.New("the database takes their names for one lock"), "jobs", want, "locks", count)
			}
		}
	})
}

func (n *node) markDeclared(jobs []fleet.Declaration) {
	for _, d := range jobs {
		switch j := n.numbered[d.Job]; {
		case j == nil || j.rank != d.Rank:
		case d.Done:
			j.declared = true
			n.startReview(time.Now())
		case n.declared():
			n.declaring.backOff()
			n.complain("the job cannot be declared yet", errRowLocked, "job", j.Key.String())
		}
	}
}

// renewRemoved brings a cancel to the runs of jobs that the node no longer has, and so no longer looks at.
func (n *node) renewRemoved() {
	for lock, lease := range n.running {
		if n.jobs[lock] == nil {
			n.calls.Go(func() {
				ctx, cancel := context.WithTimeout(n.life, n.reportEvery)
				defer cancel()
				_ = lease.Renew(ctx) // the lease's own renewals report what is wrong
			})
		}
	}
}

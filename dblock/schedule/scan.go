package schedule

import (
	"cmp"
	"math"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
)

const (
	// othersTurn is the least time for which a node leaves due rows to those whose shares they are in.
	othersTurn = 100 * time.Millisecond
	// minPause is the first before a pass is repeated for work that it could not do.
	minPause = 20 * time.Millisecond
	// lookBack is how late a write may land, and still be found by its Wake, in milliseconds.
	lookBack = 10_000
)

// scans are the ways in which the node reads rows. They take turns, a page at a time.
type scans struct {
	// own reads the node's share of the rows that are due, as soon as one is. So a row is read by about one node.
	own scan
	// all reads every row that is still due after that: the shares of nodes that are dead or full, or do not have the job.
	all scan
	// peek reads the first page of all every few seconds, however busy the node is. Triggers and cancels
	// come first there, and are all that it reads while the node leaves the others their shares.
	peek scan
	// review reads the jobs that the node should decide, whenever the fleet has changed.
	review scan

	// yieldUntil is when all may go on. The slower the node's calls, the longer it gives the others.
	yieldUntil time.Time
	// floor is the earliest Wake that a job of this node's may have, but for 0. Jobs that no node has are below it, and cost nothing.
	floor int64
	// reviewed is when the node last knew every plan to follow the right node, on the database's clock.
	reviewed int64
}

// A scan makes passes through the rows.
type scan struct {
	// at is when the next pass is wanted.
	at time.Time
	// page is the next of the pass under way, if there is one. It has waited since pageAt.
	page   *fleet.Page
	pageAt time.Time
	// batches counts the calls under way for its rows.
	batches int
	// pause grows while one pass after another leaves work unfinished.
	pause      time.Duration
	unfinished bool
}

func (s *scan) by(at time.Time) { s.at = earliest(s.at, at) }

// next is when the scan wants to read a page.
func (s *scan) next() time.Time {
	if s.page == nil {
		return s.at
	}
	return s.pageAt
}

// reviewing reports whether a plan may not yet follow the right node.
func (n *node) reviewing() bool {
	return !n.declared() || n.review.batches > 0 || !n.review.next().Equal(never)
}

func (n *node) startReview(now time.Time) {
	n.review.by(now)
	n.all.by(now)
	n.floor = 0
}

// retry asks for another pass, for work that a scan could not do.
func (n *node) retry(s *scan, now time.Time) {
	if s != &n.review {
		s = &n.all
	}
	s.unfinished = true
	s.by(now.Add(s.pause))
}

// yield leaves the others time for their shares, by how long a call has taken that began then.
func (n *node) yield(began time.Time) {
	n.yieldUntil = latest(n.yieldUntil, time.Now().Add(othersTurn+4*time.Since(began)))
}

// onOwnShare reports whether the node is starting runs of its own share, or is about to.
func (n *node) onOwnShare(now time.Time) bool {
	return n.own.batches > 0 || (n.room() > 0 && !n.own.next().After(now))
}

func (n *node) batches() int {
	return n.own.batches + n.all.batches + n.peek.batches + n.review.batches
}

func (n *node) canSend() bool { return !n.leaving() && n.batches() < maxBatches }

// onlyRunning reports whether the node will ask for no run until one ends.
func (n *node) onlyRunning() bool {
	return len(n.running) > 0 && (n.leaving() || len(n.running) == n.options.MaxJobs)
}

// room is how many more runs the node may ask for now.
func (n *node) room() int {
	if !n.canSend() {
		return 0
	}
	return cmp.Or(n.options.MaxJobs, math.MaxInt) - len(n.claiming) - len(n.running)
}

// nextScan returns the scan that has waited longest among those that the node has room for, and when it may read.
func (n *node) nextScan(now time.Time) (next *scan, at time.Time) {
	next, at = &n.peek, n.peek.next()
	offer := func(s *scan, wanted time.Time, hasRoom bool) {
		if hasRoom && !wanted.After(at) {
			next, at = s, wanted
		}
	}
	allAt := n.all.next()
	if now.Before(n.yieldUntil) { // afterwards it has its place in the queue again
		allAt = latest(allAt, n.yieldUntil)
	}
	offer(&n.all, allAt, n.room() > 0 && n.own.batches == 0)
	offer(&n.own, n.own.next(), n.room() > 0)
	offer(&n.review, n.review.next(), n.canSend() && !n.declaring.busy)
	return next, latest(at, n.looking.next())
}

func (n *node) beginPass(s *scan, now time.Time) {
	s.at, s.pageAt = never, now
	s.page = &fleet.Page{From: n.floor, Until: decide.Never, AfterWake: decide.None, Shares: 1}
	if s.pause = min(2*s.pause, n.lookEvery); !s.unfinished {
		s.pause = minPause
	}
	s.unfinished = false
	switch {
	case s == &n.own: // ticks that are on time go before jobs that are behind, whose Wake is 0
		s.page.AfterWake, s.page.Share, s.page.Shares = 0, n.news.Place, max(n.news.Peers, 1)
		n.all.by(now)
	case s == &n.peek && (n.onOwnShare(now) || now.Before(n.yieldUntil)):
		s.page.Until, s.at = 0, now.Add(n.lookEvery)
	case s != &n.review:
		n.peek.at = now.Add(n.lookEvery)
		n.floor = n.clock(now) - lookBack // the rows that the pass finds lower it again
	}
}

// look reads a scan's next page, and sends off what there is to do about it.
func (n *node) look(s *scan, now time.Time) {
	if s.page == nil {
		n.beginPass(s, now)
	}
	page := *s.page
	switch s {
	case &n.review:
		page.Undecided = fleet.MaxBatch
	case &n.peek:
		page.Due = fleet.MaxBatch
	default:
		page.Due = min(fleet.MaxBatch, n.room())
	}
	review, silence := n.reviewing() && !n.leaving(), n.silence()
	n.looking.busy = true
	n.call(func() func() {
		rows, err := n.member.Look(n.life, page, review, silence)
		return func() {
			if n.looking.busy = false; err != nil {
				n.looking.backOff()
				n.complain(callFailed, err)
				return
			}
			if s == &n.own {
				n.yield(now)
			}
			n.send(s, n.decide(s, n.turnPage(s, rows, page.Due+page.Undecided)))
		}
	})
}

// turnPage moves the pass on, or ends it, and returns the rows that are on the page.
func (n *node) turnPage(s *scan, rows []fleet.Row, size int) []fleet.Row {
	if last := len(rows) - 1; s != &n.review && last >= 0 && rows[last].Wake > rows[last].Now {
		n.own.by(when(rows[last].Wake, &rows[last]))
		rows = rows[:last]
	}
	for _, row := range rows {
		if s == &n.review {
			s.page.AfterJob = max(s.page.AfterJob, row.Job)
		} else {
			s.page.AfterWake, s.page.AfterJob, s.page.Until = row.Wake, row.Job, min(s.page.Until, row.Now)
		}
		if row.Wake > 0 {
			n.floor = min(n.floor, row.Wake)
		}
	}
	switch s.pageAt = time.Now(); {
	case len(rows) < size:
		s.page = nil
	case s == &n.peek && s.page.AfterWake == 0 && n.onlyRunning(): // a cancel may be on the next page
	case s == &n.peek: // the rest is left to all
		n.all.by(s.pageAt)
		n.floor, s.page = min(n.floor, s.page.From), nil
	}
	return rows
}

// when is this host's time at one of the database's, given a row that has just come.
func when(ms int64, row *fleet.Row) time.Time {
	return time.Now().Add(time.Duration(min(ms-row.Now, time.Hour.Milliseconds())) * time.Millisecond)
}

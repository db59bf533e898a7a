package schedule

import (
	"cmp"
	"math"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/bridge"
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

// scans are the three ways in which the node reads rows. They take turns, a page at a time.
type scans struct {
	// own reads the node's share of the rows that are due, as soon as one is. So a row is read by about one node.
	own scan
	// all reads every row that is due, after own and every few seconds. It finds triggers and
	// cancels, and the shares of nodes that are dead or full or do not have the job.
	all scan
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
	// at is when the next pass is wanted, and pass is the one under way.
	at   time.Time
	pass *pass
	// batches counts the calls under way for its rows.
	batches int
	// pause grows while one pass after another leaves work unfinished.
	pause      time.Duration
	unfinished bool
}

type pass struct {
	// page is the next to read, which has waited since pageAt. wanted is when the pass was.
	page           fleet.Page
	wanted, pageAt time.Time
}

func (s *scan) by(at time.Time) { s.at = earliest(s.at, at) }

func (s *scan) active() bool { return s.pass != nil || s.batches > 0 }

// times returns when the scan's pass was or will be wanted, and its next page.
func (s *scan) times() (wanted, pageAt time.Time) {
	if s.pass == nil {
		return s.at, s.at
	}
	return s.pass.wanted, s.pass.pageAt
}

func (n *node) lookEvery() time.Duration {
	return time.Duration(float64(decide.LookEvery) * n.pace.Seconds() / fleet.ReportEvery.Seconds())
}

// reviewing reports whether a plan may not yet follow the right node.
func (n *node) reviewing() bool {
	return !n.declared() || n.review.active() || !n.review.at.Equal(never)
}

func (n *node) startReview(now time.Time) {
	n.review.by(now)
	n.all.by(now)
	n.floor = 0
}

// retry asks for another pass, for work that a scan could not do. What own leaves, all finds.
func (n *node) retry(s *scan, now time.Time) {
	if s == &n.own {
		s = &n.all
	}
	s.unfinished = true
	s.by(now.Add(s.pause))
}

// room is how many more runs the node may ask for now.
func (n *node) room() int {
	if !n.canSend() {
		return 0
	}
	return cmp.Or(n.options.MaxJobs, math.MaxInt) - len(n.claiming) - len(n.running)
}

func (n *node) canSend() bool {
	return !n.leaving() && n.own.batches+n.all.batches+n.review.batches < maxBatches
}

// nextScan returns the scan whose turn comes next, and when.
func (n *node) nextScan() (next *scan, at time.Time) {
	// all gives way, but not for long: even a full node must record skips, and hear of cancels.
	wanted, pageAt := n.all.times()
	next, at = &n.all, wanted.Add(n.lookEvery())
	if n.leaving() || (n.room() > 0 && !n.own.active()) {
		at = earliest(at, n.yieldUntil)
	}
	at = latest(at, pageAt)

	if _, pageAt := n.own.times(); n.room() > 0 && !pageAt.After(at) {
		next, at = &n.own, pageAt
	}
	if _, pageAt := n.review.times(); n.canSend() && !n.declaring.busy && !pageAt.After(at) {
		next, at = &n.review, pageAt
	}
	return next, latest(at, n.looking.next())
}

func (n *node) beginPass(s *scan, now time.Time) {
	page := fleet.Page{From: n.floor, Until: decide.Never, AfterWake: decide.None, Shares: 1}
	s.pass, s.at = &pass{wanted: s.at}, never
	if s.pause = min(2*s.pause, n.lookEvery()); !s.unfinished {
		s.pause = minPause
	}
	s.unfinished = false
	switch s {
	case &n.own:
		page.AfterWake, page.Share, page.Shares = 0, n.news.Place, max(n.news.Peers, 1)
		n.all.by(now)
	case &n.all:
		s.at = now.Add(n.lookEvery())
		n.floor = n.clock(now) - lookBack // the rows that the pass finds lower it again
	}
	s.pass.page = page
}

// look reads a scan's next page.
func (n *node) look(s *scan, now time.Time) {
	if s.pass == nil {
		n.beginPass(s, now)
	}
	page, size := s.pass.page, fleet.MaxBatch
	if s == &n.review {
		page.Undecided = size
	} else {
		size = min(size, cmp.Or(n.room(), size))
		page.Due = size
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
			n.send(s, n.decide(s, n.turnPage(s, rows, size)))
		}
	})
}

// yield leaves the others time for their shares, by how long a call has taken that began then.
func (n *node) yield(began time.Time) {
	n.yieldUntil = latest(n.yieldUntil, time.Now().Add(othersTurn+2*time.Since(began)))
}

// turnPage moves the pass on, or ends it, and returns the rows that are on the page.
func (n *node) turnPage(s *scan, rows []fleet.Row, size int) []fleet.Row {
	if last := len(rows) - 1; s != &n.review && last >= 0 && rows[last].Wake > rows[last].Now {
		n.own.by(when(rows[last].Wake, &rows[last]))
		rows = rows[:last]
	}
	page := &s.pass.page
	for _, row := range rows {
		if s == &n.review {
			page.AfterJob = max(page.AfterJob, row.Job)
		} else {
			page.AfterWake, page.AfterJob, page.Until = row.Wake, row.Job, min(page.Until, row.Now)
		}
		if row.Wake > 0 {
			n.floor = min(n.floor, row.Wake)
		}
	}
	if s.pass.pageAt = time.Now(); len(rows) < size {
		s.pass = nil
	}
	return rows
}

// when is this host's time at one of the database's, given a row that has just come.
func when(ms int64, row *fleet.Row) time.Time {
	return time.Now().Add(time.Duration(min(ms-row.Now, time.Hour.Milliseconds())) * time.Millisecond)
}

// decide returns the steps to take for rows that have just come.
func (n *node) decide(s *scan, rows []fleet.Row) (steps []*step) {
	now, room := time.Now(), n.room()
	for _, row := range rows {
		j := n.numbered[row.Job]
		if j == nil {
			continue
		}
		lease := n.running[j.lock]
		if lease != nil && row.CancelledBy != "" && row.Token == lease.Token() {
			bridge.Cancel(lease, row.CancelledBy)
		}
		// After a gap every node seems silent, until a report has allowed for it.
		doubtful := row.Decides && row.Now-n.news.Now > outage.Milliseconds()
		if doubtful || n.blocked[j.lock] || !n.canSend() {
			n.retry(s, now)
			continue
		}

		step := &step{entry: j.entry, Work: fleet.NewWork(j.Key, row, n.view(j, &row, now))}
		if step.Err != nil {
			n.complain("the job cannot be scheduled", step.Err, "job", j.Key.String())
		}
		if step.Again != decide.Never {
			n.all.by(when(step.Again, &row))
		}
		if step.Begins() && (room == 0 || lease != nil || n.claiming[j.lock]) {
			step.Postpone()
			n.retry(&n.all, now)
		}
		if step.Begins() {
			room--
			n.claiming[j.lock], step.claims = true, true
		}
		if step.Begins() || step.Writes() {
			steps = append(steps, step)
		}
	}
	return steps
}

// view is what the node knows of a job beside its row.
func (n *node) view(j *job, row *fleet.Row, now time.Time) decide.View {
	j.since = min(j.since, row.Now) // the clock may have been set back
	view := decide.View{Since: j.since, TTL: millis(j.TTL), Failed: j.failed, Unsure: n.unsure(now)}
	mark := n.member.Decider(j.rank)
	if !row.Decides && (row.Unreadable == nil || row.Decider != mark) {
		return view
	}
	// A takeover counts from when the other node was last heard of, or else from when all was last well.
	takeover := row.DeciderHeard
	if takeover == decide.None {
		takeover = n.reviewed
	}
	view.Edit = &decide.Edit{Spec: j.spec, At: max(j.edited, takeover), From: j.since, Decider: mark}
	if n.reviewed > j.since { // a job that has no plan by now has lost its row, and the ticks that it had must not run again
		view.Edit.From = row.Now
	}
	return view
}

// millis rounds up.
func millis(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

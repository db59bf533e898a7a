package schedule

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

const (
	// outage is a time without an answered report that means more than a busy moment.
	outage = 2 * fleet.ReportEvery
	// regroup is how long the other nodes get to be heard from after one.
	regroup = 2 * fleet.ReportEvery
)

// contact is what the node has from its reports.
type contact struct {
	news fleet.News
	// heard is when one was last answered, and failure what has gone wrong since.
	heard   time.Time
	failure error
	// lastHeard is the last answer before the latest outage, which is over at sureAt.
	lastHeard, sureAt time.Time
	// jump is how far the database's clock has leapt, which makes the others seem silent until jumpEnds.
	jump            time.Duration
	jumpEnds        time.Time
	reportedRunning int
}

// unsure reports whether other nodes may be silent only because the database was away.
// silence is then longer by that time, so that they keep their rank.
func (c *contact) unsure() (unsure bool, silence time.Duration) {
	now, silence := time.Now(), fleet.Silence+c.jump
	switch {
	case now.Before(c.sureAt):
		return true, silence + now.Sub(c.lastHeard)
	case c.failure != nil || now.Sub(c.heard) > outage:
		return true, silence + now.Sub(c.heard)
	}
	return false, silence
}

func (n *node) health() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch silent := time.Since(n.heard); {
	case n.failure != nil:
		return n.failure
	case n.news.Now == 0 || n.life.Err() != nil:
		return errors.New("dblock: the scheduler has not reported yet, or has stopped")
	case silent > outage:
		return fmt.Errorf("dblock: the database has not accepted a report for %v", silent.Round(time.Second))
	}
	return nil
}

// join makes the first report, and waits for a database that is away.
func (n *node) join() (joined bool, err error) {
	for {
		if err := n.report(n.open); err == nil {
			return true, nil
		} else if errors.Is(err, dblock.ErrNotInstalled) {
			return false, err
		} else if !n.backOff(n.open, err) {
			n.leave() // in case the report arrived
			return false, nil
		}
	}
}

func (n *node) keepReporting() {
	for wire.Sleep(n.life, n.pace) {
		for err := n.report(n.life); err != nil && n.backOff(n.life, err); {
			err = n.report(n.life)
		}
		n.renewRemoved()
	}
}

// leave says that the node is no longer live. Failing is no harm: the others find out by its silence.
func (n *node) leave() {
	ctx, cancel := context.WithTimeout(n.life, wire.Moment)
	defer cancel()
	_ = n.report(ctx)
}

func (n *node) report(ctx context.Context) error {
	n.mu.Lock()
	_, silence := n.unsure()
	rank := n.rank
	n.Scheduler.mu.Lock()
	report := fleet.Report{
		Uptime: time.Since(n.started), Jobs: len(n.entries), Running: n.running, Leaving: n.open.Err() != nil, Silence: silence, Checked: n.news.Checked,
	}
	n.Scheduler.mu.Unlock()
	n.mu.Unlock()

	sent := time.Now()
	news, err := n.member.Report(ctx, report)
	n.mu.Lock()
	defer n.mu.Unlock()
	if err != nil {
		n.failure = err
		return err
	}
	now := time.Now()
	away := n.failure != nil || now.Sub(n.heard) > outage
	if away && !now.Before(n.sureAt) {
		n.lastHeard = n.heard
	}
	if away {
		n.sureAt = now.Add(regroup)
	}
	if leap := time.Duration(news.Now-n.news.Now)*time.Millisecond - now.Sub(n.heard); n.news.Now != 0 && leap > outage {
		n.jump, n.jumpEnds = n.jump+leap, now.Add(regroup)
	} else if now.After(n.jumpEnds) {
		n.jump = 0
	}
	// Another node may have taken this one for gone, and its write can come after this one's first review.
	if now.Before(n.sureAt) || news.Fleet != n.news.Fleet {
		n.reviews++
	}
	// The node was silent for a day, or the database was restored, or someone deleted a lock's row.
	if news.Declared < rank || news.Missing > 0 {
		n.declared = -1
	}
	n.news, n.clock, n.heard, n.failure, n.reportedRunning = news, clock{news.Now, now, now.Sub(sent)}, now, nil, report.Running
	n.lookBy(now)
	return nil
}

// renewRemoved brings a cancel to the runs of jobs that the node no longer has, and so no longer looks at.
func (n *node) renewRemoved() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, t := range n.removedRuns {
		if run := t.run; run != nil && t.removed && !run.returned {
			go func() {
				ctx, cancel := context.WithTimeout(n.life, n.pace)
				defer cancel()
				_ = run.lease.Renew(ctx) // the lease's own renewals report what is wrong
			}()
		}
	}
}

package schedule

import (
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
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
	// sent and heard are when the last one that was answered went and came back, and failure is what has gone wrong since.
	sent, heard time.Time
	failure     error
	// gap is the database's time that the node has lately missed, by an outage or a leap of that clock.
	// The others may seem silent for as long, and are excused until gapEnds.
	gap     time.Duration
	gapEnds time.Time
	// sureAt is when the others have had time to be heard from after the latest outage.
	sureAt time.Time
}

// clock is the database's time at a moment on this host. It is behind by as long as the answer took to come.
func (c *contact) clock(t time.Time) int64 { return c.news.Now + t.Sub(c.heard).Milliseconds() }

// clockAtMost is never before the database's time now.
func (c *contact) clockAtMost() int64 { return c.news.Now + time.Since(c.sent).Milliseconds() + 2 } // two roundings down

func (c *contact) away(now time.Time) bool { return c.failure != nil || now.Sub(c.heard) > outage }

// unsure reports whether other nodes may be silent only because the database was away.
func (c *contact) unsure(now time.Time) bool { return c.away(now) || now.Before(c.sureAt) }

// silence is how long another node may have gone without a report, and still decide.
func (c *contact) silence() time.Duration { return fleet.Silence + c.gap }

func (c *contact) answered(news fleet.News, sent, now time.Time) {
	away, gap := c.away(now), time.Duration(news.Now-c.news.Now)*time.Millisecond
	if c.news.Now == 0 {
		gap = now.Sub(c.heard)
	}
	if away {
		c.sureAt = now.Add(regroup)
	}
	if away || gap > outage {
		c.gap, c.gapEnds = c.gap+max(gap, 0), now.Add(regroup)
	} else if now.After(c.gapEnds) {
		c.gap = 0
	}
	c.news, c.sent, c.heard, c.failure = news, sent, now, nil
}

func (c *contact) health() error {
	switch silent := time.Since(c.heard); {
	case c.failure != nil:
		return c.failure
	case silent > outage:
		return fmt.Errorf("dblock: the database has not accepted a report for %v", silent.Round(time.Second))
	}
	return nil
}

func (n *node) status() fleet.Report {
	_, jobs := n.counts()
	return fleet.Report{
		Uptime: time.Since(n.started), Jobs: jobs, Running: len(n.running), Leaving: n.leaving(),
		Silence: n.silence(), Checked: n.news.Checked,
	}
}

// report says that the node is up. Jobs that have changed are declared after
// one, since their rank must be above that of every declaration that it shows.
func (n *node) report(now time.Time) {
	n.reporting = timer{at: now.Add(n.reportEvery), busy: true}
	status, wasDeclared := n.status(), n.declared()
	var edit *edit
	if n.mustAdopt() {
		edit = n.latestEdit()
	}
	n.call(func() func() {
		news, err := n.member.Report(n.life, status)
		return func() {
			n.reporting.busy = false
			if err != nil {
				n.reportFailed(err)
			} else {
				n.reported(news, now, wasDeclared, edit)
			}
			contact := n.contact
			n.published.Store(&contact)
		}
	})
	n.renewRemoved()
}

func (n *node) reportFailed(err error) {
	if n.failure = err; n.news.Now == 0 && errors.Is(err, dblock.ErrNotInstalled) {
		n.result = err
		return
	}
	n.reporting.backOff()
	n.complain(callFailed, err)
}

func (n *node) reported(news fleet.News, sent time.Time, wasDeclared bool, edit *edit) {
	now, before := time.Now(), n.news
	if !n.reviewing() {
		n.reviewed = before.Now
	}
	n.answered(news, sent, now)
	n.looking.by(now) // the first report starts the looks, and any other shows that they may work again
	// After a long gap another node may have taken this one for gone, and its write can come after this one's first review.
	if news.Fleet != before.Fleet || n.gap > fleet.Silence {
		n.startReview(now)
	}
	if news.OldestWake != decide.None {
		n.floor = min(n.floor, news.OldestWake)
	}
	// The node was silent for minutes, or the database was restored, or someone deleted rows.
	if wasDeclared && (news.Declared < n.rank || news.Found < n.countJobs(before.Checked, news.Checked)) {
		n.declareAgain(now)
	}
	if edit != nil {
		n.adopt(edit, now)
	}
}

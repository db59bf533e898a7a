package schedule

import (
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
)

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
	// But no schedule counts from before some node had it, and a new declaration from no later than it was made.
	at := row.DeciderHeard
	if at == decide.None {
		at = n.reviewed
	}
	at = max(at, min(j.changed, row.FirstDeclared))
	if n.reviewed <= j.edited {
		at = min(at, j.edited)
	}
	view.Edit = &decide.Edit{Spec: j.spec, At: at, From: j.since, Decider: mark}
	if n.reviewed > j.since { // a job that has no plan by now has lost its row, and the ticks that it had must not run again
		view.Edit.From = row.Now
	}
	return view
}

// millis rounds up.
func millis(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

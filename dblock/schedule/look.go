package schedule

import (
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

// A step that came to nothing on a row that has not changed, as on a locked one, is repeated ever more slowly.
const minBackOff, maxBackOff = 20 * time.Millisecond, time.Second

// loop declares, looks and takes steps until Run returns. It goes on looking during a shutdown, for cancels.
func (n *node) loop() {
	for n.life.Err() == nil {
		var err error
		if n.open.Err() == nil {
			err = n.declare()
		}
		if err == nil && n.untilLook() <= 0 {
			err = n.look()
		}
		if err != nil {
			n.backOff(n.life, err)
			continue
		}
		n.dispatch()
		select {
		case <-n.life.Done():
		case <-n.poke:
		case <-time.After(n.untilLook()):
		}
	}
}

func (n *node) untilLook() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	return max(time.Until(n.lookAt), time.Until(n.restUntil))
}

// look reads the rows that need the node, and queues what to do about them.
func (n *node) look() error {
	n.mu.Lock()
	unsure, silence := n.unsure()
	reported := clock{reading: n.news.Now, takenAt: n.heard}
	reviews, review := n.reviews, n.reviews != n.reviewed && n.open.Err() == nil
	// Each report brings this forward, as does whatever happens during the call.
	n.lookAt = time.Now().Add(n.pace + time.Second)
	n.mu.Unlock()

	rows, sent, err := n.member.Look(n.life, review, silence)
	n.mu.Lock()
	defer n.mu.Unlock()
	received := time.Now()
	if n.queue = nil; err != nil {
		n.lookAt = received
		return err
	}
	if len(rows) > 0 {
		n.clock = clock{rows[0].Now, received, received.Sub(sent)}
		if review && rows[0].Now-reported.now() > outage.Milliseconds() {
			return nil // the clock has leapt, so every node seems silent: the next report allows for that
		}
	}
	deciding := map[*task]bool{}
	for i := range rows {
		if t := n.numbered[rows[i].Job]; t != nil {
			deciding[t] = rows[i].Decides
			n.consider(t, &rows[i], sent, unsure)
		}
	}
	if review {
		n.endReview(reviews, deciding)
	}
	n.share()
	n.restUntil = time.Now().Add(min(time.Since(sent), time.Second))
	return nil
}

// endReview is for a look that has shown which jobs the node has yet to make its own.
func (n *node) endReview(reviews int, deciding map[*task]bool) {
	done := true
	for _, t := range n.tasks {
		t.fresh = t.fresh && deciding[t]
		done = done && !deciding[t]
	}
	if done {
		n.reviewed = reviews
	}
}

// consider decides about one row, which was asked for at sent.
func (n *node) consider(t *task, row *fleet.Row, sent time.Time, unsure bool) {
	if t.run != nil && row.CancelledBy != "" && row.Token == t.run.lease.Token() {
		bridge.Cancel(t.run.lease, row.CancelledBy)
	}
	if n.open.Err() != nil || t.removed {
		return
	}
	s := &step{task: t, entry: t.entry, Work: fleet.Work{Key: t.Key, TTL: t.TTL, Step: fleet.Decide(*row, n.view(t, row, unsure))}}
	if s.Err != nil {
		n.complain("the job cannot be scheduled", s.Err, "job", t.Key.String())
	}
	n.lookBy(sent.Add(time.Duration(min(s.Again-row.Now, 60_000)+1) * time.Millisecond))

	switch {
	case t.working || (t.run != nil && t.run.returned):
		t.wanted = t.wanted || s.Waits || s.Writes()
		return
	case t.run != nil:
		t.wanted = t.wanted || s.Waits || s.Begins()
		s.Claim, s.Triggered = nil, false
	case t.rested.After(sent) && (s.Waits || s.Writes() || s.Begins()): // the row may be from before that
		n.lookBy(t.rested)
		return
	}
	if !s.Writes() && !s.Begins() {
		return
	}
	if t.tried != s.Revision() {
		t.tried, t.seen, t.notBefore, t.pause = s.Revision(), time.Now(), time.Time{}, 0
	}
	if time.Now().Before(t.notBefore) {
		n.lookBy(t.notBefore)
	} else {
		n.queue = append(n.queue, s)
	}
}

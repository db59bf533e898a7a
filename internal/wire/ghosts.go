package wire

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// ghostLife is just over the server's default wait for a row.
	ghostLife = time.Minute
	// firstRation is when the second half of the allowance of ghosts starts to be given out.
	firstRation = 10 * time.Second
)

// A ghost is a call whose connection was closed, and which the server may still be at.
type ghost struct {
	procedure, rows string
	since           time.Time
}

// hangUp counts a ghost, if the allowance has room or the connection is gone anyway.
//
// Half of the allowance is there at once, and one more each time that the
// trouble has lasted twice as long. So some is left to find out, late in a
// stall, that the connections which wait for its end have died.
func (l *Line) hangUp(procedure, rows string, gone bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n, bound := len(l.ghosts), l.bound(); n > 0 && !gone {
		if n >= min(bound, (bound+1)/2+bits.Len64(uint64(time.Since(l.ghosts[0].since)/firstRation))) {
			return false
		}
	}
	l.ghosts = append(l.ghosts, ghost{procedure, rows, time.Now()})
	return true
}

// admit counts one more connection, if the server would then see at most twice the bound.
// A line that has only ghosts could never learn that they are gone, so it forgets one after a while.
func (l *Line) admit() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.ghosts); n+l.out >= 2*l.bound() {
		if l.out > 0 || time.Since(l.ghosts[n-1].since) < ghostLife {
			return false
		}
		l.ghosts = l.ghosts[1:]
	}
	l.out++
	return true
}

// heard takes in how a try ended. An answer clears the ghosts that were ahead
// of it in the same queue. One to a write also shows that no stall is holding old ones.
func (l *Line) heard(procedure string, t Terms, sent time.Time, failure *Failure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil && failure != nil {
		l.failingSince = time.Now()
	}
	if l.failure = failure; failure != nil {
		return
	}
	l.answered.Store(true)
	wrote := t.Keeping || t.Parting
	l.ghosts = slices.DeleteFunc(l.ghosts, func(g ghost) bool {
		return (g.rows == t.Rows && (wrote || g.procedure == procedure)) || (wrote && sent.Sub(g.since) > ghostLife)
	})
}

// beWary makes calls careful for a while.
func (l *Line) beWary() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waryUntil = time.Now().Add(2 * carefulLimit)
}

// state reports whether calls should be careful, and whether more than one job counts on the reserve.
func (l *Line) state() (wary, shared bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.ghosts) > 0 || time.Now().Before(l.waryUntil), l.jobs > 1
}

// failing returns the latest failure of any call, if there has been nothing else for d.
func (l *Line) failing(d time.Duration) *Failure {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.failingSince) < d {
		return nil
	}
	return l.failure
}

package wire

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// maxLinger is just over the server's default wait for a row.
	maxLinger = time.Minute
	// firstRaise is how long trouble must last before more than half of the bound may be abandoned.
	firstRaise = 10 * time.Second
)

// An abandonedCall is one whose connection was closed, and which may still be running on the server.
type abandonedCall struct {
	procedure, row string
	since          time.Time
}

// abandon counts a call whose connection has gone.
func (p *Pool) abandon(procedure, row string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.abandoned = append(p.abandoned, abandonedCall{procedure, row, time.Now()})
}

// tryAbandon counts a call whose connection is about to be closed, unless there are too many such calls.
//
// The limit starts at half the pool's bound, and rises by one each time that the trouble has lasted twice
// as long. So late in a stall, there is still room to replace a connection that died while it waited.
func (p *Pool) tryAbandon(procedure, row string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.abandoned) > 0 {
		raises := bits.Len64(uint64(time.Since(p.abandoned[0].since) / firstRaise))
		if bound := p.bound(); len(p.abandoned) >= min(bound, (bound+1)/2+raises) {
			return false
		}
	}
	p.abandoned = append(p.abandoned, abandonedCall{procedure, row, time.Now()})
	return true
}

// admit counts one more connection, if the server would then see at most twice the bound.
// A pool that has only abandoned calls could never learn that they have ended, so it forgets one after a while.
func (p *Pool) admit() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.abandoned); n+p.taken >= 2*p.bound() {
		if p.taken > 0 || time.Since(p.abandoned[n-1].since) < maxLinger {
			return false
		}
		p.abandoned = p.abandoned[1:]
	}
	p.taken++
	return true
}

// noteAnswer forgets the abandoned calls that must have ended: those that waited
// ahead of this one for the same row, and old ones if a write has got through.
func (p *Pool) noteAnswer(r *request, sent time.Time) {
	p.worked.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = nil
	wrote := r.Kind != Ordinary && r.Kind != TextRead // an ordinary call, such as a claim, can be answered without a write
	p.abandoned = slices.DeleteFunc(p.abandoned, func(c abandonedCall) bool {
		ahead := c.row == r.Row && (wrote || c.procedure == r.call.Procedure)
		return ahead || (wrote && sent.Sub(c.since) > maxLinger)
	})
}

func (p *Pool) noteFailure(f *Failure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure == nil {
		p.failingSince = time.Now()
	}
	p.failure = f
}

// failing returns the latest failure if no call has been answered since, and for how long none has.
func (p *Pool) failing() (*Failure, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure, time.Since(p.failingSince)
}

// slowDown puts the pool in slow mode for a while.
func (p *Pool) slowDown() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slowUntil = time.Now().Add(2 * shortWaitLimit)
}

// inSlowMode reports whether every write should shorten its lock waits: a call was late, or abandoned, a short while ago.
func (p *Pool) inSlowMode() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.abandoned); n > 0 && time.Since(p.abandoned[n-1].since) < maxLinger {
		return true
	}
	return time.Now().Before(p.slowUntil)
}

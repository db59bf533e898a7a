package wire

import (
	"context"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/timeline"
)

// maxReserved is the most connections that are reserved.
const maxReserved = 3

// Reserve keeps a connection out of the pool until release is called, so that
// jobs which fill the pool cannot starve their own renewals. All reservations
// share one, or a few if their leases are brief.
func (p *Pool) Reserve(ctx context.Context, lease timeline.Of) (release func()) {
	count := func(n int) (reserved, wanted int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.jobs += n
		if lease.Brief() {
			p.briefJobs += n
		}
		return p.reserved, p.wanted()
	}
	// Failing is no harm: the next call that ends leaves its connection.
	if reserved, wanted := count(1); reserved < wanted && (reserved == 0 || !p.isFull()) {
		ctx, cancel := context.WithTimeout(ctx, lease.OptionalWait())
		defer cancel()
		if c, err := p.take(ctx, lease.OptionalWait(), func() {}); err == nil {
			c.release(true)
		}
	}
	return func() {
		if reserved, wanted := count(-1); reserved > wanted {
			if c := p.takeSpare(false); c != nil {
				c.release(true)
			}
		}
	}
}

// wanted is how many connections to reserve. The caller holds mu.
func (p *Pool) wanted() int {
	bound := p.bound()
	return min(p.jobs, max(p.briefJobs, 1), (bound+1)/2, bound-1, maxReserved)
}

func (p *Pool) reservations() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.jobs
}

// keep makes a connection that is no longer in use a spare, if it is reusable and one is wanted.
func (p *Pool) keep(c *conn, reusable bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.reserved {
		p.reserved--
	}
	c.reserved = reusable && p.reserved < p.wanted()
	if !c.reserved {
		return false
	}
	p.reserved++
	p.spares <- c
	return true
}

// takeSpare takes a reserved connection, if one is idle. With yields, it leaves the last of several.
func (p *Pool) takeSpare(yields bool) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if yields && p.reserved > 1 && len(p.spares) < 2 {
		return nil
	}
	select {
	case c := <-p.spares:
		return c
	default:
		return nil
	}
}

// takeEither takes a spare or a connection from db, whichever comes first.
// An attempt that is likely to wait for its row yields: it gets a spare only after the others.
func (p *Pool) takeEither(ctx context.Context, yields bool, timeout time.Duration, connecting func()) (*conn, error) {
	spares, again := p.spares, (<-chan time.Time)(nil)
	var spare, pooled *conn
	if yields {
		spares, again = nil, time.Tick(poll)
	} else if spare = p.takeSpare(false); spare != nil {
		return spare, nil
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var err error
	taken := make(chan struct{})
	go func() {
		defer close(taken)
		pooled, err = p.take(ctx, timeout, connecting)
	}()
	for spare == nil {
		select {
		case spare = <-spares:
		case <-again:
			spare = p.takeSpare(yields)
		case <-taken:
			if err != nil && ctx.Err() == nil { // the server may have no room for another connection
				spare = p.takeSpare(yields)
			}
			if spare == nil {
				return pooled, err
			}
		}
	}
	cancel()
	<-taken
	if pooled != nil {
		pooled.release(true)
	}
	return spare, nil
}

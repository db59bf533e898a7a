package wire

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"golang.org/x/sync/semaphore"
)

const (
	// defaultBound stands in for the bound of a pool that has none.
	defaultBound = 16
	// maxBound is more than any server allows, and keeps sums of the bound from overflowing.
	maxBound = 1 << 20
	// capacity is the size of each semaphore. What an attempt takes of it follows the pool's bound, which can change.
	capacity = 1 << 30
	// poll is how often a wait that nothing signals looks again.
	poll = 50 * time.Millisecond
)

// A queue lets only so many attempts compete for connections, so that a crowd in one keeps out no other.
type queue int

const (
	priorityQueue   queue = iota // as many as the pool's bound
	ordinaryQueue                // likewise
	stalledQueue                 // half as many: the call has already waited for a lock in vain
	backgroundQueue              // a quarter: the call may wait on the server for long
)

var queueDivisors = [...]int{priorityQueue: 1, ordinaryQueue: 1, stalledQueue: 2, backgroundQueue: 4}

// A Pool is all that this process has under way on one *sql.DB.
type Pool struct {
	db     *sql.DB
	queues [len(queueDivisors)]*semaphore.Weighted
	// slots bounds the connections that are taken from db, or being taken.
	slots *semaphore.Weighted
	// spares has the reserved connections that are idle.
	spares chan *conn
	// worked is set once any call has succeeded, and utf8 once connections are known to return utf8mb4.
	worked, utf8 atomic.Bool
	// qualifier names the database that all calls go to, once that is known: see locate.
	qualifier atomic.Pointer[string]
	// schemaChecked is set once checkSchema has passed, and sweeping while sweep runs.
	schemaChecked, sweeping atomic.Bool
	// connectTimeout is a time.Duration: see SetConnectTimeout.
	connectTimeout atomic.Int64
	// tasks counts the functions that Go has running.
	tasks atomic.Int64

	mu sync.Mutex
	// taken counts the connections taken from db, and reserved those among them that are kept.
	taken, reserved int
	// jobs counts the reservations, and briefJobs those for brief leases.
	jobs, briefJobs int
	// abandoned is oldest first.
	abandoned []abandonedCall
	slowUntil time.Time
	// failure is the latest since failingSince, if no call has been answered since.
	failure      *Failure
	failingSince time.Time
}

var (
	poolsMu sync.Mutex
	pools   = map[*sql.DB]weak.Pointer[Pool]{}
)

// For returns db's Pool, which lasts while anything refers to it. Clients share it, or each would reserve a connection.
func For(db *sql.DB) *Pool {
	poolsMu.Lock()
	defer poolsMu.Unlock()
	if p := pools[db].Value(); p != nil {
		return p
	}
	p := &Pool{db: db, slots: semaphore.NewWeighted(capacity), spares: make(chan *conn, maxReserved)}
	for q := range p.queues {
		p.queues[q] = semaphore.NewWeighted(capacity)
	}
	pools[db] = weak.Make(p)
	runtime.AddCleanup(p, func(db *sql.DB) {
		poolsMu.Lock()
		defer poolsMu.Unlock()
		if pools[db].Value() == nil {
			delete(pools, db)
		}
	}, db)
	return p
}

// SetConnectTimeout gives each new connection at least d to be made, in place of a few seconds.
func (p *Pool) SetConnectTimeout(d time.Duration) { p.connectTimeout.Store(int64(d)) }

// CheckSize refuses a pool that has no room for both a job and its renewals.
func (p *Pool) CheckSize() error {
	if p.bound() == 1 {
		return fmt.Errorf("%w: the pool has one connection, so a job would starve its own renewals: "+
			"allow two or more with SetMaxOpenConns", ErrInvalid)
	}
	return nil
}

// Go runs a task that outlives its caller.
func (p *Pool) Go(task func()) {
	p.tasks.Add(1)
	go func() {
		defer p.tasks.Add(-1)
		task()
	}()
}

// Wait reports whether every task ended before ctx did. A process that is about to exit calls it.
func (p *Pool) Wait(ctx context.Context) bool {
	for p.tasks.Load() > 0 && Sleep(ctx, poll) {
	}
	return p.tasks.Load() == 0
}

func (p *Pool) bound() int {
	return min(cmp.Or(p.db.Stats().MaxOpenConnections, defaultBound), maxBound)
}

func (p *Pool) isFull() bool {
	stats := p.db.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// enter waits until the queue has room.
func (p *Pool) enter(ctx context.Context, q queue) (leave func(), err error) {
	weight := capacity / int64(max(p.bound()/queueDivisors[q], 1))
	if err := p.queues[q].Acquire(ctx, weight); err != nil {
		return nil, err
	}
	return func() { p.queues[q].Release(weight) }, nil
}

// sweep pings all of db's idle connections at once, and closes those that do not answer.
// When one has died without a reset the others often have, and a lease cannot wait to find that out one by one.
func (p *Pool) sweep() {
	if p.sweeping.Swap(true) {
		return
	}
	defer p.sweeping.Store(false)
	ctx, cancel := context.WithTimeout(context.Background(), shortWaitLimit)
	defer cancel()
	var idle []*sql.Conn
	for limit := p.db.Stats().Idle; len(idle) < limit && p.db.Stats().Idle > 0; {
		c, err := p.db.Conn(ctx)
		if err != nil {
			break
		}
		idle = append(idle, c)
	}
	var pings sync.WaitGroup
	for _, c := range idle {
		pings.Go(func() { putBack(c, c.PingContext(ctx) == nil) })
	}
	pings.Wait()
}

// take takes a connection from db. A free one is waited for as long as ctx lasts,
// but connecting only for timeout. connecting is called when that begins.
func (p *Pool) take(ctx context.Context, timeout time.Duration, connecting func()) (*conn, error) {
	c := &conn{pool: p, slot: capacity / int64(p.bound())}
	if err := p.slots.Acquire(ctx, c.slot); err != nil {
		return nil, err
	}
	for !p.admit() {
		if !Sleep(ctx, poll) {
			p.slots.Release(c.slot)
			return nil, ctx.Err()
		}
	}
	timeout = max(timeout, time.Duration(p.connectTimeout.Load()))
	for {
		if !p.isFull() {
			connecting()
		}
		waits := p.db.Stats().WaitCount
		limited, cancel := context.WithTimeout(ctx, timeout)
		conn, err := p.db.Conn(limited)
		timedOut := limited.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil {
			c.Conn = conn
			return c, nil
		}
		if wasQueued := p.db.Stats().WaitCount != waits; !timedOut || !wasQueued {
			c.freeSlot()
			return nil, err
		}
	}
}

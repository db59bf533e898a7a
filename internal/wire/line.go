package wire

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"golang.org/x/sync/semaphore"

	"github.com/mysqldblock/mysql-dblock/internal/timeline"
)

const (
	// defaultBound stands in for the bound of a pool that has none.
	defaultBound = 16
	// maxSpares is the most connections that are reserved.
	maxSpares = 3
	// whole is the size of each semaphore. A share of it follows the pool's bound, which can change.
	whole = 1 << 30
	// poll is how often a wait that nothing signals looks again.
	poll = 50 * time.Millisecond
)

// A rank says which queue a try stands in. Each admits only so many to the
// places, so that no crowd of one rank keeps out another.
type rank int

const (
	keeping  rank = iota // all the places, and the reserved connections
	ordinary             // all the places
	suspect              // half: the call has already waited for a lock in vain
	parting              // a quarter: the call may wait on the server for long
)

// A Line is all that this process has under way on one pool.
type Line struct {
	db *sql.DB
	// places has a share taken for each connection that the line has, or is getting.
	places *semaphore.Weighted
	queues [parting + 1]*semaphore.Weighted
	// spares has the reserved connections that are idle.
	spares chan *link
	// answered is set once any call has succeeded, and utf8 once connections are known to return utf8mb4.
	answered, utf8 atomic.Bool
	chores         atomic.Int64

	mu sync.Mutex
	// out counts the connections taken from the pool, and reserved those among them that are kept.
	out, reserved int
	// jobs counts the reservations, and brief those for brief leases.
	jobs, brief int
	ghosts      []ghost
	// waryUntil is how long calls stay careful after one was late.
	waryUntil time.Time
	// failure is the latest since failingSince, if no call has been answered since.
	failure      *Failure
	failingSince time.Time
}

var (
	linesMu sync.Mutex
	lines   = map[*sql.DB]weak.Pointer[Line]{}
)

// For returns the pool's line. Clients share it, or each would reserve a connection.
func For(db *sql.DB) *Line {
	linesMu.Lock()
	defer linesMu.Unlock()
	if l := lines[db].Value(); l != nil {
		return l
	}
	l := &Line{db: db, places: semaphore.NewWeighted(whole), spares: make(chan *link, maxSpares)}
	for r := range l.queues {
		l.queues[r] = semaphore.NewWeighted(whole)
	}
	lines[db] = weak.Make(l)
	runtime.AddCleanup(l, func(db *sql.DB) {
		linesMu.Lock()
		defer linesMu.Unlock()
		if lines[db].Value() == nil {
			delete(lines, db)
		}
	}, db)
	return l
}

func (l *Line) bound() int { return cmp.Or(l.db.Stats().MaxOpenConnections, defaultBound) }

func (l *Line) poolIsFull() bool {
	stats := l.db.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// Reserve keeps a connection out of the pool until release is called, so that
// jobs which fill the pool cannot starve their own renewals. All reservations
// share one, or a few if their leases are brief.
func (l *Line) Reserve(ctx context.Context, lease timeline.Of) (release func()) {
	count := func(n int) (reserved, wanted int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.jobs += n
		if lease.Brief() {
			l.brief += n
		}
		return l.reserved, l.wanted()
	}
	// Failing is no harm: the next call that ends leaves its connection.
	if reserved, wanted := count(1); reserved < wanted && (reserved == 0 || !l.poolIsFull()) {
		ctx, cancel := context.WithTimeout(ctx, lease.Courtesy())
		defer cancel()
		if k, err := l.fetch(ctx, lease.Courtesy(), func() {}); err == nil {
			k.giveBack(true)
		}
	}
	return func() {
		if reserved, wanted := count(-1); reserved > wanted {
			if k := l.spare(); k != nil {
				k.giveBack(true)
			}
		}
	}
}

// Go runs a chore that outlives its caller.
func (l *Line) Go(chore func()) {
	l.chores.Add(1)
	go func() {
		defer l.chores.Add(-1)
		chore()
	}()
}

// Settle reports whether every chore ended before ctx did. A process that is about to exit calls it.
func (l *Line) Settle(ctx context.Context) bool {
	for l.chores.Load() > 0 && Sleep(ctx, poll) {
	}
	return l.chores.Load() == 0
}

// wanted is how many connections to reserve. The caller holds mu.
func (l *Line) wanted() int {
	bound := l.bound()
	return min(l.jobs, max(l.brief, 1), (bound+1)/2, bound-1, maxSpares)
}

// reserving reports whether there is any reservation.
func (l *Line) reserving() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.jobs > 0
}

// spare takes a reserved connection, if one is idle.
func (l *Line) spare() *link {
	select {
	case k := <-l.spares:
		return k
	default:
		return nil
	}
}

// fetch takes a connection from the pool. A turn is waited for as long as ctx
// lasts, but connecting only for timeout. connecting is called when that begins.
func (l *Line) fetch(ctx context.Context, timeout time.Duration, connecting func()) (*link, error) {
	k := &link{line: l, place: whole / int64(l.bound())}
	if err := l.places.Acquire(ctx, k.place); err != nil {
		return nil, err
	}
	for !l.admit() {
		if !Sleep(ctx, poll) {
			l.places.Release(k.place)
			return nil, ctx.Err()
		}
	}
	for {
		if !l.poolIsFull() {
			connecting()
		}
		waits := l.db.Stats().WaitCount
		limited, cancel := context.WithTimeout(ctx, timeout)
		conn, err := l.db.Conn(limited)
		late := limited.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil {
			k.Conn = conn
			return k, nil
		}
		if !late || l.db.Stats().WaitCount == waits {
			k.leave()
			return nil, err
		}
	}
}

// fetchOrSpare takes whichever comes first. A try that is likely to wait for its
// row yields: it goes after the others, and leaves them one spare if there are several.
func (l *Line) fetchOrSpare(ctx context.Context, yields bool, timeout time.Duration, connecting func()) (*link, error) {
	take := func() *link {
		l.mu.Lock()
		defer l.mu.Unlock()
		if yields && l.reserved > 1 && len(l.spares) < 2 {
			return nil
		}
		return l.spare()
	}
	spares, again := l.spares, (<-chan time.Time)(nil)
	var spare, pooled *link
	if yields {
		spares, again = nil, time.Tick(poll)
	} else if spare = take(); spare != nil {
		return spare, nil
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var err error
	fetched := make(chan struct{})
	go func() {
		defer close(fetched)
		pooled, err = l.fetch(ctx, timeout, connecting)
	}()
	for spare == nil {
		select {
		case spare = <-spares:
		case <-again:
			spare = take()
		case <-fetched:
			if err != nil && ctx.Err() == nil { // the server may have no room for another connection
				spare = take()
			}
			if spare == nil {
				return pooled, err
			}
		}
	}
	cancel()
	if <-fetched; pooled != nil {
		pooled.giveBack(true)
	}
	return spare, nil
}

// A link is a connection that the line has taken from the pool.
type link struct {
	*sql.Conn
	line     *Line
	place    int64
	reserved bool
	// wait is the limit on lock waits that the session was given, if it was.
	wait time.Duration
}

// limitWaits has the server give up on a row or a table after wait, until the connection returns to the pool.
func (k *link) limitWaits(ctx context.Context, wait time.Duration) error {
	if k.wait == wait {
		return nil
	}
	save := ""
	if k.wait == 0 {
		save = "@dblock_row_wait = @@innodb_lock_wait_timeout, @dblock_table_wait = @@lock_wait_timeout, "
	}
	k.wait = wait
	_, err := k.ExecContext(ctx, fmt.Sprintf("SET %sinnodb_lock_wait_timeout = %d, lock_wait_timeout = %[2]d", save, (wait+time.Second-1)/time.Second))
	return err
}

// giveBack reserves the connection if one is wanted, returns it to the pool as it came, or else closes it.
func (k *link) giveBack(clean bool) {
	l := k.line
	l.mu.Lock()
	if k.reserved {
		l.reserved--
	}
	if k.reserved = clean && l.reserved < l.wanted(); k.reserved {
		l.reserved++
		l.spares <- k
		l.mu.Unlock()
		return
	}
	l.mu.Unlock()

	if clean && k.wait != 0 {
		ctx, cancel := context.WithTimeout(context.Background(), Moment)
		defer cancel()
		_, err := k.ExecContext(ctx, "SET innodb_lock_wait_timeout = @dblock_row_wait, lock_wait_timeout = @dblock_table_wait")
		clean = err == nil
	}
	if clean {
		_ = k.Close()
	} else {
		_ = k.Raw(func(any) error { return driver.ErrBadConn }) // which also rolls back whatever it has open
	}
	k.leave()
}

// leave frees the link's place.
func (k *link) leave() {
	if k.place > 0 {
		k.line.mu.Lock()
		k.line.out--
		k.line.mu.Unlock()
		k.line.places.Release(k.place)
	}
}

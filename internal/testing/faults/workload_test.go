//go:build faults

package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const (
	// ttl is short so that leases run out all the time, faults or none.
	ttl         = 300 * time.Millisecond
	tickEvery   = 20 * time.Millisecond
	maxAttempts = 3
	// classicLocks are few, since a classic lock whose holder died stays taken for a minute.
	classicLocks = 3
)

var errNotDone = errors.New("the job did not finish")

var lockWorkload = workload{
	task: task{Locks: 24, Dawdles: 150}, size: 6, ttl: ttl, calm: 4 * time.Second,
	lanes: [][]fault{networkFaults, processFaults, serverFaults},
	outcomes: []string{
		"classic ok", "grant ok", "run ok", "grant refused", "renew ok", "transfer ok", "finish ok",
		"release ok", "release lost", "hand back unknown",
	},
	watch: func(r *round) (func(), func([]operation) error) { return func() {}, r.judgeLocks },
}

func (r *round) judgeLocks(history []operation) error {
	errs := []error{checkModel(history)}
	for _, name := range r.names {
		errs = append(errs, audit(r.t, r.writer, name))
	}
	r.tally.addHistory(history)
	return errors.Join(errs...)
}

// useLocks takes turns on a few goroutines until ctx ends.
func useLocks(ctx context.Context, p plan, db *sql.DB, record *recorder) {
	client := dblock.New(db)
	var working sync.WaitGroup
	for i := range int64(workersPerClient) {
		w := worker{record, db, client, rand.New(rand.NewPCG(p.Seed, uint64(p.Number<<8|i))), p}
		working.Go(func() {
			for ctx.Err() == nil {
				w.turn()
			}
		})
	}
	working.Wait()
}

func lockName(round, n int) string { return fmt.Sprintf("%d-%d", round, n) }

func keyOf(lock string) dblock.Key { return dblock.Key{Type: "faults", ID: lock} }

// A worker is one goroutine of a client, using locks as an application would.
type worker struct {
	*recorder
	pool   *sql.DB
	client *dblock.Client
	random *rand.Rand
	plan   plan
}

// turn tries for one lock, and uses it if it is granted.
func (w worker) turn() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	n := w.random.IntN(w.plan.Locks)
	op := w.begin(grant, operation{Lock: lockName(w.plan.Round, n)})
	op.Grant = op.ID

	var err error
	if n < classicLocks && w.random.IntN(2) == 0 {
		err = w.classic(ctx, op)
	} else {
		err = w.lease(ctx, op)
	}
	if _, isRefusal := errors.AsType[*dblock.Refusal](err); isRefusal {
		w.end(op, refused, err)
		time.Sleep(10 * time.Millisecond)
		return
	}
	if err != nil {
		w.end(op, unknown, err)
		defer time.Sleep(20 * time.Millisecond)
	}
	if lendsOpenTransaction(ctx, w.pool) { // its next use would hide that
		panic("a connection went back to the pool with a transaction open")
	}
}

func (w worker) classic(ctx context.Context, op operation) error {
	lock, err := w.client.Lock(ctx, keyOf(op.Lock), time.Minute)
	if err != nil {
		return err
	}
	op.Until = op.Call + 59*time.Second // the expiry is cut to a whole second
	w.end(op, ok, nil)
	time.Sleep(time.Duration(w.random.IntN(5)) * time.Millisecond)
	op = w.begin(release, op)
	w.answer(op, lock.Unlock(ctx))
	return nil
}

func (w worker) lease(ctx context.Context, op operation) (err error) {
	asking := ctx
	if w.random.IntN(50) == 0 { // a caller that gives up, so that a grant has to be handed back
		var cancel context.CancelFunc
		asking, cancel = context.WithTimeout(ctx, time.Duration(w.random.IntN(3000))*time.Microsecond)
		defer cancel()
	}
	var lease *dblock.Lease
	if w.random.IntN(2) == 0 {
		lease, err = w.client.Acquire(asking, keyOf(op.Lock), dblock.WithTTL(ttl))
	} else {
		skew := time.Duration(w.random.IntN(3)) * tickEvery
		tick := time.Now().Add(-skew).Truncate(tickEvery)
		lease, err = w.client.BeginRun(asking, keyOf(op.Lock), tick, dblock.WithTTL(ttl), dblock.WithAttempts(maxAttempts))
	}
	if err != nil {
		return err
	}
	op.Token, op.Attempt, op.Until = lease.Token(), lease.Attempt(), deadline(lease)
	if op.Attempt > 0 {
		op.Tick = lease.Tick().UnixMilli()
	}
	if w.random.IntN(3) == 0 {
		w.renewedInBackground(ctx, lease, op)
	} else {
		w.renewedByHand(ctx, lease, op)
	}
	return nil
}

// renewedByHand carries on after a loss, as a careless holder would.
func (w worker) renewedByHand(ctx context.Context, lease *dblock.Lease, held operation) {
	w.end(held, ok, nil)
	w.dawdle()
	if w.random.IntN(3) == 0 {
		op := w.begin(renew, held)
		err := lease.Renew(ctx)
		op.Until = deadline(lease)
		w.answer(op, err)
	}
	if w.random.IntN(3) > 0 {
		if ended, _ := w.work(ctx, lease, held); ended {
			return
		}
	}
	left := time.Until(lease.Deadline())
	held.Until = now() + left // here a pause must not make it earlier: the model excuses a release made in time
	op := w.begin(release, held)
	w.answer(op, lease.End(ctx, errNotDone))
}

// renewedInBackground is what Do and DoTick do with a lease.
func (w worker) renewedInBackground(ctx context.Context, lease *dblock.Lease, held operation) {
	w.end(held, ok, nil)
	w.dawdle()
	// With too little time left, Run hands the lease back and never calls the job.
	ending := w.begin(handBack, held)
	err := lease.Run(ctx, func(ctx context.Context, lease *dblock.Lease) error {
		w.end(ending, failed, nil)
		ending = operation{}
		renewals := w.begin(renew, held)
		w.dawdle()
		if renewals.Until = deadline(lease); renewals.Until > held.Until+ttl/5 {
			w.end(renewals, ok, nil)
		} else {
			w.end(renewals, failed, nil)
		}
		ended, err := w.work(ctx, lease, held)
		if !ended {
			ending = w.begin(release, held)
		}
		return err
	})
	if ending.ID != 0 {
		w.end(ending, unknown, err) // Run's error does not say how the release itself went
	}
}

// work makes one transfer. A run's must be a Finish, to happen once for its tick.
func (w worker) work(ctx context.Context, lease *dblock.Lease, held operation) (ended bool, err error) {
	k, commit := transfer, lease.Tx
	if held.Tick != 0 || w.random.IntN(4) == 0 {
		k, commit = finish, lease.Finish
	}
	op := w.begin(k, held)
	err = commit(ctx, func(tx *sql.Tx) error { return moveMoney(ctx, tx, &op, w.random, w.dawdle) })
	switch {
	case err == nil:
		w.end(op, ok, nil)
	case errors.Is(err, dblock.ErrCommitUnknown):
		w.end(op, unknown, err)
	case testdb.Number(err) == 31004: // ErrLost alone may be the client's own caution
		w.end(op, lost, err)
	default:
		w.end(op, failed, err)
	}
	return k == finish && err == nil, err
}

func (w worker) answer(op operation, err error) {
	switch {
	case err == nil:
		w.end(op, ok, nil)
	case errors.Is(err, dblock.ErrLost):
		w.end(op, lost, err)
	default:
		w.end(op, unknown, err)
	}
}

// dawdle sometimes outstays the lease, since stale holders are what the procedures must turn away.
func (w worker) dawdle() {
	if w.random.IntN(w.plan.Dawdles) == 0 {
		time.Sleep(ttl + ttl/3)
	}
}

// deadline reads the shared clock first, so a pause can only make the result earlier.
func deadline(lease *dblock.Lease) time.Duration {
	start := now()
	return start + time.Until(lease.Deadline())
}

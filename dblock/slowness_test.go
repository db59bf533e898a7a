package dblock_test

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// Each test here fails if one part of package wire is left out.

// keepThrough starts a trouble in a job, and checks that the lease is renewed before the job would be told to stop.
func keepThrough(t *testing.T, locks *dblock.Client, ttl time.Duration, trouble func()) {
	t.Helper()
	require.NoError(t, locks.Do(t.Context(), key, func(ctx context.Context, lease *dblock.Lease) error {
		first := lease.Deadline()
		trouble()
		require.Eventually(t, func() bool { return ctx.Err() != nil || lease.Deadline().After(first) }, patience, 10*time.Millisecond)
		return context.Cause(ctx)
	}, dblock.WithTTL(ttl)))
}

func TestLeaseSurvivesTwoRenewalsInARowWithNoReply(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	unanswered := 0
	keepThrough(t, locks, 10*time.Second, func() {
		proxy.SetRule(func(request []byte) testdb.Fault {
			if unanswered == 2 || !bytes.Contains(request, []byte("proc_dm_renew")) {
				return 0
			}
			unanswered++
			return testdb.Silence
		})
	})
	proxy.SetRule(nil)
	require.Equal(t, 2, unanswered)
}

func TestLeaseSurvivesWhenEveryRequestIsSlow(t *testing.T) {
	f := setUp(t)
	var delay atomic.Int64
	db := f.dialing(func() func() bool {
		return func() bool {
			time.Sleep(time.Duration(delay.Load()))
			return true
		}
	})
	keepThrough(t, dblock.New(db), 10*time.Second, func() { delay.Store(int64(1200 * time.Millisecond)) })
	require.Eventually(t, func() bool { return db.Stats().InUse == 0 }, patience, 10*time.Millisecond)
}

func TestLeaseSurvivesIdleConnectionsThatDieWithoutAReset(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ idle, bound int }{"ten": {10, 0}, "a hundred": {100, 0}, "the whole pool": {100, 101}} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			db, sever := f.severable()
			db.SetMaxOpenConns(c.bound)
			db.SetMaxIdleConns(c.idle)
			keepThrough(t, dblock.New(db), 10*time.Second, func() {
				openIdle(t, db, c.idle)
				sever()
			})
			require.Eventually(t, func() bool { return db.Stats().InUse == 0 }, patience, 10*time.Millisecond)
		})
	}
}

func TestWaitersOnAStalledRowDoNotQueueAheadOfOtherLocks(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.locks.Do(t.Context(), key, nothing))
	proxy := f.app.With("innodb_lock_wait_timeout=1").Proxy()
	locks := f.client(proxy.Database)
	const waiters, bound = 50, 16
	var sent, begun atomic.Int64
	times := map[string]int{}
	proxy.SetRule(func(request []byte) testdb.Fault {
		if bytes.Contains(request, []byte("proc_dm_begin_run")) {
			sent.Add(1)
			if times[string(request)]++; times[string(request)] == 1 {
				begun.Add(1)
			}
		}
		return 0
	})

	end := stallRow(f, key)
	ctx, cancel := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	for range waiters {
		waiting.Go(func() { _, _ = locks.BeginRun(ctx, key, someTick) })
	}
	require.Eventually(t, func() bool { return begun.Load() == waiters && sent.Load() > waiters+bound }, patience, 10*time.Millisecond)
	before := sent.Load()
	_, err := locks.Acquire(t.Context(), numbered(1))
	overtaken := sent.Load() - before

	cancel()
	end()
	waiting.Wait()
	f.settle(locks)
	require.NoError(t, err)
	require.LessOrEqual(t, overtaken, int64(bound), "in one queue, every waiter would go first")
}

func TestClaimThatIsGivenUpInAStallIsHandedBackAfterItsProcessHasGone(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	require.NoError(t, locks.Do(t.Context(), key, nothing))
	end := stallRow(f, key)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		_, err := locks.BeginRun(ctx, key, someTick)
		done <- err
	}()
	f.awaitCall()
	cancel()
	require.ErrorIs(t, <-done, context.Canceled)
	require.Eventually(t, func() bool { return len(f.sessions(busy)) >= 2 }, patience, 10*time.Millisecond)

	proxy.SetDown(true)         // as the process exits
	time.Sleep(3 * time.Second) // by when the server has ended any short wait
	end()
	require.Eventually(t, func() bool { return len(f.sessions(busy)) == 0 }, patience, 10*time.Millisecond)
	f.requireTickUnspent()
	proxy.SetDown(false)
	f.settle(locks)
}

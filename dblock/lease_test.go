package dblock_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestGrantRefusesASecondButNotAnotherLock(t *testing.T) {
	f := setUp(t)
	lease := f.acquire()
	require.Equal(t, "held", f.stored("state"))
	require.WithinDuration(t, time.Now().Add(dblock.DefaultTTL), lease.Deadline(), 10*time.Second)

	_, err := f.locks.Acquire(t.Context(), key)
	refusal, ok := errors.AsType[*dblock.Refusal](err)
	require.True(t, ok)
	require.ErrorIs(t, refusal, dblock.ErrHeld)
	require.True(t, strings.HasSuffix(refusal.Owner, fmt.Sprint(":", os.Getpid())), refusal.Owner)
	require.Positive(t, refusal.Remaining)

	_, err = f.locks.Acquire(t.Context(), dblock.Key{Type: "t", ID: "y"})
	require.NoError(t, err)
}

func TestLockIsGrantedRightAfterEachRelease(t *testing.T) {
	f := setUp(t)
	var last int64
	for range 20 {
		lease := f.acquire()
		require.Greater(t, lease.Token(), last)
		last = lease.Token()
		require.NoError(t, lease.Release(t.Context()))
		require.NoError(t, lease.Release(t.Context()))
	}
}

func TestLeaseThatNobodyRenewsExpires(t *testing.T) {
	f := setUp(t)
	stale := f.acquire(dblock.WithTTL(300 * time.Millisecond))
	f.acquire(dblock.WithWait())
	require.False(t, time.Now().Before(stale.Deadline()), "the holder's deadline comes first")
	require.ErrorIs(t, stale.Renew(t.Context()), dblock.ErrLost)
	require.ErrorIs(t, stale.Release(t.Context()), dblock.ErrLost)
	f.requireHeld()
}

func TestLeaseExtendsOnceAndOftenButNotAfterRelease(t *testing.T) {
	f := setUp(t)
	lease := f.acquire()
	for range 5 {
		before := f.stored("expires_ms")
		time.Sleep(2 * time.Millisecond)
		require.NoError(t, lease.Renew(t.Context()))
		require.Greater(t, f.stored("expires_ms"), before)
	}
	require.NoError(t, lease.Release(t.Context()))
	require.ErrorIs(t, lease.Renew(t.Context()), dblock.ErrLost)
	require.Equal(t, "free", f.stored("state"))
}

func TestMinimumHoldOutlastsTheJob(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.locks.Do(t.Context(), key, nothing, dblock.WithMinHold(time.Hour)))
	f.requireHeld()
	status := f.store.Rows("CALL proc_dm_status('t', 'x')")[0]
	require.EqualValues(t, 3600000, status.Int("expires_ms")-status.Int("since_ms"))
}

func TestContendersLoseNoUpdate(t *testing.T) {
	f := setUp(t)
	var counter atomic.Int64
	var contenders errgroup.Group
	for range 8 {
		contenders.Go(func() error {
			for done := 0; done < 15; {
				err := f.locks.Do(t.Context(), key, func(context.Context, *dblock.Lease) error {
					n := counter.Load()
					time.Sleep(time.Millisecond)
					counter.Store(n + 1)
					done++
					return nil
				})
				if err != nil && !errors.Is(err, dblock.ErrHeld) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, contenders.Wait())
	require.EqualValues(t, 8*15, counter.Load())
}

func TestWaiterGetsTheLockWithoutHammering(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	require.NoError(t, f.locks.Do(t.Context(), key, nothing, dblock.WithMinHold(2*time.Second)))
	require.NoError(t, locks.Do(t.Context(), key, nothing, dblock.WithWait()))
	require.Less(t, proxy.Requests(), 25)
}

func TestCancelledWaitIsNoRefusal(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.locks.Pause(t.Context(), key, ""))
	require.ErrorIs(t, f.locks.Do(t.Context(), key, nothing), dblock.ErrPaused)

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	err := f.locks.Do(ctx, key, nothing, dblock.WithWait())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, dblock.ErrPaused)
}

func TestWaitThatRunsOutNamesTheLockAndItsHolder(t *testing.T) {
	f := setUp(t)
	f.acquire(dblock.WithOwner("the holder"))
	proxy, locks := f.proxied()
	ctx, cancel := context.WithCancelCause(t.Context())
	asked, impatient := 0, errors.New("out of patience")
	proxy.SetRule(func(request []byte) testdb.Fault {
		if asked += strings.Count(string(request), "proc_dm_acquire"); asked == 4 {
			cancel(impatient)
		}
		return 0
	})
	err := locks.Do(ctx, key, nothing, dblock.WithWait())
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, impatient)
	require.ErrorContains(t, err, `"t/x", by "the holder"`)
}

func TestEachLeaseCallIsOneRoundTrip(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	require.NoError(t, locks.Do(t.Context(), key, nothing)) // the first call also learns the database, and checks its schema
	before := proxy.Requests()
	lease, err := locks.Acquire(t.Context(), key)
	require.NoError(t, err)
	require.NoError(t, lease.Renew(t.Context()))
	require.NoError(t, lease.Release(t.Context()))
	require.Equal(t, 3, proxy.Requests()-before)
}

func TestBadArgumentsAreRefusedByName(t *testing.T) {
	f := setUp(t)
	for want, option := range map[string]dblock.Option{
		"time to live": dblock.WithTTL(0), "minimum hold": dblock.WithMinHold(-1), "attempts": dblock.WithAttempts(0),
		"retry delay": dblock.WithRetryDelay(-1), "owner": dblock.WithOwner(strings.Repeat("o", 256)),
	} {
		err := f.locks.Do(t.Context(), key, nothing, option)
		require.ErrorIs(t, err, dblock.ErrInvalid)
		require.ErrorContains(t, err, want)
	}
	for _, name := range []string{"", "/x", "t/", "t/ ", "\u200b", "\u0301/x", "t/\u00a0\ufeff", "\xff", strings.Repeat("n", 129)} {
		_, err := dblock.ParseKey(name)
		require.ErrorIs(t, err, dblock.ErrInvalid, name)
	}
	f.app.SetMaxOpenConns(1)
	require.ErrorContains(t, f.locks.Do(t.Context(), key, nothing), "SetMaxOpenConns")
	require.Empty(t, f.store.Rows("SELECT * FROM config_log_quartz"))
}

func TestUnmigratedDatabaseSaysWhatToRun(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	locks := dblock.New(db.DB)
	_, classic := locks.Lock(t.Context(), key, time.Minute)
	for _, err := range []error{classic, locks.Do(t.Context(), key, nothing, dblock.WithWait())} {
		require.ErrorIs(t, err, dblock.ErrNotInstalled)
		require.ErrorContains(t, err, fmt.Sprintf(`in database %q: run "dblock migrate up"`, db.Config.DBName))
	}
}

func TestTextStaysTextUnderAnyDSN(t *testing.T) {
	f := setUp(t)
	odd := dblock.Key{Type: `it's "a" \ %_`, ID: "報告🙂'); DROP TABLE ledger; --\x00"}
	for _, params := range []string{
		"charset=latin1&columnsWithAlias=true", "charset=gbk&sql_mode='NO_BACKSLASH_ESCAPES'&multiStatements=true&autocommit=0",
	} {
		db := f.app.With(params)
		locks := f.client(db)
		failure := errors.New(odd.ID + "\xff")
		job := func(context.Context, *dblock.Lease) error { return failure }
		err := locks.DoTick(t.Context(), odd, time.Time{}, job, dblock.WithOwner(odd.ID))
		require.Equal(t, failure, err)
		require.NoError(t, locks.Pause(t.Context(), odd, odd.ID))

		runs, err := locks.History(t.Context(), dblock.Key{Type: odd.Type}, 1)
		require.NoError(t, err)
		require.Equal(t, []dblock.Run{{
			Key: odd, Attempt: 1, Owner: odd.ID, Started: runs[0].Started, Ended: runs[0].Ended, Outcome: dblock.Failed, Detail: odd.ID + "\uFFFD",
		}}, runs)
		states, err := locks.Status(t.Context(), dblock.Key{})
		require.NoError(t, err)
		require.Equal(t, []dblock.Status{{
			Key: odd, State: dblock.Free, Paused: true, PauseReason: odd.ID, LastOutcome: dblock.Failed, Now: states[0].Now,
		}}, states)
		require.NotEqual(t, "utf8mb4", db.Value("SELECT @@character_set_results"))
		require.NoError(t, locks.Resume(t.Context(), odd))
	}
	deleted, err := f.locks.Prune(t.Context(), 0)
	require.NoError(t, err)
	require.EqualValues(t, 1, deleted)
}

func TestColumnsThatALaterSchemaAddsArePassedOver(t *testing.T) {
	f := setUp(t)
	f.store.Run("DROP PROCEDURE proc_dm_now")
	f.store.Run("CREATE PROCEDURE proc_dm_now() SELECT 1500 AS now_ms, 'new' AS more")
	now, err := f.locks.Now(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 1500, now.UnixMilli())
}

package dblock_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// A stall holds up every write to the locks, until its end is called.
type stall func(f fixture) (end func())

func stallTable(f fixture) func() {
	session := f.store.Session("LOCK TABLES config_log_quartz READ")
	return func() { session.Run("UNLOCK TABLES") }
}

func stallRows(f fixture) func() { return stallWhere(f, "") }

func stallWhere(f fixture, where string) func() {
	session := f.store.Session("BEGIN", "SELECT 1 FROM config_log_quartz "+where+" FOR UPDATE")
	return func() { session.Run("ROLLBACK") }
}

func stallRow(f fixture, key dblock.Key) func() {
	return stallWhere(f, fmt.Sprintf("WHERE target_type = '%s' AND target_id = '%s'", key.Type, key.ID))
}

// stallDisk heeds no timeout and no closed connection, like a full disk.
func stallDisk(f fixture) func() {
	name := f.store.Config.DBName
	session := f.store.Session("DO GET_LOCK('" + name + "', 0)")
	f.store.Run(`CREATE TRIGGER full_disk BEFORE UPDATE ON config_log_quartz FOR EACH ROW
		WHILE IS_USED_LOCK('` + name + `') DO DO SLEEP(0.1); END WHILE`)
	return func() { session.Run("DO RELEASE_LOCK('" + name + "')") }
}

var stalls = map[string]stall{"table": stallTable, "rows": stallRows, "disk": stallDisk}

func numbered(n int) dblock.Key { return dblock.Key{Type: "t", ID: strconv.Itoa(n)} }

// sessions lists the database's. Their accounts would not tell whose they are: in a procedure, MariaDB shows the definer.
func (f fixture) sessions(where string) []testdb.Row {
	return f.store.Rows("SELECT id AS n FROM information_schema.processlist WHERE db = DATABASE() AND " + where)
}

const busy = "command = 'Query' AND id <> CONNECTION_ID()"

// awaitCall returns once the server is at a call of the application's.
func (f fixture) awaitCall() {
	f.t.Helper()
	require.Eventually(f.t, func() bool { return len(f.sessions(busy)) > 0 }, patience, 20*time.Millisecond)
}

// peak is the most connections of the application's that the server saw in d. A closed one takes
// the server a moment to notice, so only those that two looks both find count.
func (f fixture) peak(d time.Duration) (most int) {
	seen := map[string]bool{}
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		now, again := map[string]bool{}, 0
		for _, row := range f.sessions("TRUE") {
			if now[row["n"]] = true; seen[row["n"]] {
				again++
			}
		}
		seen, most = now, max(most, again-f.store.Stats().OpenConnections)
	}
	return most
}

// A crew is jobs that hold their leases until they are dismissed.
type crew struct {
	leases  []*dblock.Lease
	errs    []error
	leave   chan struct{}
	running sync.WaitGroup
}

func (f fixture) hire(locks *dblock.Client, n int, ttl time.Duration) *crew {
	c := &crew{errs: make([]error, n), leave: make(chan struct{})}
	for i := range n {
		lease, err := locks.Acquire(f.t.Context(), numbered(i), dblock.WithTTL(ttl))
		require.NoError(f.t, err)
		c.leases = append(c.leases, lease)
		started := make(chan struct{}, 1)
		c.running.Go(func() {
			defer close(started)
			c.errs[i] = lease.Run(f.t.Context(), func(ctx context.Context, _ *dblock.Lease) error {
				started <- struct{}{}
				select {
				case <-c.leave:
				case <-f.t.Context().Done():
				}
				return context.Cause(ctx)
			})
		})
		<-started
	}
	return c
}

// outlive waits until every lease from the first on is past where it would now end.
func (c *crew) outlive(first int) {
	var end time.Time
	for _, lease := range c.leases[first:] {
		if lease.Deadline().After(end) {
			end = lease.Deadline()
		}
	}
	time.Sleep(time.Until(end))
}

func (c *crew) dismiss() []error {
	close(c.leave)
	c.running.Wait()
	return c.errs
}

// fill has the application take every connection that the pool has, or ever gets back.
func fill(db *testdb.Database) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var greedy sync.WaitGroup
	for range 20 * db.Stats().MaxOpenConnections {
		greedy.Go(func() {
			if conn, err := db.Conn(ctx); err == nil {
				<-ctx.Done()
				_ = conn.Close()
			}
		})
	}
	return func() {
		cancel()
		greedy.Wait()
	}
}

// throughStall checks the bound on connections with 200 leases, or 200 claims, under way.
func throughStall(t *testing.T, d, ttl time.Duration) {
	for name, stall := range stalls {
		for bound, most := range map[int]int{0: 32, 3: 6} {
			if name != "disk" && (name == "rows") == (bound == 0) { // each stall with one kind of pool, and the worst with both
				continue
			}
			t.Run(fmt.Sprint("leases/", name, "/", bound), func(t *testing.T) {
				f := setUp(t)
				f.app.SetMaxOpenConns(bound)
				crew := f.hire(f.locks, 200, ttl/2)
				end := stall(f)
				peak := f.peak(d)
				end()
				crew.dismiss()
				require.Positive(t, peak)
				require.LessOrEqual(t, peak, most)
				require.NoError(t, f.locks.Do(t.Context(), key, nothing), "it has recovered")
			})
		}
		t.Run("claims/"+name, func(t *testing.T) {
			f := setUp(t)
			f.app.SetMaxOpenConns(4)
			end := stall(f)
			var claims errgroup.Group
			for i := range 200 {
				claims.Go(func() error {
					return f.locks.DoTick(t.Context(), numbered(i), time.UnixMilli(1000), nothing, dblock.WithTTL(ttl), dblock.WithWait())
				})
			}
			peak := f.peak(d)
			end()
			require.NoError(t, claims.Wait())
			require.LessOrEqual(t, peak, 8)
			runs := f.store.Rows("CALL proc_dm_history(NULL, NULL, NULL)")
			require.Len(t, runs, 200)
			for _, run := range runs {
				require.Equal(t, "succeeded 1", run["outcome"]+" "+run["attempt"])
			}
		})
	}
}

func TestStallBringsNoStormOfConnections(t *testing.T) {
	t.Parallel()
	throughStall(t, 10*time.Second, 12*time.Second)
}

func TestOneClaimHasOneRequestID(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	calls, tries, repeated := map[string]bool{}, 0, make(chan struct{})
	proxy.SetRule(func(request []byte) testdb.Fault {
		if bytes.Contains(request, []byte("proc_dm_begin_run")) {
			calls[string(request)] = true
			if tries++; tries == 4 {
				close(repeated)
			}
		}
		return 0
	})
	end := stallTable(f)
	done := make(chan error)
	go func() { done <- locks.DoTick(t.Context(), key, time.UnixMilli(1000), nothing, dblock.WithWait()) }()
	<-repeated
	end()
	require.NoError(t, <-done)
	proxy.SetRule(nil)
	require.Len(t, calls, 1)
	require.Equal(t, []string{"succeeded"}, f.history())
}

func TestStalledRowsCostNoOtherLease(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ bound, stalled int }{{2, 1}, {6, 3}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			f := setUp(t)
			f.app.SetMaxOpenConns(c.bound)
			crew := f.hire(f.locks, 20, 9*time.Second)
			defer fill(f.app)()
			var ends []func()
			for i := range c.stalled {
				ends = append(ends, stallRow(f, numbered(i)))
			}
			crew.outlive(0)
			for _, end := range ends {
				end()
			}
			errs := crew.dismiss()
			require.ErrorIs(t, errs[0], dblock.ErrLost)
			require.NoError(t, errors.Join(errs[c.stalled:]...))
		})
	}
}

func TestLeaseSurvivesAShortStallOfItsRowWithThePoolFull(t *testing.T) {
	f := setUp(t)
	f.app.SetMaxOpenConns(2)
	crew := f.hire(f.locks, 2, 12*time.Second)
	defer fill(f.app)()
	end := stallRow(f, numbered(0))
	time.Sleep(time.Until(crew.leases[0].Deadline()) - 5500*time.Millisecond) // its first renewal has timed out
	end()
	crew.outlive(0)
	require.NoError(t, errors.Join(crew.dismiss()...))
}

func TestSlowRenewalDoesNotCostAFullPoolItsReservedConnection(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	proxy.SetMaxOpenConns(2)
	const ttl = 9 * time.Second
	crew := f.hire(locks, 1, ttl)
	defer fill(proxy.Database)()
	slow := sync.OnceFunc(func() { time.Sleep(ttl/6 + 100*time.Millisecond) })
	proxy.SetRule(func(request []byte) testdb.Fault {
		if bytes.Contains(request, []byte("proc_dm_renew")) {
			slow()
		}
		return 0
	})
	crew.outlive(0)
	require.NoError(t, crew.dismiss()[0])
}

// warm opens every connection that the pool has room for, and leaves them idle.
func warm(t *testing.T, db *sql.DB) {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if conn, err := db.Conn(ctx); err == nil {
		defer func() { require.NoError(t, conn.Close()) }()
		warm(t, db)
	}
}

func TestDeadConnectionsAreReplacedInTimeAgainAndAgain(t *testing.T) {
	t.Parallel()
	for _, leases := range []int{1, 20} {
		t.Run(fmt.Sprint(leases), func(t *testing.T) {
			f := setUp(t)
			db, sever := f.severable()
			db.SetMaxOpenConns(4)
			db.SetMaxIdleConns(4)
			crew := f.hire(dblock.New(db), leases, 12*time.Second)
			for range 2 {
				warm(t, db)
				sever()
				crew.outlive(0)
			}
			require.NoError(t, errors.Join(crew.dismiss()...))
		})
	}
}

func TestPartitionDoesNotUseUpTheAllowance(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	proxy.SetMaxOpenConns(4)
	crew := f.hire(locks, 30, 3*time.Second)
	proxy.SetRule(func(request []byte) testdb.Fault {
		if bytes.Contains(request, []byte("CALL")) { // which is how a stall looks too
			return testdb.Silence
		}
		return 0
	})
	crew.outlive(0)
	require.ErrorIs(t, crew.dismiss()[0], dblock.ErrLost)
	proxy.SetRule(nil)
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	require.NoError(t, locks.Do(ctx, key, nothing, dblock.WithWait()))
	proxy.SetDown(true)
}

func TestSessionsGoBackToThePoolAsTheyCame(t *testing.T) {
	f := setUp(t)
	db := f.app.With("innodb_lock_wait_timeout=77&lock_wait_timeout=88")
	db.SetMaxOpenConns(2)
	require.NoError(t, f.client(db).Do(t.Context(), key, func(ctx context.Context, lease *dblock.Lease) error {
		return lease.Renew(ctx)
	}))
	for _, session := range []*testdb.Session{db.Session(), db.Session()} {
		require.Equal(t, "77 88", session.Value("SELECT CONCAT(@@innodb_lock_wait_timeout, ' ', @@lock_wait_timeout)"))
	}
}

func TestThousandClientsTakeTurnsAtASmallPool(t *testing.T) {
	f := setUpSerial(t)
	f.app.SetMaxOpenConns(10)
	f.app.SetMaxIdleConns(10)
	var clients errgroup.Group
	for i := range 1000 {
		clients.Go(func() error {
			return dblock.New(f.app.DB).DoTick(t.Context(), numbered(i), time.UnixMilli(1000), func(ctx context.Context, lease *dblock.Lease) error {
				return lease.Tx(ctx, write)
			}, dblock.WithTTL(time.Hour)) // a busy machine cannot also renew a thousand leases every 20 seconds
		})
	}
	require.NoError(t, clients.Wait())
	require.Equal(t, 1000, f.ledger())
}

func TestTurnAtThePoolIsWaitedFor(t *testing.T) {
	f := setUp(t)
	f.app.SetMaxOpenConns(2)
	stop := fill(f.app)
	require.Eventually(t, func() bool { return f.app.Stats().InUse == 2 }, patience, time.Millisecond)
	time.AfterFunc(6*time.Second, stop) // past the patience that failures get
	require.NoError(t, f.locks.Do(t.Context(), key, nothing, dblock.WithTTL(6*time.Second)))
}

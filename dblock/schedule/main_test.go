package schedule_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestMain(m *testing.M) {
	if dsn := os.Getenv(nodeDSN); dsn != "" {
		os.Exit(nodeProcess(dsn))
	}
	code := testdb.Main(m)
	// Docker's client keeps connections of its own.
	const conn = "net/http.(*persistConn)."
	if err := goleak.Find(goleak.IgnoreAnyFunction(conn+"readLoop"), goleak.IgnoreAnyFunction(conn+"writeLoop")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

const (
	// patience bounds waits for events that are sure to come.
	patience = 2 * time.Minute
	// shortTTL is for leases that a test lets run out.
	shortTTL = 2 * time.Second
	// longTTL outlasts every jump of the clock.
	longTTL = 5000 * time.Hour
)

// fixture has the store for a test to ask, and an account with only EXECUTE for the nodes.
type fixture struct {
	t     *testing.T
	store *testdb.Database
	app   *testdb.Database
	nodes []*node
	pace  time.Duration
	// offset is how far the clock that procedures read is from the server's.
	offset   atomic.Int64
	operator *testdb.Session
	// locks and fleet are for callers that are no node.
	locks *dblock.Client
	fleet *jobs.Store
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	store := testdb.Migrated(t)
	store.Run("CREATE TABLE ledger (tick_ms BIGINT NOT NULL)")
	f := &fixture{t: t, store: store, app: store.As("EXECUTE"), operator: store.Session(), pace: 200 * time.Millisecond}
	store.Run("GRANT INSERT ON ledger TO " + f.app.Config.User)
	return f
}

func (f *fixture) connect() *fixture {
	f.locks = dblock.New(f.clocked(f.app, new(link)))
	f.fleet = jobs.New(f.locks)
	return f
}

// setUpRealTime leaves the database's clock alone.
func setUpRealTime(t *testing.T) *fixture { return newFixture(t).connect() }

// inVirtualTime runs nodes at their real pace, on a real server whose clock is the test's. That stands
// still during a call, so after a sleep, all that nodes do in that time has been done. It starts at hour.
func inVirtualTime(t *testing.T, hour float64, test func(*testing.T, *fixture)) {
	f := newFixture(t)
	synctest.Test(t, func(t *testing.T) {
		f.t, f.pace = t, fleet.ReportEvery
		f.moveClock(hour)
		test(t, f.connect())
	})
}

// setUp puts the clock that nodes read at half past hour 0. Hourly jobs then
// have a tick when the test calls setClock and never otherwise, however slow
// the machine.
func setUp(t *testing.T) *fixture {
	f := setUpRealTime(t)
	f.moveClock(0.5)
	return f
}

func (f *fixture) await(what string, happened func() bool) {
	f.t.Helper()
	for start := time.Now(); !happened(); time.Sleep(25 * time.Millisecond) {
		require.Less(f.t, time.Since(start), patience, "waiting for %s", what)
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
	}
	return value
}

// runs is a job's history, oldest first.
func (f *fixture) runs(id string) []testdb.Row {
	f.t.Helper()
	rows := f.call("proc_dm_history('t', '%s', NULL)", id)
	slices.Reverse(rows)
	return rows
}

// history is the job's runs, each written as "HOUR#ATTEMPT OUTCOME".
func (f *fixture) history(id string) (runs []string) {
	f.t.Helper()
	for _, run := range f.runs(id) {
		var hour any = "now"
		if run["tick_ms"] != testdb.Null {
			hour = hourOf(run.Int("tick_ms"))
		}
		runs = append(runs, fmt.Sprintf("%v#%s %s", hour, run["attempt"], run["outcome"]))
	}
	return runs
}

// skips is the job's records of skips, each written as "FIRST-LAST REASON".
func (f *fixture) skips(id string) (skips []string) {
	f.t.Helper()
	for _, skip := range slices.Backward(f.call("proc_dm_skips('t', '%s', NULL)", id)) {
		skips = append(skips, fmt.Sprintf("%v-%v %s", hourOf(skip.Int("first_tick_ms")), hourOf(skip.Int("tick_ms")), skip["reason"]))
	}
	return skips
}

func (f *fixture) awaitHistory(id string, want ...string) {
	f.t.Helper()
	f.awaitList(f.history, id, want)
}

func (f *fixture) awaitSkips(id string, want ...string) {
	f.t.Helper()
	f.awaitList(f.skips, id, want)
}

// awaitList waits until a job's list is just want.
func (f *fixture) awaitList(list func(id string) []string, id string, want []string) {
	f.t.Helper()
	for start := time.Now(); ; time.Sleep(25 * time.Millisecond) {
		if got := list(id); slices.Equal(want, got) || len(got) > len(want) || time.Since(start) > patience {
			require.Equal(f.t, want, got, "of %s", id)
			return
		}
	}
}

// job is what an operator sees of it.
func (f *fixture) job(id string) (found jobs.Job) {
	f.t.Helper()
	require.NoError(f.t, f.fleet.Jobs(f.t.Context(), key(id), func(j jobs.Job) error { found = j; return nil }))
	return found
}

func (f *fixture) stored(id, column string) string {
	f.t.Helper()
	return f.call("proc_dm_status('t', '%s')", id)[0][column]
}

// begin takes a tick as a node would that is no part of the test.
func (f *fixture) begin(id string, hour float64, options ...dblock.Option) *dblock.Lease {
	f.t.Helper()
	lease, err := f.locks.BeginRun(f.t.Context(), key(id), at(hour), options...)
	require.NoError(f.t, err)
	return lease
}

func key(id string) dblock.Key { return dblock.Key{Type: "t", ID: id} }

type work = func(context.Context, *dblock.Lease) error

func hourly(id string, do work) schedule.Job {
	return schedule.Job{Key: key(id), Cron: "@hourly", Func: do, TTL: longTTL}
}

func nothing(context.Context, *dblock.Lease) error { return nil }

// until makes runs last until gate is closed, or they are cancelled.
func until(gate <-chan struct{}) work {
	return func(ctx context.Context, _ *dblock.Lease) error {
		select {
		case <-gate:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func insertTick(lease *dblock.Lease) func(*sql.Tx) error {
	return func(tx *sql.Tx) error {
		_, err := tx.Exec("INSERT INTO ledger VALUES (?)", lease.Tick().UnixMilli())
		return err
	}
}

func (f *fixture) ledger() (ticks []int64) {
	for _, row := range f.store.Rows("SELECT tick_ms FROM ledger ORDER BY 1") {
		ticks = append(ticks, row.Int("tick_ms"))
	}
	return ticks
}

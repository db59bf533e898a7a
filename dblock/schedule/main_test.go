package schedule_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestMain(m *testing.M) {
	if dsn := os.Getenv(nodeDSN); dsn != "" {
		os.Exit(nodeProcess(dsn))
	}
	code := testdb.Main(m)
	// Docker's client keeps connections of its own.
	if err := goleak.Find(goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop")); err != nil {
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
	// offset is how far the clock that procedures read is from the server's.
	offset   atomic.Int64
	operator *testdb.Session
	// locks and fleet are for callers that are no node.
	locks *dblock.Client
	fleet *jobs.Store
}

// setUpRealTime leaves the database's clock alone.
func setUpRealTime(t *testing.T) *fixture {
	t.Parallel()
	store := testdb.Migrated(t)
	store.Run("CREATE TABLE ledger (tick_ms BIGINT NOT NULL)")
	f := &fixture{t: t, store: store, app: store.As("EXECUTE"), operator: store.Session()}
	f.locks = dblock.New(f.clocked(f.app))
	f.fleet = jobs.New(f.locks)
	store.Run("GRANT INSERT ON ledger TO " + f.app.Config.User)
	return f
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

// awaitHistory waits until the job's runs are just these, each written as "HOUR#ATTEMPT OUTCOME".
func (f *fixture) awaitHistory(id string, want ...string) {
	f.t.Helper()
	for start := time.Now(); ; time.Sleep(25 * time.Millisecond) {
		var got []string
		for _, run := range f.runs(id) {
			var hour any = "now"
			if run["tick_ms"] != testdb.Null {
				hour = hourOf(run.Int("tick_ms"))
			}
			got = append(got, fmt.Sprintf("%v#%s %s", hour, run["attempt"], run["outcome"]))
		}
		if slices.Equal(want, got) || len(got) > len(want) || time.Since(start) > patience {
			require.Equal(f.t, want, got, "the history of %s", id)
			return
		}
	}
}

// awaitSkips waits until the job's records of skips are just these, each written as "FIRST-LAST REASON".
func (f *fixture) awaitSkips(id string, want ...string) {
	f.t.Helper()
	for start := time.Now(); ; time.Sleep(25 * time.Millisecond) {
		var got []string
		for _, skip := range slices.Backward(f.call("proc_dm_skips('t', '%s', NULL)", id)) {
			got = append(got, fmt.Sprintf("%v-%v %s", hourOf(skip.Int("first_tick_ms")), hourOf(skip.Int("tick_ms")), skip["reason"]))
		}
		if slices.Equal(want, got) || len(got) > len(want) || time.Since(start) > patience {
			require.Equal(f.t, want, got, "the skips of %s", id)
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

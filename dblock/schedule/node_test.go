package schedule_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// node is a scheduler, with what it has reported and logged.
type node struct {
	*schedule.Scheduler
	f *fixture
	// stop ends Run's context, and result then gets what it returns.
	stop   context.CancelFunc
	result chan error
	// away is set while the node cannot follow the clock.
	away atomic.Bool
	pool *sql.DB
	link link

	mu     sync.Mutex
	events []schedule.Event
	log    strings.Builder
}

// start runs a node with these jobs until the test ends.
func (f *fixture) start(jobs ...schedule.Job) *node {
	f.t.Helper()
	return f.node(f.app, schedule.Options{}, jobs...).run()
}

func (f *fixture) node(db *testdb.Database, options schedule.Options, jobs ...schedule.Job) *node {
	f.t.Helper()
	n := &node{f: f, result: make(chan error, 1)}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.NewTextHandler(n, nil)))
	if options.Observe == nil {
		options.Observe = n.observe
	}
	options.Owner = fmt.Sprint("node-", len(f.nodes))
	options.ShutdownTimeout = cmp.Or(options.ShutdownTimeout, -1)
	n.pool = f.clocked(db, &n.link)
	n.away.Store(true)
	n.Scheduler = schedule.New(dblock.New(n.pool), options)
	n.SetPace(f.pace)
	require.NoError(f.t, n.Replace(jobs...))
	f.nodes = append(f.nodes, n)
	return n
}

func (n *node) launch() *node {
	ctx, stop := context.WithCancel(n.f.t.Context())
	n.stop = stop
	var running sync.WaitGroup
	running.Go(func() { n.result <- n.Run(ctx) })
	n.f.t.Cleanup(func() {
		running.Wait()
		if n.f.t.Failed() {
			n.f.t.Log(n.logged())
		}
	})
	return n
}

// run returns when the node has declared its jobs.
func (n *node) run() *node {
	n.f.t.Helper()
	n.launch()
	n.f.await("the node to start", func() bool { return !n.Now().IsZero() })
	n.away.Store(false)
	return n
}

func (n *node) shutDown() error {
	n.f.t.Helper()
	n.away.Store(true)
	n.stop()
	return receive(n.f.t, n.result)
}

func (n *node) observe(e schedule.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.events = append(n.events, e)
}

func (n *node) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(line)
}

func (n *node) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

func (n *node) awaitLog(text string) {
	n.f.t.Helper()
	n.f.await("the log to say "+text, func() bool { return strings.Contains(n.logged(), text) })
}

func (n *node) reported(id string, kind schedule.EventKind) (found []schedule.Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, e := range n.events {
		if e.Key == key(id) && e.Kind == kind {
			found = append(found, e)
		}
	}
	return found
}

// awaitEvent returns the job's first event of this kind.
func (n *node) awaitEvent(id string, kind schedule.EventKind) schedule.Event {
	n.f.t.Helper()
	n.f.await(fmt.Sprint(id, " to be reported as ", kind), func() bool { return len(n.reported(id, kind)) > 0 })
	return n.reported(id, kind)[0]
}

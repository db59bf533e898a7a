//go:build faults

package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const clientAccount = "faults"

// dsnOptions are dealt out among the clients, since each changes what the procedures meet.
var dsnOptions = []string{"", "?autocommit=0", "?clientFoundRows=true", ""}

// A workload is what the clients do, and how that is judged.
type workload struct {
	task
	size int // how many clients there are
	// ttl is the length of its leases, and so of its faults. calm is how long a round goes on around its server kill.
	ttl, calm time.Duration
	lanes     [][]fault
	// outcomes must each have been seen before a test can pass.
	outcomes []string
	// watch is called once the clients have started. It returns what to do when the faults are over, and the judge.
	watch func(r *round) (settled func(), judge func(history []operation) error)
}

// A rig is a database on one or more servers, and the links by which clients reach it.
type rig struct {
	*workload
	t    *testing.T
	goal goal
	// clock, if there is one, is followed by servers that have env.
	clock *serverClock
	env   []string

	nodes []*testdb.Database
	// writer is the node on which the test itself reads and writes.
	writer  *testdb.Database
	links   []*link
	routing sync.Mutex
	tally   tally
	rounds  int
	// relenting holds back new faults.
	relenting atomic.Bool
	// log is the file to which clients write their warnings.
	log     string
	started atomic.Int64
}

func newRig(t *testing.T, w *workload, server *testdb.Server) *rig {
	g := &rig{t: t, workload: w}
	g.install(server)
	return g
}

// startServer starts one that follows the rig's clock.
func (g *rig) startServer(name string, args ...string) *testdb.Server {
	server := startServer(g.t, name, args...)
	if g.env != nil {
		server.Local.Kill()
		server.Local.Env = slices.Concat(server.Local.Env, g.env)
		require.NoError(g.t, server.Local.Start())
	}
	return server
}

// install installs dblock through the first server, and spreads the clients over all.
func (g *rig) install(servers ...*testdb.Server) {
	g.writer, g.tally = servers[0].Migrated(g.t), newTally()
	g.log = filepath.Join(g.t.TempDir(), "clients.log")
	g.t.Cleanup(func() {
		if g.t.Failed() {
			showLog(g.t, "the clients", g.log)
		}
	})
	createBankTables(g.writer)
	g.writer.Run("CREATE USER IF NOT EXISTS " + clientAccount + "@localhost")
	g.writer.Run("GRANT EXECUTE, SELECT, INSERT, UPDATE ON " + g.writer.Config.DBName + ".* TO " + clientAccount + "@localhost")
	for _, server := range servers {
		g.nodes = append(g.nodes, g.writer.At(server.Config.Addr))
	}
	for i := range g.size {
		g.links = append(g.links, newLink(g.t, servers[i%len(servers)].Config.Addr))
	}
}

// nodeOf is the node that a client's link leads to.
func (g *rig) nodeOf(client int) *testdb.Database {
	g.routing.Lock()
	defer g.routing.Unlock()
	return g.nodes[slices.IndexFunc(g.nodes, func(node *testdb.Database) bool { return node.Config.Addr == g.links[client].Upstream })]
}

// leadTo sends every client to one node.
func (g *rig) leadTo(node *testdb.Database) {
	g.routing.Lock()
	defer g.routing.Unlock()
	g.writer = node
	for _, l := range g.links {
		require.NoError(g.t, l.lead(node.Config.Addr))
	}
}

// awaitTransfers waits until clients have committed more transfers on a node.
// A slow machine may make no headway under the faults, so after a while they relent.
func (g *rig) awaitTransfers(node *testdb.Database) {
	g.t.Helper()
	first, start := -1, time.Now()
	defer g.relenting.Store(false)
	await(g.t, "transfers on "+node.Config.Addr, func() bool {
		g.relenting.Store(time.Since(start) > 15*time.Second)
		var count int
		if node.QueryRow("SELECT COUNT(*) FROM ledger WHERE port = @@port").Scan(&count) != nil {
			return false
		}
		if first < 0 {
			first = count
		}
		return count >= first+10
	})
}

// A round is a run of new clients on new locks, which keeps each history small enough to check.
type round struct {
	*rig
	number int
	names  []string
	// leapt is set once the clock has made its long jump.
	leapt   bool
	clients []*clientProcess
	// all has the clients that were killed too.
	all []*clientProcess
}

// play runs the workload and the lanes of faults for as long as during takes. It returns the promises broken.
func (g *rig) play(lanes [][]fault, during func()) error {
	g.rounds++
	r := &round{rig: g, number: g.rounds, clients: make([]*clientProcess, g.size)}
	for n := range g.Locks {
		r.names = append(r.names, lockName(r.number, n))
		openBank(g.writer, r.names[n])
	}
	defer func() {
		for _, client := range r.all {
			_ = client.kill() // a crash is reported below
		}
	}()
	for i := range r.clients {
		require.NoError(g.t, r.startClient(i))
	}
	settled, judge := g.watch(r)
	r.disturb(lanes, during)
	settled()
	r.drain()

	var history []operation
	for _, client := range r.all {
		require.NoError(g.t, client.kill())
		history = append(history, client.history...)
	}
	r.awaitSilence()
	return errors.Join(settle(g.writer, r.number, history), judge(history))
}

// awaitSilence waits for the end of any call that has outlived its client, so that the tables stand still.
func (r *round) awaitSilence() {
	for _, l := range r.links {
		require.NoError(r.t, l.cut())
	}
	for _, node := range r.nodes {
		await(r.t, "the end of every connection to "+node.Config.Addr, func() bool {
			return node.Value("SELECT COUNT(*) FROM "+sessions+" WHERE user = ?", clientAccount) == "0"
		})
	}
}

func (r *round) startClient(i int) error {
	client, err := r.launch(i, false)
	if err == nil {
		r.clients[i] = client
	}
	return err
}

// launch starts a process on the link of client i.
func (r *round) launch(i int, otherSchedule bool) (*clientProcess, error) {
	r.routing.Lock()
	dsn := clientAccount + "@tcp(" + r.links[i].Listen + ")/" + r.writer.Config.DBName + dsnOptions[i%len(dsnOptions)]
	r.routing.Unlock()
	client, err := startClient(plan{
		DSN: dsn, Seed: *seed, task: r.task, Log: r.log, Round: r.number, Number: r.started.Add(1), OtherSchedule: otherSchedule,
	})
	if err == nil {
		r.all = append(r.all, client)
	}
	return client, err
}

func (r *round) disturb(lanes [][]fault, during func()) {
	ctx, stop := context.WithCancel(context.Background())
	var injecting errgroup.Group
	for i, lane := range lanes {
		random := rand.New(rand.NewPCG(^*seed, uint64(r.number<<8|i)))
		injecting.Go(func() error { return r.inject(ctx, lane, random) })
	}
	defer func() {
		stop()
		require.NoError(r.t, injecting.Wait())
	}()
	during()
}

// drain lets the clients finish, and checks that their pools have no transaction open.
func (r *round) drain() {
	for _, client := range r.clients {
		require.NoError(r.t, client.input.Close())
	}
	for _, client := range r.clients {
		require.NoError(r.t, client.stop())
	}
	for _, node := range r.nodes {
		await(r.t, "the end of every transaction on "+node.Config.Addr, func() bool {
			var open int
			err := node.QueryRow(`SELECT COUNT(*) FROM information_schema.innodb_trx
				JOIN `+sessions+` ON id = trx_mysql_thread_id WHERE user = ?`, clientAccount).Scan(&open)
			return err == nil && open == 0
		})
	}
}

//go:build faults

package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const (
	clients       = 6
	clientAccount = "faults"
)

// dsnOptions are dealt out among the clients, since each changes what the procedures meet.
var dsnOptions = []string{"", "?autocommit=0", "?clientFoundRows=true", ""}

// A rig is a database on one or more servers, and the links by which clients reach it.
type rig struct {
	t     *testing.T
	nodes []*testdb.Database
	// writer is the node on which the test itself reads and writes.
	writer  *testdb.Database
	links   []*link
	routing sync.Mutex
	tally   tally
	rounds  int
	started atomic.Int64
}

// newRig installs dblock through the first server, and spreads the clients over all.
func newRig(t *testing.T, servers ...*testdb.Server) *rig {
	g := &rig{t: t, writer: servers[0].Migrated(t), tally: newTally()}
	createBankTables(g.writer)
	g.writer.Run("CREATE USER IF NOT EXISTS " + clientAccount + "@localhost")
	g.writer.Run("GRANT EXECUTE, SELECT, INSERT, UPDATE ON " + g.writer.Config.DBName + ".* TO " + clientAccount + "@localhost")
	for _, server := range servers {
		g.nodes = append(g.nodes, g.writer.At(server.Config.Addr))
	}
	for i := range clients {
		g.links = append(g.links, newLink(t, servers[i%len(servers)].Config.Addr))
	}
	return g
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
func (g *rig) awaitTransfers(node *testdb.Database) {
	g.t.Helper()
	first := -1
	await(g.t, "transfers on "+node.Config.Addr, func() bool {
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
	number  int
	names   []string
	clients [clients]*clientProcess
	// all has the clients that were killed too.
	all []*clientProcess
}

// play runs the workload and the lanes of faults for as long as during takes. It returns the promises broken.
func (g *rig) play(lanes [][]fault, during func()) error {
	g.rounds++
	r := &round{rig: g, number: g.rounds}
	for n := range locks {
		r.names = append(r.names, lockName(r.number, n))
		openBank(g.writer, r.names[n])
	}
	defer func() {
		for _, client := range r.all {
			_ = client.kill() // a crash is reported below
		}
	}()
	for i := range clients {
		require.NoError(g.t, r.startClient(i))
	}
	r.disturb(lanes, during)
	r.drain()

	var history []operation
	for _, client := range r.all {
		require.NoError(g.t, client.kill())
		history = append(history, client.history...)
	}
	errs := []error{settle(g.writer, r.number, history), checkModel(history)}
	for _, name := range r.names {
		errs = append(errs, audit(g.t, g.writer, name))
	}
	g.tally.addHistory(history)
	return errors.Join(errs...)
}

func (r *round) startClient(i int) error {
	r.routing.Lock()
	dsn := clientAccount + "@tcp(" + r.links[i].Listen + ")/" + r.writer.Config.DBName + dsnOptions[i%len(dsnOptions)]
	r.routing.Unlock()
	client, err := startClient(plan{DSN: dsn, Seed: *seed, Round: r.number, Number: r.started.Add(1)})
	if err == nil {
		r.clients[i], r.all = client, append(r.all, client)
	}
	return err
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
		select {
		case <-client.idle:
		case <-time.After(patience):
			require.FailNow(r.t, "a client hangs")
		}
	}
	for _, node := range r.nodes {
		await(r.t, "the end of every transaction on "+node.Config.Addr, func() bool {
			var open int
			err := node.QueryRow(`SELECT COUNT(*) FROM information_schema.innodb_trx
				JOIN information_schema.processlist ON id = trx_mysql_thread_id WHERE user = ?`, clientAccount).Scan(&open)
			return err == nil && open == 0
		})
	}
}

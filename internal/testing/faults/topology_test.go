//go:build faults

package faults

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A goal is the least that a test must go through. A slow machine takes more rounds to reach it.
type goal struct{ operations, faults, serverKills int }

// goals has one for the short run and one for -long, by topology.
type goals map[string][2]goal

const (
	galera = "galera"
	group  = "group-replication"
)

func TestLocksKeepTheirPromises(t *testing.T) {
	onEachTopology(t, &lockWorkload, goals{
		mySQL:   {{3000, 40, 2}, {250_000, 200, 10}},
		mariaDB: {{3000, 40, 2}, {708_000, 200, 10}},
		galera:  {{1000, 20, 1}, {20_000, 200, 3}},
		group:   {{1000, 20, 1}, {10_000, 200, 3}},
	})
}

func TestFleetAccountsForEveryTick(t *testing.T) {
	onEachTopology(t, &fleetWorkload, goals{
		mySQL:   {{200, 20, 1}, {4000, 100, 5}},
		mariaDB: {{200, 20, 1}, {4000, 100, 5}},
		galera:  {{200, 20, 1}, {2000, 100, 3}},
		group:   {{200, 20, 1}, {2000, 100, 3}},
	})
}

// onEachTopology runs two at a time. One spends much of its time waiting out a fault, and more would starve short leases.
func onEachTopology(t *testing.T, w *workload, targets goals) {
	turns := make(chan struct{}, 2)
	for name, target := range targets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			turns <- struct{}{}
			t.Cleanup(func() { <-turns })
			g := &rig{t: t, workload: w, goal: target[0]}
			if *long {
				g.goal = target[1]
			}
			if w.Schedules {
				g.clock, g.env = newServerClock(t)
			}
			switch name {
			case galera:
				g.endureOnGalera()
			case group:
				g.endureOnGroup()
			default:
				g.endureOnOneServer(name)
			}
		})
	}
}

func (g *rig) endureOnOneServer(name string) {
	server := g.startServer(name)
	g.install(server)
	g.endure(g.lanes, func() {
		server.Local.Kill()
		require.NoError(g.t, server.Local.Start())
		g.awaitTransfers(g.writer)
	})
}

// endure plays rounds until the goal is reached. In each, crash kills a server and brings it back.
func (g *rig) endure(lanes [][]fault, crash func()) {
	const maxRounds = 1000
	calm := g.calm
	if *long {
		calm *= 3
	}
	for !g.tally.reached(g.goal, lanes, g.outcomes) {
		require.Less(g.t, g.rounds, maxRounds, "the workload makes no headway: %v", &g.tally)
		err := g.play(lanes, func() {
			time.Sleep(calm)
			g.awaitTransfers(g.writer)
			crash()
			g.tally.addFault(serverKill)
			time.Sleep(calm)
		})
		require.NoError(g.t, err, "round %d of -seed=%d", g.rounds, *seed)
		g.t.Logf("round %d: %d of %d operations, %d faults, %d server kills",
			g.rounds, g.tally.checked, g.goal.operations, g.tally.injected, g.tally.faults[serverKill])
	}
	g.t.Logf("%s, %d rounds: %v", g.writer.Value("SELECT VERSION()"), g.rounds, &g.tally)
}

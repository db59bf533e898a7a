//go:build faults

package faults

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A goal is the least that a test must go through. A slow machine takes more rounds to reach it.
type goal struct{ operations, faults, serverKills int }

func pick(short, whenLong goal) goal {
	if *long {
		return whenLong
	}
	return short
}

// endure plays rounds under every fault until the goal is reached. In each,
// crash kills a server and brings it back.
func (g *rig) endure(target goal, crash func()) {
	const calm, maxRounds = 4 * time.Second, 1000
	for !g.tally.reached(target) {
		require.Less(g.t, g.rounds, maxRounds, "the workload makes no headway: %v", &g.tally)
		err := g.play(lanes, func() {
			time.Sleep(calm)
			g.awaitTransfers(g.writer)
			crash()
			g.tally.addFault(serverKill)
			time.Sleep(calm)
		})
		require.NoError(g.t, err, "round %d of -seed=%d", g.rounds, *seed)
	}
	g.t.Logf("%s, %d rounds: %v", g.writer.Value("SELECT VERSION()"), g.rounds, &g.tally)
}

func TestPromisesHoldOnOneServerUnderFaults(t *testing.T) {
	onEachServer(t, func(t *testing.T, name string) {
		server := startServer(t, name)
		g := newRig(t, server)
		g.endure(pick(goal{3000, 40, 2}, goal{100_000, 200, 10}), func() {
			server.Local.Kill()
			require.NoError(t, server.Local.Start())
			g.awaitTransfers(g.writer)
		})
	})
}

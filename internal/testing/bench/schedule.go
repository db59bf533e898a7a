package main

import (
	"fmt"
	"slices"
	"time"
)

// race gives the fleets their ticks in turn, and prints what those took.
func race(fleets ...*fleet) error {
	order := slices.Clone(fleets)
	for round := range *warm + *ticks {
		for _, f := range order {
			if err := f.tick(round >= *warm); err != nil {
				return err
			}
		}
		slices.Reverse(order)
	}
	fmt.Println("\n| Scheduler | Nodes | Jobs | Tick to last start, s | Calls for each run | Rows read for each run |",
		"Server CPU s | Nodes' CPU s | Busiest node's share | Peak MB of a node |")
	fmt.Println("|---|--:|--:|---|--:|--:|--:|--:|--:|--:|")
	for _, f := range fleets {
		fmt.Printf("| %s | %d | %d | %s | %.2f | %.0f | %.2f | %.2f | %.2f | %.0f |\n", f.name, len(f.nodes), f.jobs, spread(f.seconds),
			quantile(f.callsPerRun, 0.5), quantile(f.rowsPerRun, 0.5),
			quantile(f.serverCPU, 0.5), quantile(f.nodeCPU, 0.5), quantile(f.busiest, 0.5), f.megabytes())
	}
	return nil
}

func measureAgainstQuartz(s *site) error {
	ours, err := s.dblockFleet(3, *jobs, nodeSettings{})
	if err != nil {
		return err
	}
	theirs, err := s.quartzFleet(3, *jobs)
	if err != nil {
		return err
	}
	if err := race(ours, theirs); err != nil {
		return err
	}
	fmt.Printf("\nQuartz's time divided by dblock's: %s\n", ratio(theirs.seconds, ours.seconds))
	return nil
}

// measureManyNodes shows what a run costs as the fleet grows. The jobs take a while and
// may be retried, so that every node has a reason to watch them.
func measureManyNodes(s *site) error {
	for _, nodes := range []int{3, 30} {
		f, err := s.dblockFleet(nodes, *jobs, nodeSettings{Length: *length, Attempts: 3})
		if err != nil {
			return err
		}
		if err := race(f); err != nil {
			return err
		}
		f.stop() // the server's counters are for all its clients
	}
	return nil
}

func measureManyJobs(s *site) error {
	small, err := s.dblockFleet(3, *jobs, nodeSettings{})
	if err != nil {
		return err
	}
	large, err := s.dblockFleet(3, 10**jobs, nodeSettings{})
	if err != nil {
		return err
	}
	if err := race(small, large); err != nil {
		return err
	}
	fmt.Printf("\nTen times the jobs take %s times the time, and %.2f times the memory\n",
		ratio(large.seconds, small.seconds), large.megabytes()/small.megabytes())
	return nil
}

func measureIdleNode(s *site) error {
	f, err := s.dblockFleet(1, 10**jobs, nodeSettings{})
	if err != nil {
		return err
	}
	if err := f.dueAt(time.Now().Add(12 * time.Hour)); err != nil {
		return err
	}
	// A node pauses between declaring its jobs and working out their ticks, which a short window takes for rest.
	if err := f.awaitRest(5 * time.Second); err != nil {
		return err
	}
	serverBefore, nodeBefore := f.cpuSeconds()
	before, err := f.calls()
	if err != nil {
		return err
	}
	time.Sleep(*idle)
	after, err := f.calls()
	if err != nil {
		return err
	}
	server, node := f.cpuSeconds()
	fmt.Printf("\nAn idle node with %d jobs: %.2f calls a second; %.1f%% of a core in the server, and %.1f%% in the node\n",
		f.jobs, (after-before)/idle.Seconds(), 100*(server-serverBefore)/idle.Seconds(), 100*(node-nodeBefore)/idle.Seconds())
	_, err = f.ask("") // a dead node would be quiet too
	return err
}

package main

import (
	"context"
	"fmt"
	"runtime"
	"time"
)

// measureOverload counts the runs of two ticks of a large fleet, while other work wants every core.
func measureOverload(s *site) error {
	const nodes, period, measured = 50, 15 * time.Second, 2
	f, err := s.dblockFleet(nodes, *jobs, nodeSettings{})
	if err != nil {
		return err
	}
	if err := f.dueAt(time.Now().Add(12 * time.Hour)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	for range runtime.NumCPU() {
		go func() {
			for ctx.Err() == nil {
			}
		}()
	}
	if _, err := f.ask(fmt.Sprint(*jobs, " */15 * * * * ?")); err != nil {
		return err
	}
	first := time.Now().Truncate(period).Add(time.Duration(1+max(*warm, 1)) * period)
	time.Sleep(time.Until(first))
	before, err := f.calls()
	if err != nil {
		return err
	}
	time.Sleep(measured * period)
	after, err := f.calls()
	if err != nil {
		return err
	}
	stop()
	f.stop()
	runs, err := succeeded(f.db, "bench", first, first.Add(measured*period))
	fmt.Printf("\n%d jobs every %v on %d nodes, with every core busy: %d runs of %d, and %.0f calls\n",
		*jobs, period, nodes, runs, measured**jobs, after-before)
	return err
}

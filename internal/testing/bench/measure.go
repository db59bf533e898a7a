package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

var clientCounts = []int{1, 16}

func measureLocks(s *site) error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	works := slices.DeleteFunc(allWork(), func(w work) bool {
		return !wanted.MatchString(w.name) || (w.name == oldRecipe && *recipe == "")
	})
	results, err := measureAll(s, works)
	if err != nil {
		return err
	}
	printRates(works, results)
	printRatios(results)
	return printCosts(s)
}

// A series is one kind of work at one number of clients.
type series struct {
	work    string
	clients int
}

type result struct {
	// rates has each round's operations a second.
	rates     []float64
	latencies []time.Duration
	serverCPU time.Duration
	clientCPU time.Duration
	steps     []int
}

// measureAll gives every series a turn in each round, so that a slow spell of the machine hits them alike.
func measureAll(s *site, works []work) (map[series]*result, error) {
	operations := map[string]operation{}
	for _, w := range works {
		var err error
		if operations[w.name], err = w.prepare(s, w.locks); err != nil {
			return nil, fmt.Errorf("preparing %q: %w", w.name, err)
		}
	}
	results := map[series]*result{}
	order := slices.Clone(works)
	for round := range *rounds + 1 {
		log.Printf("round %d of %d", round, *rounds)
		for _, clients := range clientCounts {
			for _, w := range order {
				r := results[series{w.name, clients}]
				if r == nil {
					r = &result{steps: make([]int, clients)}
					results[series{w.name, clients}] = r
				}
				if err := r.takeTurn(s, w, operations[w.name]); err != nil {
					return nil, fmt.Errorf("%q with %d clients: %w", w.name, clients, err)
				}
				if round == 0 { // it only warms connections and caches
					*r = result{steps: r.steps}
				}
			}
		}
		slices.Reverse(order) // so that none always follows the same work
	}
	return results, nil
}

func (r *result) takeTurn(s *site, w work, operate operation) error {
	server := s.server.Local.PID()
	serverBefore, clientBefore, start := cpuTime(server), cpuTime(os.Getpid()), time.Now()
	latencies, err := operate.run(w, r.steps)
	r.rates = append(r.rates, float64(len(latencies))/time.Since(start).Seconds())
	r.serverCPU += cpuTime(server) - serverBefore
	r.clientCPU += cpuTime(os.Getpid()) - clientBefore
	r.latencies = append(r.latencies, latencies...)
	return err
}

// run has clients repeat the operation for one turn, and returns how long each took.
// steps counts each client's operations, so that a turn goes on to new rows.
func (operate operation) run(w work, steps []int) ([]time.Duration, error) {
	latencies := make([][]time.Duration, len(steps))
	var running errgroup.Group
	start := time.Now()
	for client := range steps {
		running.Go(func() error {
			for began := time.Now(); began.Sub(start) < *turn; began = time.Now() {
				steps[client]++
				if err := operate(context.Background(), w.lockFor(client, len(steps), steps[client])); err != nil {
					return err
				}
				latencies[client] = append(latencies[client], time.Since(began))
			}
			return nil
		})
	}
	err := running.Wait()
	return slices.Concat(latencies...), err
}

package main

import (
	"context"
	"fmt"
	"log"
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
	// steps counts each client's operations, so that a turn goes on to new rows.
	steps []int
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
	clients := len(r.steps)
	latencies := make([][]time.Duration, clients)
	var running errgroup.Group
	serverBefore, clientBefore := s.cpuTimes()
	start := time.Now()
	for client := range clients {
		running.Go(func() error {
			for began := time.Now(); began.Sub(start) < *turn; began = time.Now() {
				r.steps[client]++
				if err := operate(context.Background(), w.lockFor(client, clients, r.steps[client])); err != nil {
					return err
				}
				latencies[client] = append(latencies[client], time.Since(began))
			}
			return nil
		})
	}
	err := running.Wait()
	elapsed := time.Since(start)
	server, client := s.cpuTimes()
	r.serverCPU += server - serverBefore
	r.clientCPU += client - clientBefore
	all := slices.Concat(latencies...)
	r.latencies = append(r.latencies, all...)
	r.rates = append(r.rates, float64(len(all))/elapsed.Seconds())
	return err
}

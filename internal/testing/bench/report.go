package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

func printRates(works []work, results map[series]*result) {
	fmt.Println("\n| Work | Clients | A second | p50 µs | p99 µs | Server CPU µs | Client CPU µs |\n|---|--:|--:|--:|--:|--:|--:|")
	for _, w := range works {
		for _, clients := range clientCounts {
			r := results[series{w.name, clients}]
			each := func(total time.Duration) int64 { return total.Microseconds() / int64(len(r.latencies)) }
			fmt.Printf("| %s | %d | %.0f | %d | %d | %d | %d |\n", w.name, clients, quantile(r.rates, 0.5),
				quantile(r.latencies, 0.5).Microseconds(), quantile(r.latencies, 0.99).Microseconds(), each(r.serverCPU), each(r.clientCPU))
		}
	}
}

// printRatios divides rates of the same round, and gives their median and range.
func printRatios(results map[series]*result) {
	fmt.Println("\n| Work | Against | Clients | Median | Range |\n|---|---|--:|--:|---|")
	for _, pair := range [][2]string{
		{lease, floor}, {lease, shedLock}, {refused, bareRefused}, {classic, oldRecipe}, {manyRows, fewRows},
	} {
		for _, clients := range clientCounts {
			ours, theirs := results[series{pair[0], clients}], results[series{pair[1], clients}]
			if ours == nil || theirs == nil {
				fmt.Printf("| %s | %s | %d | not measured | |\n", pair[0], pair[1], clients)
				continue
			}
			ratios := make([]float64, len(ours.rates))
			for round := range ratios {
				ratios[round] = ours.rates[round] / theirs.rates[round]
			}
			fmt.Printf("| %s | %s | %d | %.2f | %.2f to %.2f |\n", pair[0], pair[1], clients, quantile(ratios, 0.5), slices.Min(ratios), slices.Max(ratios))
		}
	}
}

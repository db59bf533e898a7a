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

func printRatios(results map[series]*result) {
	fmt.Println("\n| Work | Against | Clients | Median (range) |\n|---|---|--:|---|")
	for _, pair := range [][2]string{
		{lease, floor}, {lease, shedLock}, {refused, bareRefused}, {manyRows, fewRows},
		{classic, floor}, {classic, oldRecipe}, {classicOnly, classic},
	} {
		for _, clients := range clientCounts {
			ours, theirs := results[series{pair[0], clients}], results[series{pair[1], clients}]
			if ours == nil || theirs == nil {
				fmt.Printf("| %s | %s | %d | not measured |\n", pair[0], pair[1], clients)
				continue
			}
			fmt.Printf("| %s | %s | %d | %s |\n", pair[0], pair[1], clients, ratio(ours.rates, theirs.rates))
		}
	}
}

// ratio divides figures of the same round, and gives their median and range.
func ratio(above, below []float64) string {
	ratios := make([]float64, len(above))
	for round := range ratios {
		ratios[round] = above[round] / below[round]
	}
	return spread(ratios)
}

func spread(values []float64) string {
	return fmt.Sprintf("%.2f (%.2f–%.2f)", quantile(values, 0.5), slices.Min(values), slices.Max(values))
}

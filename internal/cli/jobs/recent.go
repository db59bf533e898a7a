package jobs

import (
	"context"
	"maps"
	"slices"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

// Skipped stands among the outcomes of runs for a tick that had none.
const Skipped dblock.Outcome = "skipped"

// Recent returns the job's latest run, which is zero if it has had none, and what
// became of its last n ticks, oldest first. Of a tick's runs, the latest counts.
func (s *Store) Recent(ctx context.Context, key dblock.Key, n int) (latest dblock.Run, outcomes []dblock.Outcome, err error) {
	ticks := map[int64]dblock.Outcome{}
	// Retries, reruns and runs with no tick are few, as a rule. If not, the whole history is read.
	for _, limit := range []int{3 * n, 0} {
		runs, err := s.locks.History(ctx, key, limit)
		if err != nil {
			return latest, nil, err
		}
		for _, run := range slices.Backward(runs) {
			if !run.Tick.IsZero() {
				ticks[run.Tick.UnixMilli()] = run.Outcome
			}
			latest = run
		}
		if len(runs) < limit || len(ticks) >= 2*n {
			break
		}
	}
	err = s.Skips(ctx, key, n, func(skip fleet.Skip) error {
		for _, tick := range skip.Latest(n) {
			if _, rerun := ticks[tick.UnixMilli()]; !rerun {
				ticks[tick.UnixMilli()] = Skipped
			}
		}
		return nil
	})
	order := slices.Sorted(maps.Keys(ticks))
	for _, tick := range order[max(0, len(order)-n):] {
		outcomes = append(outcomes, ticks[tick])
	}
	return latest, outcomes, err
}

package fleet

import (
	"context"
	"maps"
	"slices"

	"github.com/mysqldblock/mysql-dblock/dblock"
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
			if tick := millis(run.Tick, None); tick != None {
				ticks[tick] = run.Outcome
			}
			latest = run
		}
		if len(runs) < limit || len(ticks) >= 2*n {
			break
		}
	}
	err = s.Skips(ctx, key, n, func(skip Skip) error {
		timetable := record{timetable: skip.timetable}.periods()
		for tick, left := skip.Last.UnixMilli(), n; left > 0 && tick >= skip.First.UnixMilli(); tick, left = timetable.prev(tick-1), left-1 {
			if _, rerun := ticks[tick]; !rerun {
				ticks[tick] = Skipped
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

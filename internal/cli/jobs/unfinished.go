package jobs

import (
	"context"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

// historySize is how many runs the database keeps of each lock.
const historySize = 1000

// LastUnfinished finds the latest tick that failed, was abandoned or was skipped, and has not succeeded
// since. It refuses if there is none, or if that tick is running again: an older one is not what was meant.
func (s *Store) LastUnfinished(ctx context.Context, key dblock.Key) (tick time.Time, outcome dblock.Outcome, err error) {
	runs, err := s.locks.History(ctx, key, 0)
	if err != nil {
		return time.Time{}, "", err
	}
	succeeded, running := map[int64]bool{}, time.Time{}
	consider := func(t time.Time, o dblock.Outcome) {
		if t.After(tick) && !succeeded[t.UnixMilli()] {
			tick, outcome = t, o
		}
	}
	for _, run := range runs { // newest first, so a success comes before the failures that it mended
		switch run.Outcome {
		case dblock.Succeeded:
			succeeded[run.Tick.UnixMilli()] = true
		case dblock.Running:
			running = run.Tick
		default:
			consider(run.Tick, run.Outcome)
		}
	}

	// A tick that was skipped before the history begins may have succeeded since.
	var begins time.Time
	if len(runs) == historySize {
		begins = runs[historySize-1].Started
	}
	err = s.Skips(ctx, key, 0, func(skip fleet.Skip) error {
		if skip.Last.After(tick) {
			for _, skipped := range skip.Latest(len(succeeded) + 1) {
				if skipped.After(begins) {
					consider(skipped, Skipped)
				}
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return time.Time{}, "", err
	case tick.IsZero():
		return time.Time{}, "", fleet.Refuse("the history of %q shows no tick that failed, was abandoned or was skipped, and is still to do", key)
	case tick.Equal(running):
		return time.Time{}, "", fleet.Refuse("the last unfinished tick of %q is being run again already", key)
	}
	return tick, outcome, nil
}

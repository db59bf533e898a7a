package jobs

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

// Skipped stands among the outcomes of runs for a tick that had none.
const Skipped dblock.Outcome = "skipped"

// glanceTicks is how many ticks a [Glance] has at most.
const glanceTicks = 10

// A Glance is a job with its recent past.
type Glance struct {
	Job
	// LastStarted is when its latest run began.
	LastStarted time.Time
	// Ticks is what became of its last ticks, oldest first. Of a tick's runs, the latest counts.
	Ticks []dblock.Outcome
}

// Glances adds its recent past to each job.
func (s *Store) Glances(ctx context.Context, jobs []Job) ([]Glance, error) {
	glances := make([]Glance, len(jobs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i, job := range jobs {
		group.Go(func() (err error) {
			glances[i], err = s.glance(ctx, job)
			return err
		})
	}
	return glances, group.Wait()
}

func (s *Store) glance(ctx context.Context, job Job) (Glance, error) {
	g := Glance{Job: job}
	ticks := map[int64]dblock.Outcome{}
	// Retries, reruns and runs with no tick are few, as a rule. If not, the whole history is read.
	for _, limit := range []int{3 * glanceTicks, 0} {
		runs, err := s.locks.History(ctx, job.Key, limit)
		if err != nil {
			return g, err
		}
		for _, run := range slices.Backward(runs) {
			if !run.Tick.IsZero() {
				ticks[run.Tick.UnixMilli()] = run.Outcome
			}
			g.LastStarted = run.Started
		}
		if len(runs) < limit || len(ticks) >= 2*glanceTicks {
			break
		}
	}
	err := s.Skips(ctx, job.Key, glanceTicks, func(skip fleet.Skip) error {
		for _, tick := range skip.Latest(glanceTicks) {
			if _, rerun := ticks[tick.UnixMilli()]; !rerun {
				ticks[tick.UnixMilli()] = Skipped
			}
		}
		return nil
	})
	order := slices.Sorted(maps.Keys(ticks))
	for _, tick := range order[max(0, len(order)-glanceTicks):] {
		g.Ticks = append(g.Ticks, ticks[tick])
	}
	return g, err
}

package daemon

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/lockname"
)

// manyJobs of one type are read by listing the type, which may have any number of other locks.
const manyJobs = 100

// lastSuccesses reads when each job last succeeded. One that never has is left out.
func (m *metrics) lastSuccesses(ctx context.Context, jobs []dblock.Key) (map[dblock.Key]time.Time, error) {
	ofType := map[string]int{}
	for _, job := range jobs {
		ofType[job.Type]++
	}
	matches := map[dblock.Key][]dblock.Key{}
	for _, job := range jobs {
		match := job
		if ofType[job.Type] >= manyJobs {
			match.ID = ""
		}
		matches[match] = append(matches[match], job)
	}

	var mu sync.Mutex
	successes := map[dblock.Key]time.Time{}
	group, ctx := errgroup.WithContext(ctx)
	for match, jobs := range matches {
		m.calls <- struct{}{}
		group.Go(func() error {
			defer func() { <-m.calls }()
			found, err := m.locks.Status(ctx, match)
			mu.Lock()
			defer mu.Unlock()
			if match.ID == "" {
				pick(successes, jobs, found)
			} else if len(found) > 0 && !found[0].LastSuccess.IsZero() {
				successes[match] = found[0].LastSuccess
			}
			return err
		})
	}
	return successes, group.Wait()
}

// pick finds jobs in a list of their type. A row is spelt as it was at its first use, so it compares as the database does.
func pick(successes map[dblock.Key]time.Time, jobs []dblock.Key, found []dblock.Status) {
	fold := func(key dblock.Key) string { return lockname.Fold(key.Type, key.ID) }
	wanted := make(map[string]dblock.Key, len(jobs))
	for _, job := range jobs {
		wanted[fold(job)] = job
	}
	for _, lock := range found {
		if job, ok := wanted[fold(lock.Key)]; ok && !lock.LastSuccess.IsZero() {
			successes[job] = lock.LastSuccess
		}
	}
}

package daemon

import (
	"context"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/lockname"
)

// manyJobs of one type are read by listing the type's jobs, which passes over its other locks.
const manyJobs = 100

// lastSuccesses reads when each job last succeeded, which is the zero Time for never. It takes one connection.
func (m *metrics) lastSuccesses(ctx context.Context, keys []dblock.Key) ([]time.Time, error) {
	// A row is spelt as it was at its first use.
	fold := func(key dblock.Key) string { return lockname.Fold(key.Type, key.ID) }
	ofType, listed := map[string]int{}, map[string]time.Time{}
	for _, job := range keys {
		if ofType[job.Type]++; ofType[job.Type] != manyJobs {
			continue
		}
		err := jobs.New(m.locks).Jobs(ctx, dblock.Key{Type: job.Type}, func(found jobs.Job) error {
			listed[fold(found.Key)] = found.LastSuccess
			return nil
		})
		if err != nil {
			return nil, err
		}
	}

	successes := make([]time.Time, len(keys))
	for i, job := range keys {
		var known bool
		if successes[i], known = listed[fold(job)]; known {
			continue
		}
		found, err := m.locks.Status(ctx, job)
		if err != nil {
			return nil, err
		} else if len(found) > 0 {
			successes[i] = found[0].LastSuccess
		}
	}
	return successes, nil
}

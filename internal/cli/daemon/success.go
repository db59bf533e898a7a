package daemon

import (
	"context"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/lockname"
)

// lastSuccesses reads in one call when each job last succeeded, which is the
// zero Time for never. It leaves out a job that has not been declared yet.
func lastSuccesses(ctx context.Context, locks *dblock.Client, keys []dblock.Key) (map[dblock.Key]time.Time, error) {
	successes := map[dblock.Key]time.Time{}
	if len(keys) == 0 {
		return successes, nil
	}
	// A row is spelt as it was at its first use, so names are compared as the database does.
	ours, match := map[string]dblock.Key{}, dblock.Key{Type: keys[0].Type}
	for _, key := range keys {
		ours[lockname.Fold(key.Type, key.ID)] = key
		if key.Type != match.Type {
			match.Type = "" // any
		}
	}
	err := jobs.New(locks).Jobs(ctx, match, func(found jobs.Job) error {
		if key, ok := ours[lockname.Fold(found.Key.Type, found.Key.ID)]; ok {
			successes[key] = found.LastSuccess
		}
		return nil
	})
	return successes, err
}

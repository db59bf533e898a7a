package recipes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/robfig/cron/v3"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// AddOnce is c.AddFunc for a job that every node adds, and one runs for each
// tick. Every node's c must have the same zone: see [cron.WithLocation].
func AddOnce(
	ctx context.Context, c *cron.Cron, locks *dblock.Client, spec string, key dblock.Key, job func(context.Context, *dblock.Lease) error,
) error {
	var id cron.EntryID
	var usable bool
	added := make(chan struct{}) // a c that is running may fire before AddFunc returns
	defer close(added)

	id, err := c.AddFunc(spec, func() {
		if <-added; !usable {
			return
		}
		// Prev is when this firing was due, which is the same on every node. time.Now is not.
		tick := c.Entry(id).Prev
		err := locks.DoTick(ctx, key, tick, job)
		// A refusal is what all nodes but one get, unless it says that the tick was passed over.
		if refusal, refused := errors.AsType[*dblock.Refusal](err); err != nil && (!refused || refusal.Superseded) {
			slog.Error("the job failed", "job", key, "tick", tick, "error", err)
		}
	})
	if err != nil {
		return err
	}
	if _, usable = c.Entry(id).Schedule.(*cron.SpecSchedule); !usable {
		c.Remove(id)
		return fmt.Errorf("%q counts from each node's start, so the nodes would have different ticks: give times of day", spec)
	}
	return nil
}

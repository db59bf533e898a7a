package recipes

import (
	"context"
	"database/sql"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// Exclusive makes a job that never runs beside another one with the same shared
// key: it waits for its turn. Each job keeps its own key, ticks and history.
func Exclusive(
	locks *dblock.Client, shared dblock.Key, work func(context.Context, *sql.Tx) error,
) func(context.Context, *dblock.Lease) error {
	return func(ctx context.Context, run *dblock.Lease) error {
		// The inner context ends if either lease is lost.
		return locks.Do(ctx, shared, func(ctx context.Context, turn *dblock.Lease) error {
			return run.Finish(ctx, func(tx *sql.Tx) error {
				if err := work(ctx, tx); err != nil {
					return err
				}
				return turn.Guard(ctx, tx) // the commit needs both locks
			})
		}, dblock.WithWait())
	}
}

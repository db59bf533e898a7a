package recipes

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

// This file is the recipe for testing a job. Only emptyDatabase is left for you to write:
// it opens a database on a real server that no other test uses.

var (
	billing = dblock.Key{Type: "billing", ID: "monthly"}
	// march is a tick in the job's zone, where the month begins eight hours before it does in UTC. Any time in the past will do.
	march = time.Date(2026, time.March, 1, 2, 0, 0, 0, time.FixedZone("Shanghai", 8*60*60))
)

// bill is the job under test. Its tick comes in the job's zone, and so names the right month.
func bill(ctx context.Context, lease *dblock.Lease) error {
	if lease.Triggered() { // such a run uses no tick up, so its month would be billed twice
		return errors.New("name the month to bill: use dblock trigger --tick")
	}
	return lease.Finish(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO bills VALUES (?)", lease.Tick().Format("2006-01"))
		return err
	})
}

func setUpBilling(t *testing.T) (locks *dblock.Client, billed func() string) {
	db := emptyDatabase(t)
	_, err := migrate.Up(t.Context(), db)
	require.NoError(t, err)
	_, err = db.Exec("CREATE TABLE bills (month CHAR(7))")
	require.NoError(t, err)
	return dblock.New(db), func() (months string) {
		require.NoError(t, db.QueryRow("SELECT IFNULL(GROUP_CONCAT(month), '') FROM bills").Scan(&months))
		return months
	}
}

// DoTick runs the job as a scheduler would, for a tick that the test picks and without waiting for it.
func TestMonthIsBilledOnce(t *testing.T) {
	locks, billed := setUpBilling(t)
	require.NoError(t, locks.DoTick(t.Context(), billing, march, bill))
	require.ErrorIs(t, locks.DoTick(t.Context(), billing, march, bill), dblock.ErrDone)
	require.Equal(t, "2026-03", billed())
}

// A lease that was forced open is what a node has after a long freeze.
func TestNodeThatLostTheLockBillsNothing(t *testing.T) {
	locks, billed := setUpBilling(t)
	stale, err := locks.BeginRun(t.Context(), billing, march, dblock.WithAttempts(2))
	require.NoError(t, err)
	_, err = locks.ForceUnlock(t.Context(), billing)
	require.NoError(t, err)

	require.ErrorIs(t, bill(t.Context(), stale), dblock.ErrLost)
	require.Empty(t, billed())

	require.NoError(t, locks.DoTick(t.Context(), billing, march, bill, dblock.WithAttempts(2)))
	require.Equal(t, "2026-03", billed())
}

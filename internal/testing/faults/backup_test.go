//go:build faults

package faults

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
)

// The ticks are a second apart, so that the stall ends at a different point in each one's retries.
func TestBackupAcrossATickBurnsNoAttempt(t *testing.T) {
	t.Parallel()
	onEachServer(t, func(t *testing.T, name string) {
		const ticks, jobsPerTick = 10, 5
		db := startServer(t, name).Migrated(t)
		backup := time.Now().Add(15 * time.Second).Truncate(time.Second).UTC()
		tickOf := func(i int) time.Time { return backup.Add(time.Duration(1+i/jobsPerTick) * time.Second) }

		// A lease that is shorter than the stall may cost an attempt, but the job must still run only once.
		jobs := make([]schedule.Job, 2*ticks*jobsPerTick)
		starts := make([]atomic.Int64, len(jobs))
		for i := range jobs {
			jobs[i] = schedule.Job{
				Key: keyOf(fmt.Sprint(i)), Cron: tickOf(i / 2).Format("5 4 15 * * ?"), Attempts: 1,
				Func: func(context.Context, *dblock.Lease) error {
					starts[i].Add(1)
					return nil
				},
			}
			if i%2 == 1 {
				jobs[i].TTL, jobs[i].Attempts = 20*time.Second, maxAttempts
			}
		}
		for range 2 {
			pool := db.At(db.Config.Addr)
			pool.SetMaxOpenConns(10)
			scheduler := schedule.New(dblock.New(pool.DB), schedule.Options{})
			require.NoError(t, scheduler.Replace(jobs...))
			background(t, func(ctx context.Context) { assert.NoError(t, scheduler.Run(ctx)) })
		}
		time.Sleep(time.Until(backup))
		globalReadLock.lasting(t, db, 52*time.Second)

		stalled := 0
		for i, job := range jobs {
			var runs []dblock.Run
			await(t, job.Key.String()+" to end", func() bool {
				var err error
				runs, err = dblock.New(db.DB).History(t.Context(), job.Key, 0)
				require.NoError(t, err)
				return len(runs) > 0 && (runs[0].Outcome == dblock.Succeeded || (runs[0].Outcome != dblock.Running && runs[0].Attempt == job.Attempts))
			})
			require.Equal(t, dblock.Succeeded, runs[0].Outcome, "%+v", runs)
			require.True(t, runs[0].Tick.Equal(tickOf(i/2)), "%+v", runs)
			require.Len(t, runs, runs[0].Attempt, "%+v", runs)
			require.EqualValues(t, 1, starts[i].Load(), "the starts of %v", job.Key)
			if runs[0].Ended.Sub(backup) > 50*time.Second {
				stalled++
			}
		}
		require.Positive(t, stalled, "every tick missed the stall")
	})
}

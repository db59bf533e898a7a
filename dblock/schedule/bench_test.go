package schedule_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const benchNodes, benchPool = 3, 10

// cost is what one tick took, of jobs that all share it.
type cost struct {
	// seconds runs from the tick to the end of its last run.
	seconds float64
	// megabytes is the peak of the heap and the stacks, for all nodes together.
	megabytes float64
	// calls counts the procedure calls of all nodes in that time.
	calls float64
}

// BenchmarkManyJobs compares 10,000 jobs with 1,000. Neither ratio should exceed 10.
func BenchmarkManyJobs(b *testing.B) {
	var small, large cost
	for b.Loop() {
		small.add(oneTick(b, 1_000))
		large.add(oneTick(b, 10_000))
	}
	rounds := float64(b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(small.seconds/rounds, "s/1k-jobs")
	b.ReportMetric(large.seconds/rounds, "s/10k-jobs")
	b.ReportMetric(large.seconds/small.seconds, "time-ratio")
	b.ReportMetric(small.megabytes/rounds, "MB/1k-jobs")
	b.ReportMetric(large.megabytes/rounds, "MB/10k-jobs")
	b.ReportMetric(large.megabytes/small.megabytes, "memory-ratio")
	b.ReportMetric(large.calls/rounds/10_000, "calls/job")
}

func (c *cost) add(more cost) {
	c.seconds += more.seconds
	c.megabytes += more.megabytes
	c.calls += more.calls
}

func oneTick(b *testing.B, count int) (c cost) {
	store := testdb.Migrated(b)
	runtime.GC()
	replaceClock(store)
	called := func() float64 {
		return float64(store.Rows("SHOW GLOBAL STATUS LIKE 'Com_call_procedure'")[0].Int("Value"))
	}
	atStart := called()
	calls := make([]atomic.Int32, count)
	jobs := make([]schedule.Job, count)
	for i := range jobs {
		jobs[i] = hourly(fmt.Sprint(i), func(context.Context, *dblock.Lease) error {
			calls[i].Add(1)
			return nil
		})
	}

	ctx, stop := context.WithCancel(b.Context())
	var nodes sync.WaitGroup
	defer nodes.Wait()
	defer stop()
	var ended atomic.Int64
	for range benchNodes {
		db := store.With("parseTime=true")
		db.SetMaxOpenConns(benchPool)
		db.SetMaxIdleConns(benchPool)
		s := schedule.New(dblock.New(db.DB), schedule.Options{Logger: slog.New(slog.DiscardHandler), Observe: func(schedule.Event) { ended.Add(1) }})
		s.SyncEvery(500 * time.Millisecond)
		require.NoError(b, s.Replace(jobs...))
		nodes.Go(func() {
			if err := s.Run(ctx); err != nil {
				b.Error(err)
			}
		})
	}
	// Each node begins by reading each job's status.
	for called() < atStart+benchNodes*float64(count) {
		time.Sleep(50 * time.Millisecond)
	}
	atTick := called()
	moveClock(store, at(1).Add(-2*time.Second))
	tick := at(1).UnixMilli() - store.Rows("SELECT offset_ms FROM clock")[0].Int("offset_ms")
	for start := time.Now(); ended.Load() < int64(count); time.Sleep(10 * time.Millisecond) {
		require.Less(b, time.Since(start), 10*time.Minute)
		c.megabytes = max(c.megabytes, megabytesInUse())
	}
	stop()
	nodes.Wait()
	c.calls = called() - atTick

	for i := range calls {
		require.EqualValues(b, 1, calls[i].Load(), "the runs of job %d", i)
	}
	runs := store.Rows("CALL proc_dm_history(NULL, NULL, NULL)")
	require.Len(b, runs, count)
	for _, run := range runs {
		require.Equal(b, "succeeded", run["outcome"])
		c.seconds = max(c.seconds, float64(run.Int("ended_ms")-tick)/1000)
	}
	return c
}

func megabytesInUse() float64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64()+samples[1].Value.Uint64()) / 1e6
}

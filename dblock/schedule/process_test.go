package schedule_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const (
	nodeDSN = "DBLOCK_TEST_NODE_DSN"
	// lingering is how long a run stays at each stage: before its transaction, inside it, and after the commit.
	lingering = 80 * time.Millisecond
)

func ledgerJob(expression string) schedule.Job {
	write := func(ctx context.Context, lease *dblock.Lease) error {
		time.Sleep(lingering)
		defer time.Sleep(lingering)
		return lease.Finish(ctx, func(tx *sql.Tx) error {
			defer time.Sleep(lingering)
			return insertTick(lease)(tx)
		})
	}
	return schedule.Job{Key: key("x"), Cron: expression, TTL: shortTTL, Attempts: 1000, Func: write}
}

// nodeProcess runs a node until it is killed.
func nodeProcess(dsn string) int {
	db, err := sql.Open("mysql", dsn)
	if err == nil {
		s := schedule.New(dblock.New(db), schedule.Options{Logger: slog.New(slog.DiscardHandler), Owner: strconv.Itoa(os.Getpid())})
		if err = s.Add(ledgerJob("@every 1s")); err == nil {
			err = s.Run(context.Background())
		}
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

func TestEachTickWritesOnceThoughProcessesAreKilledAtRandom(t *testing.T) {
	f := setUpRealTime(t)
	kill := map[string]func(){}
	spawn := func() {
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), nodeDSN+"="+f.app.DSN()), os.Stderr
		exited, err := testdb.Spawn(cmd)
		require.NoError(t, err)
		end := func() {
			_ = cmd.Process.Kill() // it may have been killed already
			<-exited
		}
		kill[strconv.Itoa(cmd.Process.Pid)] = end
		t.Cleanup(end)
	}
	for range 3 {
		spawn()
	}

	outcomes := func(outcome string) (n int) {
		for _, run := range f.runs("x") {
			if run["outcome"] == outcome {
				n++
			}
		}
		return n
	}
	// The node of each run is killed at a random stage of it, until two were cut short. Then all are, at once.
	seen := 0
	f.await("enough runs and kills", func() bool {
		runs := f.runs("x")
		if len(runs) == seen {
			return false
		}
		seen = len(runs)
		abandoned, succeeded := outcomes("abandoned"), outcomes("succeeded")
		if abandoned >= 2 && succeeded >= 2 {
			return true
		}
		if abandoned < 2 {
			time.Sleep(rand.N(3 * lingering))
			kill[runs[seen-1]["owner"]]()
			spawn()
		}
		return false
	})
	time.Sleep(rand.N(3 * lingering))
	for _, end := range kill {
		end()
	}

	// A node whose next tick is far off drains what the last of them left.
	f.start(ledgerJob("0 0 0 1 1 ? 2199"))
	f.await("the last tick to succeed", func() bool { return f.stored("x", "last_outcome") == "succeeded" })
	var begun []int64
	for _, run := range f.runs("x") {
		begun = append(begun, run.Int("tick_ms"))
	}
	begun = slices.Compact(begun)
	require.Equal(t, begun, f.ledger())
	require.Equal(t, len(begun), outcomes("succeeded"))
	require.Positive(t, outcomes("abandoned"))
}

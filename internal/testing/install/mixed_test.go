//go:build install

package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// A fleet is daemons of any release on one crontab, whose jobs write down their tick every second.
type fleet struct {
	t    *testing.T
	db   *testdb.Database
	dir  string
	jobs []string
}

func newFleet(t *testing.T, db *testdb.Database, jobs ...string) *fleet {
	f, crontab := &fleet{t, db, t.TempDir(), jobs}, ""
	for _, job := range jobs {
		crontab += fmt.Sprintf("# dblock: name=%s missed=latest\n* * * * * ? echo $DBLOCK_TICK >> %s\n", job, filepath.Join(f.dir, job))
	}
	require.NoError(t, os.WriteFile(filepath.Join(f.dir, "crontab"), []byte(crontab), 0o600))
	return f
}

func (f *fleet) start(dblock, owner string) (stop func()) {
	node := exec.Command(dblock, "cron", "--dsn", f.db.DSN(), "--zone=UTC", "--owner", owner, filepath.Join(f.dir, "crontab"))
	exited, err := testdb.Spawn(node)
	require.NoError(f.t, err)
	stop = func() {
		_ = node.Process.Signal(syscall.SIGTERM) // it may have been stopped already
		<-exited
	}
	f.t.Cleanup(stop)
	return stop
}

func (f *fleet) awaitRunsOn(owner string) {
	count := func() int {
		runs := f.db.Rows("CALL proc_dm_history(NULL, NULL, NULL)")
		return len(slices.DeleteFunc(runs, func(run testdb.Row) bool { return run["owner"] != owner }))
	}
	enough := count() + 2*len(f.jobs)
	await(f.t, "runs on the "+owner+" nodes", func() bool { return count() >= enough })
}

// skips returns the first and the last tick of each of a job's records.
func (f *fleet) skips(job string) (spans [][2]int64) {
	for _, skip := range f.db.Rows("CALL proc_dm_skips('job', ?, NULL)", job) {
		spans = append(spans, [2]int64{skip.Int("first_tick_ms"), skip.Int("tick_ms")})
	}
	return spans
}

// requireEachTickOnce checks that each tick from a job's first run to its last was either run or skipped.
func (f *fleet) requireEachTickOnce() {
	for _, job := range f.jobs {
		written, err := os.ReadFile(filepath.Join(f.dir, job))
		require.NoError(f.t, err)
		var ran []int64
		seen := map[int64]int{}
		for line := range strings.FieldsSeq(string(written)) {
			tick, err := strconv.ParseInt(line, 10, 64)
			require.NoError(f.t, err)
			ran = append(ran, tick)
			seen[tick]++
		}
		for _, span := range f.skips(job) {
			for tick := span[0]; tick <= span[1]; tick += 1000 {
				seen[tick]++
			}
		}
		for tick := slices.Min(ran); tick <= slices.Max(ran); tick += 1000 {
			require.Equal(f.t, 1, seen[tick], "runs and skips of the tick %d of %s", tick, job)
		}
	}
}

func TestNodesOfTheLastReleaseShareJobsWithNewOnesThroughTheUpgrade(t *testing.T) {
	db, then, now := released.Last.Install(t, testdb.Empty(t)), released.Last.Command(t), today(t)
	f := newFleet(t, db, "a", "b", "c")
	stopOld := []func(){f.start(then, "old"), f.start(then, "old")}
	f.awaitRunsOn("old")
	upgrade(t, db)
	f.awaitRunsOn("old")
	stopNew := f.start(now, "new")
	f.awaitRunsOn("new")
	stopNew() // the old nodes go on alone, and the next new one finds their runs
	f.awaitRunsOn("old")
	stopNew = f.start(now, "new")
	f.awaitRunsOn("new")
	for _, stop := range stopOld {
		stop()
	}
	f.awaitRunsOn("new")
	stopNew()
	f.requireEachTickOnce()
}

func TestANodeOfTheLastReleaseStartsOnTheNewSchema(t *testing.T) {
	f := newFleet(t, testdb.Migrated(t), "a", "b", "c")
	stop := f.start(released.Last.Command(t), "old")
	f.awaitRunsOn("old")
	stop()
	f.requireEachTickOnce()
}

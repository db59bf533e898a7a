//go:build install

package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestNodesOfTheLastReleaseShareJobsWithNewOnesThroughTheUpgrade(t *testing.T) {
	db, dir, then, now := testdb.Empty(t), t.TempDir(), released.Command(t), today(t)
	released.Install(t, db)
	jobs, crontab := []string{"a", "b", "c"}, ""
	for _, job := range jobs {
		crontab += fmt.Sprintf("# dblock: name=%s missed=latest\n* * * * * ? echo $DBLOCK_TICK >> %s\n", job, filepath.Join(dir, job))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "crontab"), []byte(crontab), 0o600))

	start := func(program, owner string) (stop func()) {
		node := exec.Command(program, "cron", "--dsn", db.DSN(), "--zone=UTC", "--owner", owner, filepath.Join(dir, "crontab"))
		exited, err := testdb.Spawn(node)
		require.NoError(t, err)
		stop = func() {
			_ = node.Process.Signal(syscall.SIGTERM) // it may have been stopped already
			<-exited
		}
		t.Cleanup(stop)
		return stop
	}
	awaitRunsOn := func(owner string) {
		count := func() (n int) {
			for _, run := range db.Rows("CALL proc_dm_history(NULL, NULL, NULL)") {
				if run["owner"] == owner {
					n++
				}
			}
			return n
		}
		for enough, began := count()+2*len(jobs), time.Now(); count() < enough; time.Sleep(100 * time.Millisecond) {
			require.Less(t, time.Since(began), 4*time.Minute, "waiting for runs on the %s nodes", owner)
		}
	}

	stopOld := []func(){start(then, "old"), start(then, "old")}
	awaitRunsOn("old")
	upgrade(t, db)
	awaitRunsOn("old")
	stopNew := start(now, "new")
	awaitRunsOn("new")
	counted := db.Rows("CALL proc_dm_now()")[0].Int("now_ms")
	stopNew() // the old nodes go on alone, and the next new one finds their runs
	awaitRunsOn("old")
	stopNew = start(now, "new")
	awaitRunsOn("new")
	for _, stop := range stopOld {
		stop()
	}
	awaitRunsOn("new")
	stopNew()

	for _, job := range jobs {
		written, err := os.ReadFile(filepath.Join(dir, job))
		require.NoError(t, err)
		fates, last := map[int64]int{}, int64(0)
		for line := range strings.FieldsSeq(string(written)) {
			last, err = strconv.ParseInt(line, 10, 64)
			require.NoError(t, err)
			fates[last]++
			require.Equal(t, 1, fates[last], "%s ran twice for %d", job, last)
		}
		for _, skip := range db.Rows("CALL proc_dm_skips('job', '" + job + "', NULL)") {
			for tick := skip.Int("first_tick_ms"); tick <= skip.Int("tick_ms"); tick += 1000 {
				fates[tick]++
				require.Equal(t, 1, fates[tick], "%s ran for %d, which is shown as skipped", job, tick)
			}
		}
		for tick := last; tick > counted; tick -= 1000 {
			require.Equal(t, 1, fates[tick], "the tick %d of %s vanished", tick, job)
		}
	}
}

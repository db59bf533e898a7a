//go:build linux

package main

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestCronMetricsCountWhatHappened(t *testing.T) {
	h := setUp(t)
	h.recordRun("elsewhere", time.Date(2019, 1, 1, 0, 0, 0, 0, time.UTC), nil)
	h.writeCrontab(h.overdue("good", "", "true"), h.overdue("bad", "", "false"), h.overdue("robbed", "ttl=6s", "echo begun; sleep 600"),
		"# dblock: name=ELSEWHERE", "0 0 0 1 1 ? 2020-2022,2199 true", "# dblock: name=never", "0 0 0 1 1 ? 2199 true")
	daemon := h.startCron("--listen", "127.0.0.1:0")
	daemon.await("] begun")
	h.db.Run("CALL proc_dm_force_unlock('job', 'robbed')")

	page := daemon.awaitPage("/metrics", "200 OK", "dblock_database_up 1\n",
		`dblock_runs_total{name="job/good",outcome="succeeded"} 1`,
		`dblock_runs_total{name="job/bad",outcome="failed"} 1`,
		`dblock_runs_total{name="job/robbed",outcome="lost"} 1`,
		`dblock_leases_lost_total{name="job/robbed"} 1`,
		`dblock_run_duration_seconds_count{name="job/good"} 1`,
		`dblock_ticks_skipped_total{name="job/ELSEWHERE"} 3`,
		`dblock_last_success_timestamp_seconds{name="job/never"} 0`)
	for _, outcome := range []string{"succeeded", "failed", "lost"} {
		require.Contains(t, page, fmt.Sprintf(`dblock_runs_total{name="job/never",outcome=%q} 0`, outcome), "a first rise must be seen as one")
	}
	seconds, err := strconv.ParseFloat(regexp.MustCompile(`timestamp_seconds\{name="job/ELSEWHERE"\} (\S+)`).FindStringSubmatch(page)[1], 64)
	require.NoError(t, err)
	require.InDelta(t, h.db.Rows("CALL proc_dm_status('job', 'elsewhere')")[0].Int("last_success_ms"), seconds*1000, 1)
	daemon.stopCron()
}

func TestCronScrapeOfManyJobsTakesFewCalls(t *testing.T) {
	h := setUp(t)
	h.recordRun("many/Café", time.Time{}, nil)
	lines := []string{"# dblock: name=many/cafe", "0 0 0 1 1 ? 2199 true"}
	for i := range 100 {
		lines = append(lines, fmt.Sprint("# dblock: name=many/", i), "0 0 0 1 1 ? 2199 true")
	}
	h.writeCrontab(lines...)
	proxy := h.db.Proxy()
	daemon := h.on(proxy.Database).startCron("--listen", "127.0.0.1:0")
	page := daemon.awaitPage("/metrics", "dblock_database_up 1\n", `timestamp_seconds{name="many/99"} 0`)
	require.Regexp(t, `timestamp_seconds\{name="many/cafe"\} [1-9]`, page)
	require.Eventually(t, func() bool { // once each job has looked for missed ticks
		before := proxy.Requests()
		daemon.awaitPage("/metrics", "dblock_database_up 1\n")
		return proxy.Requests()-before < 20
	}, patience, 10*time.Millisecond)
	daemon.stopCron()
}

func TestCronOutlivesAnOutageAndSaysSo(t *testing.T) {
	h := setUp(t)
	proxy := h.db.Proxy()
	proxy.SetDown(true)
	h.writeCrontab(h.overdue("first", "", "true"), "# dblock: name=steady", "@every 1s true")
	daemon := h.on(proxy.Database).startCron("--listen", "127.0.0.1:0")
	daemon.await("waiting for the database")
	daemon.await("serving /healthz")
	proxy.SetDown(false)
	h.awaitRun("first", dblock.Succeeded)
	const counted = `dblock_runs_total{name="job/first",outcome="succeeded"} 1`
	daemon.awaitPage("/metrics", "dblock_database_up 1\n", counted) // the node has had its reply
	daemon.awaitPage("/healthz", "200 OK\nok\n")

	proxy.SetDown(true)
	daemon.awaitPage("/metrics", "200 OK", "dblock_database_up 0\n", counted)
	require.NotContains(t, daemon.awaitPage("/healthz", "503", "does not answer"), proxy.Config.Addr)
	back := h.db.Rows("CALL proc_dm_now()")[0].Int("now_ms")
	proxy.SetDown(false)
	require.Eventually(t, func() bool {
		found, _ := dblock.New(h.db.DB).Status(t.Context(), h.lockKey("steady"))
		return len(found) == 1 && found[0].LastSuccess.UnixMilli() > back
	}, patience, 25*time.Millisecond)
	daemon.awaitPage("/healthz", "200 OK")
	daemon.stopCron()
}

func TestCronIsNotHealthyOnAReadOnlyServer(t *testing.T) {
	h := newHost(t).on(testdb.Migrated(t))
	h.writeCrontab("@yearly true")
	h.db.SetGlobal("read_only", "1")
	daemon := h.startCron("--listen", "127.0.0.1:0")
	daemon.awaitPage("/healthz", "503", "read-only")
	h.db.Run("SET GLOBAL read_only = 0")
	daemon.awaitPage("/healthz", "200 OK")
	daemon.stopCron()
}

func TestCronIsNotHealthyOnAReader(t *testing.T) {
	t.Parallel()
	h := newHost(t).on(testdb.Reader(t, nil))
	h.writeCrontab("@yearly true")
	daemon := h.startCron("--listen", "127.0.0.1:0")
	daemon.awaitPage("/healthz", "503", "read-only")
	daemon.stopCron()
}

//go:build linux

package main

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// newYear is a tick of @yearly, in epoch milliseconds.
func newYear(year int) string {
	return strconv.FormatInt(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), 10)
}

// runIn runs a yearly job as a timer would have at the start of that year, or now for this one.
func (h host) runIn(year int, name, line string) result {
	h.t.Helper()
	if year != thisYear {
		h = h.on(h.db.With("timestamp=" + strings.TrimSuffix(newYear(year), "000")))
	}
	return h.run("run", name, "--schedule", "@yearly", "-c", line)
}

var thisYear = time.Now().UTC().Year()

// awaitListed waits until a listing's first object has these fields.
func (h host) awaitListed(want map[string]string, args ...string) {
	h.t.Helper()
	require.EventuallyWithT(h.t, func(c *assert.CollectT) {
		listed := h.listJSON(args...)
		require.NotEmpty(c, listed)
		require.Subset(c, listed[0], want)
	}, patience, 100*time.Millisecond)
}

// jobsInEachState declares jobs of the type "job" that are named for their states, with no node.
func (h host) jobsInEachState() {
	h.runIn(thisYear, "ok", "true")
	h.runIn(thisYear, "failed", "false")
	h.runIn(thisYear-2, "overdue", "true")
	h.runIn(thisYear-2, "paused", "true")
	h.ok("pause", "paused")
	h.leaseFor("skipped", "web1")
	h.runIn(thisYear, "skipped", "true")
	h.holdLock("running", "--schedule", "@yearly", "-c", untilLetGo)
}

func TestJobsShowsEachStateWithNoNodeUp(t *testing.T) {
	h := setUp(t)
	require.Equal(t, result{}, h.run("jobs", "--check"))
	h.jobsInEachState()
	h.recordRun("undeclared", time.Time{}, nil)

	rows := h.listTable("jobs")
	require.Len(t, rows, 6)
	for _, row := range rows {
		require.Equal(t, "job/"+row["STATE"], row["NAME"])
	}
	ok := h.listJSON("jobs", "ok")[0]
	require.Equal(t, map[string]string{
		"target_type": "job", "target_id": "ok", "schedule": "@yearly", "zone": "UTC", "state": "ok", "nodes": "0",
		"drift": "FALSE", "stuck": "FALSE",
		"next_tick_ms": newYear(thisYear + 1), "last_tick_ms": newYear(thisYear), "last_outcome": "succeeded",
		"last_success_ms": h.lockRow("ok")["last_success_ms"], "now_ms": ok["now_ms"],
		"run_started_ms": "NULL", "run_owner": "NULL", "paused_ms": "NULL",
	}, ok)

	check := h.run("jobs", "--check", "job/")
	require.Equal(t, 1, check.status)
	require.Regexp(t, `^NAME.*\njob/failed .*\njob/overdue .*\njob/skipped .*\n$`, check.stdout)
	require.Equal(t, result{}, h.run("jobs", "--check", "paused"))
	require.Equal(t, result{stdout: "[]\n"}, h.run("jobs", "--check", "--json", "ok"))
	require.Equal(t, 1, h.run("jobs", "--check", "--json", "failed").status)
	h.refuses("found no job", "jobs", "--check", "typo")
	h.refuses("found no job", "jobs", "--check", "--json", "typo/")
}

func TestCheckReportsAHangAndAForgottenPause(t *testing.T) {
	h := setUp(t)
	earlier := h.on(h.db.With(fmt.Sprint("timestamp=", time.Now().Add(-2*time.Hour).Unix())))
	for _, name := range []string{"hung", "forgotten", "idle"} {
		h.runIn(thisYear, name, "true")
	}
	earlier.db.Run("CALL proc_dm_begin_run('job', 'hung', NULL, 86400000, 'web2', NULL, 1)")
	earlier.ok("pause", "forgotten")
	h.ok("pause", "forgotten", "--reason", "a second pause does not start afresh")

	require.Equal(t, result{}, h.run("jobs", "--check"))
	require.Equal(t, result{}, h.run("jobs", "--check", "--max-run", "3h", "--max-pause", "106751d"))
	for flag, want := range map[string]string{"--max-run": `hung .* running on web2`, "--max-pause": `forgotten .* paused`} {
		for _, limit := range []string{"0", "1h"} {
			r := h.run("jobs", "--check", flag, limit)
			require.Equal(t, 1, r.status)
			require.Regexp(t, `^NAME.*\njob/`+want+` since \S+Z\n$`, r.stdout)
		}
	}
	require.Equal(t, "web2", h.listJSON("jobs", "hung")[0]["run_owner"])

	h.ok("pause", "hung")
	require.Equal(t, 1, h.run("jobs", "--check", "--max-run", "1h").status, "a pause does not hide the run")
	_, screen := h.onTerminal("jobs", "hung")
	require.Regexp(t, `\n  running on web2 for 2h\dm, paused for \w+\n`, screen)
}

func TestJobsAreServedAsMetricsThroughAnOutage(t *testing.T) {
	h := setUp(t)
	h.jobsInEachState()
	proxy := h.db.As("EXECUTE").Proxy()
	proxy.SetDown(true)
	exporter := h.on(proxy.Database).start("jobs", "--listen", "127.0.0.1:0")
	require.NotContains(t, exporter.awaitPage("/metrics", "200 OK", "dblock_database_up 0\n"), "dblock_job_")
	exporter.awaitPage("/healthz", "503")
	proxy.SetDown(false)

	due := time.Date(thisYear-1, 1, 1, 0, 0, 0, 0, time.UTC)
	page := exporter.awaitPage("/metrics", "dblock_database_up 1\n",
		`dblock_job_state{name="job/ok",state="failed"} 0`, `dblock_job_nodes{name="job/ok"} 0`, `dblock_job_drift{name="job/ok"} 0`,
		`dblock_job_last_success_timestamp_seconds{name="job/failed"} 0`,
		fmt.Sprintf(`dblock_job_next_tick_timestamp_seconds{name="job/overdue"} %g`, float64(due.Unix())))
	for _, state := range []string{"paused", "overdue", "skipped", "running", "failed", "ok"} {
		require.Contains(t, page, fmt.Sprintf(`dblock_job_state{name="job/%s",state=%[1]q} 1`, state))
	}
	exporter.awaitPage("/healthz", "200 OK")
	exporter.stopCron()
}

func TestATimersMissedTicksAreSeenAndRerun(t *testing.T) {
	h := setUp(t)
	const tell = `echo "$DBLOCK_TICK $DBLOCK_ATTEMPT"`
	rerun := func(tick string, flags ...string) result {
		return h.run(append([]string{"run", "tax", "--rerun", "--tick", tick, "-c", tell}, flags...)...)
	}
	h.runIn(thisYear-12, "tax", "false")
	h.runIn(thisYear-6, "tax", "exit 3")
	h.runIn(thisYear-5, "tax", "true")
	h.runIn(thisYear, "tax", "true")

	skips := h.listJSON("history", "--skipped")
	require.Len(t, skips, 2)
	require.Equal(t, map[string]string{
		"target_type": "job", "target_id": "tax", "first_tick_ms": newYear(thisYear - 4), "tick_ms": newYear(thisYear - 1),
		"count": "4", "reason": "no-node",
	}, skips[0])
	require.Len(t, h.listTable("history", "tax", "--skipped", "-n", "1"), 1)
	failed := h.listTable("history", "--failed", "-n", "1")
	require.Len(t, failed, 1)
	require.Equal(t, "exit status 3", failed[0]["DETAIL"])

	_, screen := h.onTerminal("jobs")
	require.Regexp(t, `job/tax +ok +in \w+ +\w+ ago +···✗✓····✓ +0 +@yearly in UTC\n`, screen)
	_, screen = h.with("TERM=xterm").onTerminal("jobs")
	require.Contains(t, screen, "\x1b[31m✗")
	_, screen = h.with("TERM=xterm", "NO_COLOR=1").onTerminal("jobs")
	require.NotContains(t, screen, "\x1b")

	require.Equal(t, result{stdout: newYear(thisYear-2) + " 1\n"}, rerun(newYear(thisYear-2)))
	require.Equal(t, result{stdout: newYear(thisYear-6) + " 2\n"}, rerun(newYear(thisYear-6), "--wait"))
	_, screen = h.onTerminal("jobs")
	require.Contains(t, screen, " ···✓✓··✓·✓ ")
	require.Equal(t, skips, h.listJSON("history", "--skipped"))
	require.Equal(t, newYear(thisYear), h.lockRow("tax")["last_tick_ms"])

	noTick := fmt.Sprint(thisYear-3, "-06-01T00:00:00Z")
	for tick, why := range map[string]string{newYear(thisYear - 2): "has succeeded", noTick: "shows no tick"} {
		r := rerun(tick, "--wait")
		require.Equal(t, result{1, "", r.stderr}, r)
		require.Contains(t, r.stderr, why)
	}
	h.leaseFor("tax", "web2")
	r := rerun(newYear(thisYear-1), "--held-exit-code", "75")
	require.Equal(t, result{75, "", r.stderr}, r)
	require.Contains(t, r.stderr, "web2")

	require.Equal(t, "jobs forgotten: 1\n", h.ok("forget", "job/"))
	require.Empty(t, h.listJSON("jobs"))
	require.Len(t, h.listJSON("history"), 6)
	require.Contains(t, h.run("forget", "tax").stderr, "found no job")
}

func TestADeclarationThatFailsOrStallsDoesNotStopARun(t *testing.T) {
	h := setUp(t)
	staller := h.db.Session("LOCK TABLES dblock_nodes WRITE, dblock_node_jobs WRITE")
	require.Equal(t, result{stdout: "ran\n"}, h.runIn(thisYear, "stalled", "echo ran"))
	staller.Run("UNLOCK TABLES")

	account := h.db.As("SELECT")
	for _, procedure := range []string{"now", "begin_run", "renew", "end_run"} {
		h.db.Run("GRANT EXECUTE ON PROCEDURE proc_dm_" + procedure + " TO " + account.Config.User)
	}
	late := h.on(account.With("timestamp=1700000075"))
	require.Equal(t, result{stdout: "ran\n"}, late.run("run", "denied", "--schedule", "* * * * *", "--", "echo", "ran"))
}

func TestNodesAreListedAndTheirDriftShows(t *testing.T) {
	h := setUp(t)
	h.writeCrontab("# dblock: name=split", "0 0 0 1 1 ? 2198 true")
	first := h.startCron("--owner", "web1")
	h.awaitListed(map[string]string{"nodes": "1", "drift": "FALSE"}, "jobs")
	h.writeCrontab("# dblock: name=split", "0 0 0 1 1 ? 2199 true")
	second := h.startCron("--owner", "web2")
	h.awaitListed(map[string]string{"nodes": "2", "drift": "TRUE", "schedule": "0 0 0 1 1 ? 2199"}, "jobs")
	require.Equal(t, "drift", h.listTable("jobs")[0]["NOTE"])

	version := strings.TrimPrefix(strings.TrimSpace(h.ok("--version")), "dblock version ")
	h.awaitListed(map[string]string{"owner": "web1", "live": "TRUE", "jobs": "1", "running": "0", "version": version}, "nodes")
	refused := h.run("forget", "split")
	require.Equal(t, result{1, "", refused.stderr}, refused)

	first.stopCron()
	rows := h.listTable("nodes")
	require.Len(t, rows, 2)
	for _, row := range rows {
		require.Equal(t, map[string]string{"web1": "no stopped", "web2": "yes live"}[row["OWNER"]], row["LIVE"]+" "+row["STATE"])
	}
	second.stopCron()
	require.Equal(t, "jobs forgotten: 1\n", h.ok("forget", "split"))
}

func TestACrashIsToldFromAShutdown(t *testing.T) {
	h := setUp(t)
	h.writeCrontab("0 0 0 1 1 ? 2199 true")
	crashed, deployed := h.startCron("--owner", "web1"), h.startCron("--owner", "web2")
	h.awaitListed(map[string]string{"nodes": "2"}, "jobs")
	crashed.signal(syscall.SIGKILL)
	crashed.wait()
	deployed.stopCron()

	later := h.on(h.db.With(fmt.Sprint("timestamp=", time.Now().Add(time.Minute).Unix())))
	nodes := later.listJSON("nodes")
	require.Equal(t, []string{"silent", "stopped"}, []string{nodes[0]["state"], nodes[1]["state"]})
	_, screen := later.onTerminal("nodes")
	require.Regexp(t, `^OWNER +STATE +JOBS.*\nweb1 +silent .*\nweb2 +stopped `, screen)

	seen, err := strconv.ParseFloat(nodes[0]["seen_ms"], 64)
	require.NoError(t, err)
	later.start("jobs", "--listen", "127.0.0.1:0").awaitPage("/metrics",
		`dblock_nodes{state="live"} 0`, `dblock_nodes{state="stopped"} 1`, `dblock_nodes{state="silent"} 1`,
		fmt.Sprintf("dblock_nodes_last_silence_timestamp_seconds %g\n", seen/1000))
}

func TestAnOperatorRepairsADaemonsJobs(t *testing.T) {
	promise := promisesOn(t, testdb.Migrated)
	promise("a trigger makes an extra run, and --wait tells how it went", func(t *testing.T, h host) {
		h.refuses("no live node", "trigger", "flip")
		daemon := h.serveJob("flip", `echo "[$DBLOCK_TRIGGERED]"; test -e seen || { touch seen; exit 3; }`)
		h.refuses(`"job/flip" failed on web1: exit status 3`, "trigger", "--wait", "flip")
		require.Equal(t, "triggered \"job/flip\"\n\"job/flip\" succeeded on web1\n", h.ok("trigger", "flip", "--wait"))
		h.ok("pause", "flip")
		h.refuses("paused", "trigger", "flip")
		require.Equal(t, "[job/flip] [1]\n[job/flip] [1]\n", daemon.stopCron().stdout)
	})

	promise("a tick that failed runs once more, and then never", func(t *testing.T, h host) {
		const tick = "1700000000000"
		h.run("run", "again", "--tick", tick, "--", "false")
		daemon := h.serveJob("again", "echo $DBLOCK_TICK $DBLOCK_ATTEMPT")
		h.ok("trigger", "again", "--tick", tick, "--wait")
		h.refuses("has succeeded", "trigger", "again", "--tick", tick)
		require.Equal(t, "[job/again] "+tick+" 2\n", daemon.stopCron().stdout)
	})

	promise("a cancel stops a run, and history says whose it was", func(t *testing.T, h host) {
		daemon := h.serveJob("long", "echo begun; sleep 600")
		h.refuses("not running", "cancel", "long")
		h.refuses("has not ended after 10ms", "trigger", "long", "--wait", "10ms")
		daemon.await("] begun")
		h.ok("cancel", "long")
		require.Contains(t, h.awaitRun("long", dblock.Failed).Detail, whoAmI())
		daemon.stopCron()
	})

	promise("missed=all runs every tick, and max-late none that is too old", func(t *testing.T, h host) {
		for _, name := range []string{"all", "stale"} {
			h.recordRun(name, time.Date(2019, 1, 1, 0, 0, 0, 0, time.UTC), nil)
		}
		const line = "0 0 0 1 1 ? 2020-2022,2199 echo $DBLOCK_TICK"
		h.writeCrontab("# dblock: name=all missed=all", line, "# dblock: name=stale missed=all max-late=1d", line)
		daemon := h.startCron()
		daemon.await("] " + newYear(2022))
		h.awaitListed(map[string]string{"count": "3", "reason": "late"}, "history", "--skipped", "stale")
		want := fmt.Sprintf("[job/all] %s\n[job/all] %s\n[job/all] %s\n", newYear(2020), newYear(2021), newYear(2022))
		require.Equal(t, want, daemon.stopCron().stdout)
	})

	promise("--max-jobs makes due ticks wait for room", func(t *testing.T, h host) {
		var lines []string
		for i := range 3 {
			lines = append(lines, h.overdue(fmt.Sprint("cap/", i), "", "mkdir alone && sleep 0.3 && rmdir alone"))
		}
		h.writeCrontab(lines...)
		daemon := h.startCron("--max-jobs", "1")
		for i := range lines {
			h.awaitRun(fmt.Sprint("cap/", i), dblock.Succeeded)
		}
		daemon.signal(syscall.SIGTERM)
		require.Zero(t, daemon.wait().status)
		h.fails("1 or more", "cron", "jobs.cron", "--max-jobs", "-1")
	})
}

//go:build linux

package main

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// ownAccount gives the host an account of its own, whose connections can be told from all others.
func (h host) ownAccount() host { return h.on(h.db.As("EXECUTE")) }

// connections counts those of the host's account that meet the condition. root may see them all.
// Inside a procedure one goes by its definer's name, and the test's own are idle.
func (h host) connections(root *testdb.Database, condition string) int {
	n, err := strconv.Atoi(root.Value(`SELECT COUNT(*) FROM information_schema.processlist
		WHERE db = DATABASE() AND id <> CONNECTION_ID() AND (user = ? OR info IS NOT NULL) AND `+condition, h.db.Config.User))
	require.NoError(h.t, err)
	return n
}

const (
	anyState = "TRUE"
	updating = "info LIKE '%UPDATE config_log_quartz%'"
)

func (h host) awaitConnections(root *testdb.Database, condition string, enough func(int) bool) {
	h.t.Helper()
	require.Eventually(h.t, func() bool { return enough(h.connections(root, condition)) }, patience, 20*time.Millisecond)
}

func some(n int) bool { return n > 0 }
func none(n int) bool { return n == 0 }

func TestRunThatGivesUpInAStallLeavesNoGrant(t *testing.T) {
	const tick = "1700000060000"
	// stalled starts a run whose call waits on the server, and returns what ends the stall.
	stalled := func(t *testing.T, stall, end string, flags ...string) (host, heldRun, func()) {
		h := setUp(t)
		h.recordRun("stall", time.UnixMilli(1700000000000), nil)
		staller, account := h.db.Session("BEGIN", stall), h.ownAccount()
		run := account.startHeld(append(flags, "stall", "--tick", tick, "-c", "echo ran $DBLOCK_ATTEMPT")...)
		account.awaitConnections(h.db, updating, some)
		return h, run, func() {
			staller.Run(end)
			run.wait()
			account.awaitConnections(h.db, anyState, none)
		}
	}
	requireUntouched := func(t *testing.T, h host) {
		require.Equal(t, "free", h.lockRow("stall")["state"])
		require.Equal(t, []string{"succeeded"}, h.runsOf("stall", "outcome"))
		require.Equal(t, "1\n", h.ok("run", "stall", "--tick", tick, "-c", "echo $DBLOCK_ATTEMPT"))
	}
	const lockRow, lockTable = "SELECT * FROM config_log_quartz FOR UPDATE", "LOCK TABLES config_log_quartz READ"

	for name, stall := range map[string][2]string{"row": {lockRow, "ROLLBACK"}, "table": {lockTable, "UNLOCK TABLES"}} {
		t.Run("out of time at a locked "+name, func(t *testing.T) {
			h, run, end := stalled(t, stall[0], stall[1])
			r := run.wait()
			require.Equal(t, result{exitFailure, "", r.stderr}, r)
			require.Contains(t, r.stderr, `"job/stall" was not run`)
			end()
			requireUntouched(t, h)
		})
	}
	t.Run("signalled, and the stall outlasts it", func(t *testing.T) {
		h, run, end := stalled(t, lockTable, "UNLOCK TABLES")
		run.signal(syscall.SIGTERM)
		run.requireDeathBy(syscall.SIGTERM)
		end()
		requireUntouched(t, h)
	})
	t.Run("signalled, and then granted", func(t *testing.T) {
		h, run, end := stalled(t, lockRow, "ROLLBACK", "-v")
		run.signal(syscall.SIGTERM)
		run.await("handing back")
		end()
		run.requireDeathBy(syscall.SIGTERM)
		requireUntouched(t, h)
	})
	t.Run("a waiter sits it out", func(t *testing.T) {
		_, run, end := stalled(t, lockTable, "UNLOCK TABLES", "-v", "--wait=1h")
		run.await("waiting")
		end()
		require.Equal(t, "ran 1\n", run.wait().stdout)
	})
}

func TestRunWaitsForRoomOnTheServer(t *testing.T) {
	h := setUp(t)
	account := h.ownAccount()
	h.db.Run("ALTER USER " + account.db.Config.User + " WITH MAX_USER_CONNECTIONS 2")
	first, second := account.db.Session(), account.db.Session()

	account.fails("1226", "run", "room", "--", "echo", "ran")
	account.fails("1226", "run", "room", "--wait", "100ms", "--", "echo", "ran")
	waiter := account.start("run", "room", "--wait", "-v", "--", "echo", "ran")
	waiter.await("waiting")
	first.HangUp()
	second.HangUp()
	require.Equal(t, "ran\n", waiter.wait().stdout)
}

func TestRunWaitsForAServerThatIsAway(t *testing.T) {
	h := setUp(t)
	proxy := h.db.Proxy()
	proxy.SetDown(true)
	h.on(proxy.Database).fails("was not run", "run", "away", "--wait", "100ms", "--", "echo", "ran")
	waiter := h.on(proxy.Database).start("run", "away", "--wait", "-v", "--", "echo", "ran")
	waiter.await("waiting")
	proxy.SetDown(false)
	require.Equal(t, "ran\n", waiter.wait().stdout)
}

// It is not parallel, since offline_mode would shut every other test out.
func TestRunKeepsASuccessThroughAShortOutage(t *testing.T) {
	h := newHost(t).on(testdb.Migrated(t))
	proxy := h.db.As("EXECUTE").Proxy()
	user := proxy.Config.User
	begin, end := "SET GLOBAL offline_mode = ON", "SET GLOBAL offline_mode = OFF"
	if h.db.MariaDB() {
		begin, end = "ALTER USER "+user+" ACCOUNT LOCK", "ALTER USER "+user+" ACCOUNT UNLOCK"
	}
	holder := h.on(proxy.Database).holdLock("outage", "-c", untilLetGo)
	t.Cleanup(func() { h.db.Run(end) })
	h.db.Run(begin)
	proxy.SetDown(true)
	proxy.SetDown(false)

	var logins atomic.Int32
	proxy.SetRule(func(request []byte) testdb.Fault {
		if bytes.Contains(request, []byte(user)) {
			logins.Add(1)
		}
		return 0
	})
	_, err := holder.stdin.WriteString("\n")
	require.NoError(t, err)
	require.Eventually(t, func() bool { return logins.Load() > 2 }, patience, 5*time.Millisecond, "it gave up")
	h.db.Run(end)
	require.Zero(t, holder.wait().status)
	require.Equal(t, []string{"succeeded"}, h.runsOf("outage", "outcome"))
}

func TestCronKeepsToItsConnectionsAndGivesIdleOnesBack(t *testing.T) {
	h := setUp(t)
	var lines []string
	for i := range 12 {
		lines = append(lines, h.overdue(fmt.Sprint("many", i), "", "echo begun; "+untilReleased+"; false"))
	}
	h.writeCrontab(lines...)
	account := h.ownAccount()
	daemon := account.startCron("--max-connections", "2")
	for i := range lines {
		daemon.await(fmt.Sprint("many", i, "] begun"))
	}
	staller := h.db.Session("LOCK TABLES config_log_quartz READ")
	h.releaseJobs() // each failure is a call of its own
	most, stalled := 0, map[string]bool{}
	account.awaitConnections(h.db, updating, func(n int) bool {
		most = max(most, account.connections(h.db, anyState))
		if n > 0 {
			stalled[h.db.Value("SELECT NOW()")] = true
		}
		return len(stalled) > 3 // seconds, in which calls are given up and made again
	})
	require.LessOrEqual(t, most, 2*2)
	staller.Run("UNLOCK TABLES")
	for i := range lines {
		h.awaitRun(fmt.Sprint("many", i), dblock.Failed)
	}
	account.awaitConnections(h.db, anyState, func(n int) bool { return n <= 1 })
	daemon.stopCron()
	h.fails("2 or more", "cron", "jobs.cron", "--max-connections", "1")
}

// It is not parallel, since a global read lock would stall every other test.
func TestCronIsNotHealthyInAStall(t *testing.T) {
	h := newHost(t).on(testdb.Migrated(t))
	h.writeCrontab("@yearly true")
	account := h.ownAccount()
	daemon := account.startCron("--listen", "127.0.0.1:0")
	for _, stall := range []string{"LOCK TABLES config_log_quartz READ", "FLUSH TABLES WITH READ LOCK"} {
		daemon.awaitPage("/healthz", "200 OK")
		staller := h.db.Session(stall)
		daemon.awaitPage("/healthz", "503", "does not answer")
		daemon.awaitPage("/healthz", "503")
		require.LessOrEqual(t, account.connections(h.db, updating+" AND info LIKE '%touches%'"), 1, "probes pile up")
		daemon.awaitPage("/metrics", "dblock_database_up 1\n")
		staller.Run("UNLOCK TABLES")
	}
	daemon.awaitPage("/healthz", "200 OK")
	daemon.stopCron()
	require.NotContains(t, h.ok("status"), "healthz")
}

// As on a full disk, an UPDATE of no row is answered, and a real write is not.
func TestCronIsNotHealthyWhileItsReportsAreNotRecorded(t *testing.T) {
	h := setUp(t)
	h.writeCrontab("@yearly true")
	daemon := h.startCron("--listen", "127.0.0.1:0")
	daemon.awaitPage("/healthz", "200 OK")
	staller := h.db.Session("BEGIN", "SELECT * FROM dblock_nodes FOR UPDATE")
	daemon.awaitPage("/healthz", "503", "report")
	staller.Run("ROLLBACK")
	daemon.awaitPage("/healthz", "200 OK")
	daemon.stopCron()
}

func TestCronFollowsARotatedPassword(t *testing.T) {
	h := setUp(t)
	proxy := h.db.As("EXECUTE").Proxy()
	config := proxy.Config.Clone()
	h.putFile("dsn", config.FormatDSN())
	h.writeCrontab("# dblock: name=steady", "@every 1s true")
	daemon := h.startCron("--dsn-file", "dsn", "--listen", "127.0.0.1:0")
	disconnect := func() {
		proxy.SetDown(true)
		proxy.SetDown(false)
	}
	h.awaitRun("steady", dblock.Succeeded)

	h.putFile("dsn", "") // as in the middle of being written
	disconnect()
	daemon.awaitPage("/healthz", "200 OK")

	config.Passwd = strings.ToLower(config.Passwd) + "X"
	h.db.Run("ALTER USER " + config.User + " IDENTIFIED BY '" + config.Passwd + "'")
	disconnect()
	daemon.await("dsn is empty")
	daemon.awaitPage("/healthz", "503")

	h.putFile("dsn", config.FormatDSN())
	back := h.db.Rows("CALL proc_dm_now()")[0].Int("now_ms")
	require.Eventually(t, func() bool {
		lock := h.lockRow("steady")
		return lock["last_outcome"] == "succeeded" && lock.Int("last_tick_ms") > back
	}, patience, 25*time.Millisecond)
	require.NotContains(t, daemon.stopCron().stderr, config.Passwd)
}

func TestADSNFromAPipeServesEveryConnection(t *testing.T) {
	h := setUp(t)
	proxy := h.db.Proxy()
	proxy.Inject("proc_dm_begin_run", testdb.LoseRequest)
	cmd := h.command("run", "piped", "--dsn-file", "/dev/stdin", "--", "echo", "ran")
	cmd.Stdin = strings.NewReader(proxy.DSN())
	require.Equal(t, result{stdout: "ran\n"}, h.launch(cmd).wait())
}

//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

func TestTwoDaemonsOnOneFileRunEachTickOnce(t *testing.T) {
	h := setUp(t)
	h.writeCrontab("# dblock: name=count", "* * * * * ? echo $DBLOCK_TICK >> ticks")
	ran := func() []string {
		text, _ := os.ReadFile(filepath.Join(h.dir, "ticks")) // not there until the first run
		return strings.Fields(string(text))
	}
	daemons := []*running{h.startCron("--owner", "web1"), h.startCron("--owner", "web2")}
	for _, daemon := range daemons {
		daemon.await("crontab loaded")
	}
	enough := len(ran()) + 3
	require.Eventually(t, func() bool { return len(ran()) >= enough }, patience, 10*time.Millisecond)
	for _, daemon := range daemons {
		daemon.stopCron()
	}

	var recorded []string
	for _, run := range slices.Backward(h.db.Rows("CALL proc_dm_history('job', 'count', NULL)")) {
		require.Contains(t, []string{"web1", "web2"}, run["owner"])
		recorded = append(recorded, run["tick_ms"])
	}
	require.Equal(t, recorded, ran())
	require.Equal(t, slices.Compact(ran()), ran())
}

func TestCronRunsAJobAsCronWould(t *testing.T) {
	h := setUp(t).with("SHELL=/bin/false", "INHERITED=yes")
	shell := filepath.Join(h.dir, "shell")
	require.NoError(t, os.Symlink("/bin/sh", shell))
	h.writeCrontab(
		`QUOTED=" a $b "`,
		h.overdue("variables", "", `echo "[$QUOTED] $INHERITED $SHELL $(pwd -P) [$LATER]"`),
		"LATER=too late", "SHELL="+shell,
		h.overdue("mail/input", "", `echo "$0 100\% $DBLOCK_TYPE $DBLOCK_ID $DBLOCK_TICK $DBLOCK_ATTEMPT"; cat%one%two`),
		h.overdue("secrets", "", "env"),
		"HOME=/no/such/folder",
		h.overdue("homeless", "", "echo ran elsewhere"))
	cmd := h.command("cron", filepath.Join(h.dir, "jobs.cron"))
	cmd.Dir = "/"
	daemon := h.launch(cmd)
	for _, name := range []string{"variables", "mail/input", "secrets"} {
		h.awaitRun(name, dblock.Succeeded)
	}
	require.Contains(t, h.awaitRun("homeless", dblock.Failed).Detail, "/no/such/folder")

	printed := daemon.stopCron().stdout
	home, err := filepath.EvalSymlinks(h.dir)
	require.NoError(t, err)
	require.Contains(t, printed, "[job/variables] [ a $b ] yes /bin/sh "+home+" []\n")
	require.Contains(t, printed, "[mail/input] "+shell+" 100% mail input "+overdueTick+" 1\n")
	require.Contains(t, printed, "[mail/input] one\n")
	require.Contains(t, printed, "[mail/input] two\n")
	require.Contains(t, printed, "[job/secrets] DBLOCK_TOKEN=")
	require.NotContains(t, printed, h.db.Config.DBName, "the DSN reached a job")
}

func TestCronRetriesStopsAndReportsFailedRuns(t *testing.T) {
	h := setUp(t)
	h.writeCrontab(
		h.overdue("flaky", "attempts=3 retry-delay=100ms", `echo 'why $(touch injected)' >&2; [ $DBLOCK_ATTEMPT = 2 ] || exit 7`),
		h.overdue("slow", "timeout=200ms", "sleep 600"))
	daemon := h.startCron("--on-failure", `echo "$DBLOCK_ID $DBLOCK_TICK $DBLOCK_ATTEMPT [$DBLOCK_DSN] $DBLOCK_ERROR: $(cat)"; exit 9`)
	require.Equal(t, 2, h.awaitRun("flaky", dblock.Succeeded).Attempt)
	require.Contains(t, h.awaitRun("slow", dblock.Failed).Detail, "timed out after 200ms")

	r := daemon.stopCron() // which waits for the hooks
	require.Contains(t, r.stdout, "[job/flaky on-failure] flaky "+overdueTick+" 1 [] exit status 7: why $(touch injected)\n")
	require.Contains(t, r.stdout, "[job/slow on-failure] slow "+overdueTick+" 1 [] timed out")
	require.Equal(t, 2, strings.Count(r.stdout, "\n"), "the hook is for failures only")
	require.Contains(t, r.stderr, `msg="--on-failure failed" job=job/slow error="exit status 9"`)
	require.NoFileExists(t, filepath.Join(h.dir, "injected"))
}

func TestSlowHooksHoldUpNoJobAndNoShutdown(t *testing.T) {
	h := setUp(t)
	const names, running = 6, 16
	var lines []string
	for i := range names {
		lines = append(lines, h.overdue(fmt.Sprint("fails", i), "attempts=4", "false"))
	}
	h.writeCrontab(lines...)
	daemon := h.startCron("--on-failure", "sleep 600", "--shutdown-timeout", "100ms")
	require.Eventually(t, func() bool {
		return strings.Count(daemon.stderr.String(), `msg="run failed"`) == 4*names
	}, patience/4, 25*time.Millisecond) // a hook that is killed after its minute would make room

	log := daemon.stopCron().stderr
	require.Equal(t, running, strings.Count(log, "it was killed: dblock is shutting down"))
	require.Equal(t, 4*names-running, strings.Count(log, "--on-failure was dropped"))
}

func TestTriggeredJobGetsItsStartAsItsTickAndItsHookGetsNone(t *testing.T) {
	h := setUp(t)
	const tell = `echo "[$DBLOCK_TICK] [$DBLOCK_TRIGGERED]"`
	h.writeCrontab("# dblock: name=asked", "@yearly "+tell+"; false")
	daemon := h.with("DBLOCK_TRIGGERED=outer", "DBLOCK_TOKEN=7").startCron("--on-failure", tell+" $DBLOCK_TOKEN")
	require.Eventually(t, func() bool { return h.run("trigger", "asked").status == 0 }, patience, 100*time.Millisecond)
	run := h.awaitRun("asked", dblock.Failed)
	require.Zero(t, run.Tick)

	var tick int64
	_, err := fmt.Sscanf(daemon.stopCron().stdout, "[job/asked] [%d] [1]\n[job/asked on-failure] [] []\n", &tick)
	require.NoError(t, err, &daemon.stdout)
	require.WithinDuration(t, run.Started, time.UnixMilli(tick), 5*time.Second)
}

func TestCronShutdown(t *testing.T) {
	shared := setUp(t)
	start := func(t *testing.T, name string, flags ...string) (host, *running) {
		h := newHost(t).on(shared.db)
		h.writeCrontab(h.overdue(name, "", "echo begun; "+untilReleased))
		daemon := h.startCron(flags...)
		daemon.await("] begun")
		daemon.signal(syscall.SIGTERM)
		daemon.await("shutting down")
		return h, daemon
	}
	requireStopped := func(t *testing.T, h host, daemon *running, name string) {
		require.Zero(t, daemon.wait().status)
		require.Contains(t, h.awaitRun(name, dblock.Failed).Detail, "shut down")
		require.Equal(t, "free", h.db.Rows("CALL proc_dm_status('job', ?)", name)[0]["state"])
	}

	t.Run("lets a running job finish", func(t *testing.T) {
		h, daemon := start(t, "finishes")
		h.releaseJobs()
		require.Zero(t, daemon.wait().status)
		h.awaitRun("finishes", dblock.Succeeded)
	})
	t.Run("stops and records it after the timeout", func(t *testing.T) {
		h, daemon := start(t, "late", "--shutdown-timeout", "50ms", "--on-failure", "echo told")
		requireStopped(t, h, daemon, "late")
		require.Contains(t, daemon.stdout.String(), "[job/late on-failure] told\n")
	})
	t.Run("stops and records it at a second signal", func(t *testing.T) {
		h, daemon := start(t, "hurried", "--shutdown-timeout", "1h")
		daemon.signal(syscall.SIGTERM)
		requireStopped(t, h, daemon, "hurried")
	})
}

// A subreaper adopts orphans as PID 1 does, and needs no privilege.
func TestCronReapsTheOrphansThatItAdopts(t *testing.T) {
	h := setUp(t)
	h.writeCrontab(h.overdue("parent", "", "("+untilReleased+") & echo $! > orphan"))
	daemon := h.with(asSubreaper + "=1").startCron()
	h.awaitRun("parent", dblock.Succeeded)
	pid, err := os.ReadFile(filepath.Join(h.dir, "orphan"))
	require.NoError(t, err)
	path := fmt.Sprintf("/proc/%s/status", strings.TrimSpace(string(pid)))
	status, err := os.ReadFile(path)
	h.releaseJobs()
	require.NoError(t, err)
	require.Contains(t, string(status), "PPid:\t"+strconv.Itoa(daemon.Process.Pid)+"\n")
	require.Eventually(t, func() bool {
		_, err := os.Stat(path)
		return err != nil
	}, patience, 10*time.Millisecond, "the orphan stays a zombie")
	daemon.stopCron()
}

const asSubreaper = "DBLOCK_TEST_CRON_AS_SUBREAPER"

func init() {
	const setChildSubreaper = 36
	if os.Getenv(asSubreaper) != "" && os.Unsetenv(asSubreaper) == nil {
		_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0) // the test sees whether it worked
	}
}

//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// launchCronTo starts a daemon whose standard output is a file, rather than kept.
func (h host) launchCronTo(stdout *os.File, flags ...string) *running {
	return h.launchTo(h.command(append([]string{"cron", "jobs.cron"}, flags...)...), stdout, nil)
}

// launchTo starts a command that prints to files. Its standard error is kept if there is none for it.
func (h host) launchTo(cmd *exec.Cmd, stdout, stderr *os.File) *running {
	r := &running{Cmd: cmd, t: h.t}
	if r.Stdout, r.Stderr = stdout, &r.stderr; stderr != nil {
		r.Stderr = stderr
	}
	var err error
	r.exited, err = testdb.Spawn(r.Cmd)
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		_ = r.Process.Kill() // it has usually exited
		<-r.exited
	})
	return r
}

// fullPipe returns a pipe that blocks its next writer. It is full of empty lines.
func fullPipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	size, err := unix.FcntlInt(w.Fd(), unix.F_GETPIPE_SZ, 0)
	require.NoError(t, err)
	_, err = w.WriteString(strings.Repeat("\n", size))
	require.NoError(t, err)
	return r, w
}

func TestCronOutput(t *testing.T) {
	shared := setUp(t)
	const noisy = `printf 'a\tb\r\n\033[2J\n'; echo oops >&2; printf unfinished`
	pipe := func(t *testing.T) (r, w *os.File) {
		r, w, err := os.Pipe()
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = r.Close(), w.Close() })
		return r, w
	}

	t.Run("is tagged by job and cannot drive a terminal", func(t *testing.T) {
		h := newHost(t).on(shared.db)
		h.writeCrontab(h.overdue("text", "", noisy))
		daemon := h.startCron()
		daemon.await(`level=INFO msg="run succeeded" job=job/text`)
		r := daemon.stopCron()
		require.Equal(t, "[job/text] a\tb\n[job/text] \\x1b[2J\n[job/text] unfinished\n", r.stdout)
		require.Contains(t, r.stderr, "\n[job/text] oops\n")
	})

	t.Run("is all JSON on request", func(t *testing.T) {
		h := newHost(t).on(shared.db)
		h.writeCrontab("MAILTO=ops", h.overdue("json", "", noisy))
		daemon := h.startCron("--log-format", "json")
		daemon.await("run succeeded")
		r := daemon.stopCron()
		var lines []string
		for _, record := range jsonLog(t, r.stdout)["output"] {
			lines = append(lines, fmt.Sprint(record["job"], " ", record["stream"], " ", record["line"]))
		}
		require.ElementsMatch(t, []string{
			"job/json stdout a\tb", "job/json stdout \x1b[2J", "job/json stderr oops", "job/json stdout unfinished",
		}, lines)
		ended := jsonLog(t, r.stderr)["run succeeded"][0]
		require.Subset(t, ended, map[string]any{"level": "INFO", "job": "job/json", "tick": "2020-01-01T00:00:00Z", "attempt": 1.0})
		require.Less(t, ended["duration"], patience.Seconds(), "it is in seconds")
	})

	t.Run("may lose its reader", func(t *testing.T) {
		h := newHost(t).on(shared.db)
		// The job's own pipeline must still end by SIGPIPE, and not with an error.
		h.writeCrontab(h.overdue("unread", "", `echo anyone; (yes; echo "yes ended with $?" >&2) | true`))
		r, w := pipe(t)
		require.NoError(t, r.Close())
		daemon := h.launchCronTo(w)
		h.awaitRun("unread", dblock.Succeeded)
		require.Contains(t, daemon.stopCron().stderr, "yes ended with 141")
	})

	t.Run("keeps no lock past the timeout if its reader is stuck", func(t *testing.T) {
		h := newHost(t).on(shared.db)
		h.writeCrontab(h.overdue("stuck", "timeout=300ms", "yes $(seq 100)"))
		_, w := pipe(t)
		daemon := h.launchCronTo(w)
		h.awaitRun("stuck", dblock.Failed)
		daemon.stopCron()
	})

	t.Run("changes no outcome if its reader is stuck, and what is dropped is counted", func(t *testing.T) {
		h := newHost(t).on(shared.db)
		h.writeCrontab(h.overdue("hello", "timeout=1h", "echo hello"), h.overdue("flood", "", "yes $(seq 100) | head -n 20000"))
		_, w := fullPipe(t)
		daemon := h.launchCronTo(w, "--listen", "127.0.0.1:0")
		h.awaitRun("hello", dblock.Succeeded)
		h.awaitRun("flood", dblock.Succeeded)
		require.Regexp(t, `dblock_lines_dropped_total [1-9]`, daemon.awaitPage("/metrics"))
		require.Regexp(t, `lines were dropped.* total=20001\n`, daemon.stopCron().stderr)
	})

	t.Run("and the log hold up no job and no shutdown, and are kept for a reader that comes back", func(t *testing.T) {
		h := newHost(t).on(shared.db)
		h.writeCrontab("# dblock: name=steady", "@every 1s echo hello")
		r, w := fullPipe(t)
		for _, comesBack := range []bool{false, true} {
			daemon := h.launchTo(h.command("cron", "jobs.cron"), w, w)
			enough := len(h.runsOf("steady")) + 2
			require.Eventually(t, func() bool { return len(h.runsOf("steady")) >= enough }, patience, 50*time.Millisecond)
			if comesBack {
				go func() { _, _ = io.Copy(&daemon.stdout, r) }()
				daemon.await("crontab loaded")
				daemon.await("[job/steady] hello")
			}
			daemon.stopCron()
		}
	})
}

func TestCronHoldsLittleOfWhatAJobPrints(t *testing.T) {
	const size = 16 << 20
	h := setUp(t)
	// The first flood lets the heap reach its working size.
	flood := fmt.Sprintf("head -c %d /dev/zero | tr '\\0' x", size/2)
	line := fmt.Sprintf("%s; echo warm >&2; %s; %[1]s; %[1]s | fold -w 4000; echo; echo the end; exit 1", flood, untilReleased)
	h.writeCrontab(h.overdue("flood", "", line))
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = r.Close() }()
	daemon := h.launchCronTo(w, "--on-failure", "cat > tail")
	require.NoError(t, w.Close())
	passed := make(chan int64)
	go func() {
		n, _ := io.Copy(io.Discard, r) // an error shows as too few bytes
		passed <- n
	}()
	peak := func() int {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", daemon.Process.Pid))
		require.NoError(t, err)
		kB, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1])
		require.NoError(t, err)
		return kB << 10
	}

	daemon.await("] warm")
	before := peak()
	h.releaseJobs()
	h.awaitRun("flood", dblock.Failed)
	require.Less(t, peak()-before, size/2)
	daemon.stopCron()
	require.Greater(t, <-passed, int64(size*3/2))

	tail, err := os.ReadFile(filepath.Join(h.dir, "tail"))
	require.NoError(t, err)
	require.LessOrEqual(t, len(tail), 64<<10)
	require.True(t, strings.HasPrefix(string(tail), strings.Repeat("x", 4000)+"\n"), "the hook gets whole lines")
	require.True(t, strings.HasSuffix(string(tail), "\nthe end\n"))
}

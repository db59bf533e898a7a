//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// launchCronTo starts a daemon whose standard output is a file, rather than kept.
func (h host) launchCronTo(stdout *os.File, flags ...string) *running {
	r := &running{Cmd: h.command(append([]string{"cron", "jobs.cron"}, flags...)...), t: h.t}
	r.Stdout, r.Stderr = stdout, &r.stderr
	var err error
	r.exited, err = testdb.Spawn(r.Cmd)
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		_ = r.Process.Kill() // it has usually exited
		<-r.exited
	})
	return r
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
		require.ElementsMatch(t, []string{"job/json stdout a\tb", "job/json stdout \x1b[2J", "job/json stderr oops", "job/json stdout unfinished"}, lines)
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
}

func TestCronHoldsLittleOfWhatAJobPrints(t *testing.T) {
	const size = 16 << 20
	h := setUp(t)
	// The first flood lets the heap reach its working size.
	flood := fmt.Sprintf("head -c %d /dev/zero | tr '\\0' x", size/2)
	h.writeCrontab(h.overdue("flood", "", fmt.Sprintf("%s; echo warm >&2; %s; %[1]s; %[1]s | fold -w 4000; echo; echo the end; exit 1", flood, untilReleased)))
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

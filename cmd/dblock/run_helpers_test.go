//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// promisesOn returns a function that runs parallel subtests on one database, which is costly to make.
// Each has a host of its own, and must use lock names of its own.
func promisesOn(t *testing.T, database func(testing.TB) *testdb.Database) func(string, func(*testing.T, host)) {
	t.Parallel()
	db := database(t)
	return func(promise string, test func(*testing.T, host)) {
		t.Run(promise, func(t *testing.T) {
			t.Parallel()
			test(t, newHost(t).on(db))
		})
	}
}

// untilLetGo is a shell line that says "ready" and its process id, and then waits for [heldRun.letGo].
const untilLetGo = `echo "ready $$."; read _`

// heldRun is a "dblock run" whose command waits for its standard input.
type heldRun struct {
	*running
	stdin *os.File
}

// startHeld starts "dblock run".
func (h host) startHeld(args ...string) heldRun {
	h.t.Helper()
	read, write, err := os.Pipe()
	require.NoError(h.t, err)
	h.t.Cleanup(func() { _, _ = read.Close(), write.Close() })
	cmd := h.underEnv(append([]string{"run"}, args...)...)
	cmd.Stdin = read
	return heldRun{h.launch(cmd), write}
}

// holdLock is [host.startHeld], and returns once the command is ready.
func (h host) holdLock(args ...string) heldRun {
	h.t.Helper()
	r := h.startHeld(args...)
	r.await("ready")
	return r
}

// underEnv is [host.command] with no signal ignored, as some are when the tests run under nohup or in the background.
func (h host) underEnv(args ...string) *exec.Cmd {
	cmd := h.command(args...)
	env, err := exec.LookPath("env")
	require.NoError(h.t, err)
	cmd.Path, cmd.Args = env, slices.Concat([]string{"env", "--default-signal"}, cmd.Args)
	return cmd
}

func (r heldRun) letGo() result {
	r.t.Helper()
	_, err := r.stdin.WriteString("\n")
	require.NoError(r.t, err)
	return r.wait()
}

// readyPIDs are the processes that have said "ready".
func (r heldRun) readyPIDs() (pids []string) {
	for _, match := range regexp.MustCompile(`ready (\d+)\.`).FindAllStringSubmatch(r.stdout.String()+r.stderr.String(), -1) {
		pids = append(pids, match[1])
	}
	require.NotEmpty(r.t, pids)
	return pids
}

// lookFor is a shell line that says whether the holder's command is still there: "overlap", or else "alone".
func lookFor(holder heldRun) string {
	return `grep -qsv ') Z ' /proc/` + holder.readyPIDs()[0] + `/stat && echo overlap || echo alone`
}

func (r heldRun) requireDeathBy(s syscall.Signal) {
	r.t.Helper()
	stderr := r.wait().stderr
	require.Equal(r.t, s, r.ProcessState.Sys().(syscall.WaitStatus).Signal(), "%v: %s", r.ProcessState, stderr)
}

// awaitPIDsGone counts a zombie as gone: a container's first process may never reap it.
func awaitPIDsGone(t *testing.T, pids []string) {
	t.Helper()
	for _, pid := range pids {
		require.Eventually(t, func() bool {
			stat, err := os.ReadFile("/proc/" + pid + "/stat")
			return err != nil || strings.Contains(string(stat), ") Z ")
		}, patience, 5*time.Millisecond, "process %s lives on", pid)
	}
}

// lockRow is the database's own account of the lock job/ID.
func (h host) lockRow(id string) testdb.Row {
	h.t.Helper()
	rows := h.db.Rows("CALL proc_dm_status('job', ?)", id)
	require.Len(h.t, rows, 1)
	return rows[0]
}

func (h host) awaitState(id, state string) {
	h.t.Helper()
	require.Eventually(h.t, func() bool { return h.lockRow(id)["state"] == state }, patience, 50*time.Millisecond)
}

// runsOf lists the runs of job/ID, oldest first, each as these columns with spaces between.
func (h host) runsOf(id string, columns ...string) (runs []string) {
	h.t.Helper()
	for _, row := range slices.Backward(h.db.Rows("CALL proc_dm_history('job', ?, 100)", id)) {
		var cells []string
		for _, column := range columns {
			cells = append(cells, row[column])
		}
		runs = append(runs, strings.Join(cells, " "))
	}
	return runs
}

// putFile writes a file, which cannot be executed, in the host's folder.
func (h host) putFile(name, content string) string {
	h.t.Helper()
	path := filepath.Join(h.dir, name)
	require.NoError(h.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

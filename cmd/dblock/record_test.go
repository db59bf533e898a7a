//go:build linux

package main

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestRecordingOutput(t *testing.T) {
	promise := promisesOn(t, testdb.Migrated)

	promise("only a failure's is kept, and only when asked", func(t *testing.T, h host) {
		const line = `printf 'out\377'; exit $STATUS`
		require.Equal(t, result{3, "out\xff", ""}, h.with("STATUS=3").run("run", "kept", "-c", line))
		require.Equal(t, result{0, "out\xff", ""}, h.with("STATUS=0").run("run", "kept", "--record-output", "-c", line))
		require.Equal(t, result{3, "out\xff", ""}, h.with("STATUS=3").run("run", "kept", "--record-output", "-c", line))
		require.Equal(t, result{4, "", "why\n"}, h.run("run", "kept", "--record-output", "-c", "echo why >&2; exit 4"))
		require.Equal(t, []string{"exit status 3", "NULL", "exit status 3\nout\uFFFD", "exit status 4\nwhy"}, h.runsOf("kept", "detail"))
	})

	promise("of long output the end is kept, and all is passed on", func(t *testing.T, h host) {
		r := h.run("run", "long", "--record-output", "-c", `yes é | head -n 200000 | tr -d '\n'; echo ' the end'; exit 1`)
		require.Len(t, r.stdout, 400009)
		detail := h.runsOf("long", "detail")[0]
		require.Regexp(t, "^exit status 1\né+ the end$", detail)
		require.Equal(t, 1024, utf8.RuneCountInString(detail))
	})

	promise("a reader that is stuck does not keep the lock past a timeout", func(t *testing.T, h host) {
		read, write, err := os.Pipe()
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = read.Close(), write.Close() })
		cmd, stderr := h.command("run", "stuck", "--record-output", "--timeout", "1s", "--", "yes"), &output{}
		cmd.Stdout, cmd.Stderr = write, stderr
		require.ErrorContains(t, cmd.Run(), "exit status 124")
		require.Equal(t, "dblock: timed out after 1s: the command was stopped (killed by SIGTERM)\n", stderr.String())
		require.Contains(t, h.runsOf("stuck", "detail")[0], "\ny\ny")
	})

	promise("a reader that is late gets all, and the lock does not wait for it", func(t *testing.T, h host) {
		read, write := fullPipe(t)
		cmd := h.command("run", "late", "--record-output", "--", "echo", "hello")
		run := h.launchTo(cmd, write, nil)
		require.NoError(t, write.Close())
		h.awaitRun("late", dblock.Succeeded)
		printed, err := io.ReadAll(read)
		require.NoError(t, err)
		require.Equal(t, "hello\n", strings.TrimLeft(string(printed), "\n"))
		require.Zero(t, run.wait().status)
	})

	promise("dblock's own messages wait for no reader under the lock, and a signal ends a later wait", func(t *testing.T, h host) {
		_, write := fullPipe(t)
		run := h.launchTo(h.underEnv("run", "unheard", "-v", "--timeout", "1ms", "--", "sleep", "600"), write, write)
		h.awaitRun("unheard", dblock.Failed)
		require.Eventually(t, func() bool { return run.Process.Signal(syscall.SIGTERM) != nil }, patience, 50*time.Millisecond)
	})

	promise("cron keeps it too, and does not give it to the hook twice", func(t *testing.T, h host) {
		h.writeCrontab(h.overdue("daemon", "", "echo why; exit 7"))
		daemon := h.startCron("--record-output", "--on-failure", `echo "[$DBLOCK_ERROR] $(cat)"`)
		require.Equal(t, "exit status 7\nwhy", h.awaitRun("daemon", dblock.Failed).Detail)
		require.Contains(t, daemon.stopCron().stdout, "[exit status 7] why\n")
		require.Equal(t, 7, h.run("cron", "jobs.cron", "--run", "DÄEMON", "--record-output").status)
		require.Equal(t, "NULL exit status 7\nwhy", h.runsOf("daemon", "tick_ms", "detail")[2])
	})
}

// onTerminal runs a command whose streams are a terminal, and returns its status and the screen.
func (h host) onTerminal(args ...string) (status int, screen string) {
	cmd := h.command(args...)
	terminal, err := pty.Start(cmd)
	require.NoError(h.t, err)
	defer func() { _ = terminal.Close() }()
	shown, _ := io.ReadAll(terminal) // it fails when nobody has the terminal open
	_ = cmd.Wait()                   // the status says it
	return cmd.ProcessState.ExitCode(), strings.ReplaceAll(string(shown), "\r\n", "\n")
}

func TestARefusalIsExplainedOnATerminal(t *testing.T) {
	h := setUp(t)
	h.leaseFor("busy", "web1")
	for _, wait := range []string{"--wait=0", "--wait=1ms", "--wait=300ms"} {
		status, screen := h.onTerminal("run", "busy", wait, "--", "echo", "ran")
		require.Zero(t, status)
		require.Regexp(t, `^dblock: .*the lock is held: "job/busy", by "web1".*\n$`, screen)
		require.Equal(t, result{}, h.run("run", "busy", wait, "--", "echo", "ran"))
	}
}

//go:build linux

package main

import (
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestRunUnderSignals(t *testing.T) {
	promise := promisesOn(t, testdb.Migrated)

	for _, s := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGUSR1} {
		name := unix.SignalName(s)
		promise(name+" reaches the whole group, which decides the status", func(t *testing.T, h host) {
			// A signal just as the command starts is followed by SIGTERM, in case it came too early.
			h.putFile("member", fmt.Sprintf(`trap '' TERM; trap 'echo "$1 got it" >&2; exit 7' %d
				echo "$1 ready" >&2; while :; do sleep 0.1; done`, s))
			holder := h.holdLock(name, "-c", fmt.Sprintf("trap : TERM %d; sh member left | sh member right", s))
			holder.await("left ready")
			holder.await("right ready")
			holder.signal(s)
			r := holder.wait()
			require.Equal(t, 7, r.status, r.stderr)
			require.Equal(t, 2, strings.Count(r.stderr, "got it"), r.stderr)
			require.Equal(t, "free", h.lockRow(name)["state"])
		})
	}

	promise("when the command dies of a signal, dblock releases and does too", func(t *testing.T, h host) {
		holder := h.holdLock("fatal", "-c", untilLetGo)
		holder.signal(unix.SIGTERM)
		holder.requireDeathBy(unix.SIGTERM)
		require.Equal(t, []string{"failed killed by SIGTERM"}, h.runsOf("fatal", "outcome", "detail"))
	})

	promise("a waiter dies of the signal, so that its script stops too", func(t *testing.T, h host) {
		h.db.Run("CALL proc_dm_pause('job', 'waiter', 'upgrade')")
		waiter := h.startHeld("waiter", "--wait", "-v", "--", "true")
		waiter.await("waiting")
		waiter.signal(unix.SIGINT)
		waiter.requireDeathBy(unix.SIGINT)
	})

	promise("a pipeline dies when dblock is killed", func(t *testing.T, h host) {
		h.putFile("member", `trap '' TERM HUP PIPE; echo "$1 ready $$." >&2; exec sleep 600`)
		holder := h.holdLock("killed", "--ttl", "1h", "-c", "sh member left | sh member right")
		holder.await("left ready")
		holder.await("right ready")
		holder.signal(unix.SIGKILL)
		awaitPIDsGone(t, holder.readyPIDs())
	})

	promise("the command reads the terminal, and Ctrl-C ends it and its script", func(t *testing.T, h host) {
		self := h.command().Path
		script := exec.Command("env", "--default-signal", "bash", "-c",
			`"$0" run terminal -c 'read a </dev/tty; echo "got $a"; read a'; echo carried on`, self)
		script.Dir, script.Env = h.dir, h.env
		terminal, err := pty.Start(script)
		require.NoError(t, err)
		var screen output
		shell := heldRun{running: &running{Cmd: script, t: t, exited: make(chan struct{})}}
		go func() {
			defer close(shell.exited)
			_, _ = io.Copy(&screen, terminal) // until nobody has the terminal open
			_ = script.Wait()
		}()
		t.Cleanup(func() { _, _ = script.Process.Kill(), terminal.Close() })

		_, err = terminal.WriteString("hello\n")
		require.NoError(t, err)
		require.Eventually(t, func() bool { return strings.Contains(screen.String(), "got hello") }, patience, 5*time.Millisecond, &screen)
		_, err = terminal.WriteString("\x03")
		require.NoError(t, err)
		shell.requireDeathBy(unix.SIGINT)
		require.NotContains(t, screen.String(), "carried on")
		require.Equal(t, []string{"failed killed by SIGINT"}, h.runsOf("terminal", "outcome", "detail"))
	})
}

//go:build linux

package main

import (
	"bytes"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestRunLosesItsLease(t *testing.T) {
	promise := promisesOn(t, testdb.Migrated)
	const deaf = "trap '' TERM; " + untilLetGo

	// succeed waits for the lock, and then looks whether the holder's command is still there.
	succeed := func(h host, name string, holder heldRun) {
		require.Equal(h.t, "alone\n", h.ok("run", name, "--wait", "-c", lookFor(holder)))
	}
	requireLost := func(t *testing.T, r result, how string) {
		t.Helper()
		require.Equal(t, exitFailure, r.status, r.stderr)
		require.Contains(t, r.stderr, "the lock was lost")
		require.Contains(t, r.stderr, how)
	}

	promise("without the database, the command is gone before a successor starts", func(t *testing.T, h host) {
		proxy := h.db.Proxy()
		holder := h.on(proxy.Database).holdLock("cut", "--ttl", "4s", "--kill-after", "1h", "-c", deaf)
		proxy.SetRule(func([]byte) testdb.Fault { return testdb.LoseRequest })
		succeed(h, "cut", holder)
		proxy.SetRule(nil)
		requireLost(t, holder.wait(), "killed by SIGKILL")
		require.Equal(t, []string{"abandoned", "succeeded"}, h.runsOf("cut", "outcome"))
	})

	promise("with dblock stopped, the command is gone before a successor starts", func(t *testing.T, h host) {
		holder := h.holdLock("stopped", "--ttl", "4s", "-c", deaf)
		holder.signal(syscall.SIGSTOP)
		succeed(h, "stopped", holder)
		holder.signal(syscall.SIGCONT)
		requireLost(t, holder.wait(), "killed by SIGKILL")
	})

	for status, recorded := range map[int]string{0: "succeeded NULL", 3: "failed exit status 3"} {
		promise("a command that ends while dblock is stopped has "+recorded, func(t *testing.T, h host) {
			name := fmt.Sprint("own", status)
			holder := h.holdLock(name, "--ttl", "4s", "--timeout", "3s", "-c", fmt.Sprint(untilLetGo, "; exit ", status))
			holder.signal(syscall.SIGSTOP)
			_, err := holder.stdin.WriteString("\n")
			require.NoError(t, err)
			h.awaitState(name, "expired")
			holder.signal(syscall.SIGCONT)
			r := holder.wait()
			require.Equal(t, result{status, r.stdout, ""}, r)
			require.Equal(t, []string{recorded}, h.runsOf(name, "outcome", "detail"))
		})
	}

	promise("with --on-lost=continue a cancel gets through after a stall", func(t *testing.T, h host) {
		holder := h.holdLock("stalled", "--ttl", "2s", "--on-lost=continue", "-c", untilLetGo)
		holder.signal(syscall.SIGSTOP)
		h.awaitState("stalled", "expired")
		holder.signal(syscall.SIGCONT)
		h.awaitState("stalled", "held")
		h.db.Run("CALL proc_dm_cancel('job', 'stalled', 'ann')")
		require.Equal(t, 143, holder.wait().status)
	})

	for how, line := range map[string]string{"SIGTERM": untilLetGo, "SIGKILL": deaf} {
		promise("a forced unlock ends the command with "+how, func(t *testing.T, h host) {
			holder := h.holdLock(how, "--ttl", "4s", "--kill-after", "1h", "-c", line)
			h.db.Run("CALL proc_dm_force_unlock('job', ?)", how)
			requireLost(t, holder.wait(), "killed by "+how)
		})
	}

	promise("a forced unlock cuts short the grace after a timeout", func(t *testing.T, h host) {
		holder := h.holdLock("grace", "--ttl", "12s", "--timeout", "2s", "--kill-after", "1h", "-c",
			`trap 'echo warned' TERM; echo "ready $$."; while :; do read _; done`)
		holder.await("warned")
		expires := h.lockRow("grace").Int("expires_ms")
		h.db.Run("CALL proc_dm_force_unlock('job', 'grace')")
		requireLost(t, holder.wait(), "killed by SIGKILL")
		// The kill is due at 5.2 s, and the lease's own would be at 11.5 s.
		require.Less(t, h.lockRow("grace").Int("now_ms"), expires-600)
	})

	promise("--on-lost=continue lets the command finish", func(t *testing.T, h host) {
		holder := h.holdLock("continue", "--ttl", "2s", "--on-lost=continue", "-c", untilLetGo+"; echo finished")
		h.db.Run("CALL proc_dm_force_unlock('job', 'continue')")
		time.Sleep(2200 * time.Millisecond) // past the lease's end, for a signal that must not come
		r := holder.letGo()
		requireLost(t, r, "the command succeeded")
		require.Contains(t, r.stdout, "finished")
	})

	promise("a loss that only the release finds is reported", func(t *testing.T, h host) {
		holder := h.holdLock("late", "-c", untilLetGo+"; exit 3")
		h.db.Run("CALL proc_dm_force_unlock('job', 'late')")
		requireLost(t, holder.letGo(), "exit status 3")
	})

	promise("a loss is reported though the connection was cut as well", func(t *testing.T, h host) {
		proxy := h.db.Proxy()
		holder := h.on(proxy.Database).holdLock("both", "-c", untilLetGo)
		h.db.Run("CALL proc_dm_force_unlock('job', 'both')")
		proxy.Inject("proc_dm_end_run", testdb.LoseRequest)
		requireLost(t, holder.letGo(), "the command succeeded")
	})

	for onLost, line := range map[string]string{"stop": untilLetGo, "continue": deaf} {
		promise("a cancel stops the command with --on-lost="+onLost, func(t *testing.T, h host) {
			name := "cancel-" + onLost
			holder := h.holdLock(name, "--ttl", "4s", "--kill-after", "100ms", "--on-lost", onLost, "-c", line)
			h.db.Run("CALL proc_dm_cancel('job', ?, 'ann')", name)
			r := holder.wait()
			require.Equal(t, map[string]int{"stop": 143, "continue": 137}[onLost], r.status, r.stderr)
			require.Contains(t, r.stderr, "ann")
			require.Regexp(t, `^failed cancelled by ann: the command was stopped \(killed by \w+\)$`, h.runsOf(name, "outcome", "detail")[0])
			require.Equal(t, "free", h.lockRow(name)["state"])
		})
	}

	promise("a cancelled command keeps the lock until it ends, and may succeed even so", func(t *testing.T, h host) {
		holder := h.holdLock("finish", "--ttl", "4s", "--kill-after", "1h", "-c", `trap 'echo warned' TERM; echo ready; until read _; do :; done`)
		h.db.Run("CALL proc_dm_cancel('job', 'finish', 'ann')")
		holder.await("warned")
		require.Equal(t, "held", h.lockRow("finish")["state"])
		require.Zero(t, holder.letGo().status)
		require.Equal(t, []string{"succeeded"}, h.runsOf("finish", "outcome"))
	})

	promise("a success that cannot be recorded is dblock's failure", func(t *testing.T, h host) {
		account := h.db.As("EXECUTE")
		proxy := account.Proxy()
		holder := h.on(proxy.Database).holdLock("unrecorded", "--ttl", "6s", "-c", untilLetGo)
		h.db.Run("DROP USER " + account.Config.User)
		proxy.SetDown(true)
		proxy.SetDown(false)
		r := holder.letGo()
		require.Equal(t, exitFailure, r.status)
		require.Contains(t, r.stderr, "the command succeeded, but that may not be recorded")
	})

	promise("lost replies cost the command nothing", func(t *testing.T, h host) {
		proxy := h.db.Proxy()
		pending := map[string]bool{"proc_dm_begin_run": true, "proc_dm_end_run": true}
		proxy.SetRule(func(request []byte) testdb.Fault {
			for call := range pending {
				if bytes.Contains(request, []byte(call)) {
					delete(pending, call)
					return testdb.LoseReply
				}
			}
			return 0
		})
		require.Equal(t, result{stdout: "ran\n"}, h.on(proxy.Database).run("run", "replies", "--", "echo", "ran"))
		proxy.SetRule(nil)
		require.Empty(t, pending)
		require.Equal(t, []string{"succeeded"}, h.runsOf("replies", "outcome"))
	})
}

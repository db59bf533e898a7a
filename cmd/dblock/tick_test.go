//go:build linux

package main

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestRunOnceForATick(t *testing.T) {
	promise := promisesOn(t, testdb.Migrated)
	const (
		first, second = "1700000000000", "1700000060000"
		tell          = `echo "$DBLOCK_TICK $DBLOCK_ATTEMPT"`
	)
	// leaveUnfinished has the first tick fail, with one attempt left.
	leaveUnfinished := func(h host, id string) {
		token := h.db.Rows("CALL proc_dm_begin_run('job', ?, ?, 60000, NULL, NULL, 2)", id, first)[0]["token"]
		h.db.Run("CALL proc_dm_end_run('job', ?, ?, 'failed', NULL, NULL)", id, token)
	}

	promise("hosts that fire early and late by the database's clock share a tick", func(t *testing.T, h host) {
		tick := time.Date(2024, 7, 1, 0, 0, 0, 0, time.UTC) // two o'clock in Berlin
		at := func(offset time.Duration) result {
			clock := h.db.With(fmt.Sprint("timestamp=", tick.Add(offset).Unix()))
			return h.on(clock).run("run", "clock", "--schedule", "0 2 * * *", "--zone", "Europe/Berlin", "--held-exit-code", "75", "-c", tell)
		}
		require.Equal(t, result{stdout: fmt.Sprintln(tick.UnixMilli(), 1)}, at(-59*time.Second))
		require.Equal(t, result{status: 75}, at(time.Hour))
		require.Equal(t, result{stdout: fmt.Sprintln(tick.AddDate(0, 0, 1).UnixMilli(), 1)}, at(24*time.Hour))
	})

	promise("a timer that is late gets its own tick, unless that has begun", func(t *testing.T, h host) {
		h = h.on(h.db.With("timestamp=1700000075")) // 35 seconds past a minute
		for _, tick := range []string{"1700000040000", "1700000100000"} {
			require.Equal(t, tick+" 1\n", h.ok("run", "late", "--schedule", "* * * * *", "-c", tell))
		}
	})

	promise("a pod that is restarted within its lease reruns its tick, if it waits", func(t *testing.T, h host) {
		pod := []string{"pod", "--schedule", "@yearly", "--attempts", "3", "--ttl", "4s", "--wait", "2m", "-c"}
		killed := h.holdLock(append(pod, untilLetGo)...)
		killed.signal(syscall.SIGKILL)
		killed.wait()
		require.Equal(t, "2\n", h.ok(append(append([]string{"run"}, pod...), "echo $DBLOCK_ATTEMPT")...))
		require.Equal(t, []string{"abandoned", "succeeded"}, h.runsOf("pod", "outcome"))
	})

	promise("a host outside UTC must give the zone, if that would matter", func(t *testing.T, h host) {
		h.db.Run("CALL proc_dm_pause('job', 'zone', 'nothing need run')")
		h = h.with("TZ=America/New_York")
		h.fails("--zone", "run", "zone", "--schedule", "25 7,8 * * *", "--", "true")
		require.Equal(t, result{}, h.run("run", "zone", "--schedule", "25 7,8 * * *", "--zone", "UTC", "--", "true"))
		require.Equal(t, result{}, h.run("run", "zone", "--schedule", "*/5 * * * *", "--", "true"))
		require.Equal(t, result{}, h.run("run", "zone", "--schedule", "CRON_TZ=Asia/Tokyo 0 2 * * *", "--", "true"))
	})

	promise("a schedule that has not begun runs nothing", func(_ *testing.T, h host) {
		h.fails("its first tick is 2099-01-01T00:00:00Z", "run", "future", "--schedule", "0 0 0 1 1 ? 2099", "--", "true")
	})

	promise("a tick that is done is a refusal, however it is written", func(t *testing.T, h host) {
		require.Equal(t, second+" 1\n", h.ok("run", "done", "--tick", "2023-11-14T23:14:20+01:00", "-c", tell))
		require.Equal(t, result{}, h.run("run", "done", "--tick", second, "--wait", "-c", tell))
		require.Equal(t, result{75, "", "dblock: the tick is done: \"job/done\"\n"},
			h.run("run", "done", "--tick", "2023-11-14 22:14:20Z", "-v", "--held-exit-code", "75", "-c", tell))
	})

	promise("a failed tick is exhausted until --attempts lets a retry through", func(t *testing.T, h host) {
		require.Equal(t, result{status: 3}, h.run("run", "retry", "--tick", first, "-c", "exit 3"))
		r := h.run("run", "retry", "--tick", first, "--held-exit-code", "75", "-c", tell)
		require.Equal(t, result{1, "", r.stderr}, r)
		require.Contains(t, r.stderr, "exhausted")
		require.Equal(t, first+" 2\n", h.ok("run", "retry", "--tick", first, "--attempts", "2", "-c", tell))
		require.Equal(t, []string{first + " 1 failed", first + " 2 succeeded"}, h.runsOf("retry", "tick_ms", "attempt", "outcome"))
	})

	promise("a tick before the last is refused quietly only if it has succeeded", func(t *testing.T, h host) {
		const never, third = "1700000030000", "1700000120000"
		h.ok("run", "before", "--tick", first, "--", "true")
		require.Equal(t, 1, h.run("run", "before", "--tick", second, "--", "false").status)
		h.ok("run", "before", "--tick", third, "--", "true")

		require.Equal(t, result{}, h.run("run", "before", "--tick", first, "-c", tell))
		for tick, cure := range map[string]string{second: "--tick 2023-11-14T22:14:20Z --rerun runs it", never: "a run with no tick"} {
			r := h.run("run", "before", "--tick", tick, "--wait", "--held-exit-code", "75", "-c", tell)
			require.Equal(t, result{1, "", r.stderr}, r)
			require.Contains(t, r.stderr, cure)
		}
		h.fails("needs --rerun", "run", "before", "--tick", "last", "-c", tell)
		require.Equal(t, result{0, second + " 2\n", "dblock: the last unfinished tick is 2023-11-14T22:14:20Z (failed)\n"},
			h.run("run", "before", "--tick", "last", "--rerun", "-c", tell))
		require.Equal(t, result{}, h.run("run", "before", "--tick", second, "-c", tell))
		require.Equal(t, 1, h.run("run", "before", "--tick", "last", "--rerun", "-c", tell).status)
	})

	promise("a tick that was begun under another spelling is an error that names both", func(t *testing.T, h host) {
		h.ok("run", "order/aB", "--tick", first, "--", "true")
		r := h.run("run", "order/Ab", "--tick", first, "--wait", "-c", tell)
		require.Equal(t, result{exitFailure, "", r.stderr}, r)
		require.Regexp(t, "order/aB.*order/Ab", r.stderr)
	})

	promise("an unfinished tick goes first, and its failure is told", func(t *testing.T, h host) {
		leaveUnfinished(h, "earlier")
		require.Equal(t, result{0, first + " 2\n" + second + " 1\n", "dblock: the earlier tick 2023-11-14T22:13:20Z failed: exit status 1\n"},
			h.run("run", "earlier", "--tick", second, "-c", tell+"; test $DBLOCK_ATTEMPT = 1"))
	})

	promise("the hold of an unfinished tick does not cost the next", func(t *testing.T, h host) {
		leaveUnfinished(h, "hold")
		require.Equal(t, first+" 2\n"+second+" 1\n", h.ok("run", "hold", "--tick", second, "--min-hold", "1500ms", "-c", tell))
	})

	promise("nothing more starts after a signal", func(t *testing.T, h host) {
		leaveUnfinished(h, "signal")
		holder := h.holdLock("signal", "--tick", second, "-c", untilLetGo)
		holder.signal(syscall.SIGTERM)
		holder.requireDeathBy(syscall.SIGTERM)
		require.Equal(t, []string{first, first}, h.runsOf("signal", "tick_ms"))
	})

	promise("nothing more starts after a forced unlock", func(t *testing.T, h host) {
		leaveUnfinished(h, "forced")
		holder := h.holdLock("forced", "--tick", second, "-c", "test $DBLOCK_ATTEMPT = 1 || { "+untilLetGo+"; }")
		h.db.Run("CALL proc_dm_force_unlock('job', 'forced')")
		require.Equal(t, exitFailure, holder.letGo().status)
		require.Equal(t, []string{first, first}, h.runsOf("forced", "tick_ms"))
	})
}

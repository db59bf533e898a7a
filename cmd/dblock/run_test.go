//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestRunWrapsACommand(t *testing.T) {
	promise := promisesOn(t, testdb.Migrated)

	promise("streams, arguments and exit status pass through", func(t *testing.T, h host) {
		cmd := h.command("run", "pass", "--", "sh", "-c", `cat; printf '[%s]' "$@" >&2; exit 3`, "sh", "--wait", "5s", "", "a b", "--help")
		cmd.Stdin = strings.NewReader("in\x00\xffput")
		require.Equal(t, result{3, "in\x00\xffput", "[--wait][5s][][a b][--help]"}, h.launch(cmd).wait())
		require.Equal(t, "free", h.lockRow("pass")["state"])
	})

	promise("every run is recorded, with its status", func(t *testing.T, h host) {
		h.putFile("text", "")
		require.Equal(t, result{}, h.run("run", "record", "--owner", "web-1", "--", "true"))
		require.Equal(t, result{status: 137}, h.run("run", "record", "-c", "kill -9 $$"))
		require.Equal(t, result{126, "", "dblock: ./text: cannot execute: permission denied\n"}, h.run("run", "record", "--", "./text"))
		require.Equal(t, result{127, "", "dblock: absent: command not found\n"}, h.run("run", "record", "--", "absent"))
		require.Equal(t, []string{
			"succeeded NULL", "failed killed by SIGKILL", "failed ./text: cannot execute: permission denied", "failed absent: command not found",
		}, h.runsOf("record", "outcome", "detail"))
		require.Equal(t, "web-1", h.runsOf("record", "owner")[0])
	})

	promise("a first word that is no program's name may be a secret, and is not recorded", func(t *testing.T, h host) {
		for _, word := range []string{"PASSWORD=hunter2", "mysql -phunter2", "https://ann:hunter2@example.com/", "-phunter2"} {
			r := h.run("run", "word", "--record-output", "--", word, "true")
			require.Equal(t, 127, r.status)
			require.Regexp(t, "command not found.* -c", r.stderr)
		}
		require.NotContains(t, strings.Join(h.runsOf("word", "detail"), " "), "hunter2")
	})

	promise("a name splits at its first slash, and the command is told", func(t *testing.T, h host) {
		const line = `echo "$DBLOCK_TYPE|$DBLOCK_ID|$DBLOCK_TICK$DBLOCK_TRIGGERED|$DBLOCK_ATTEMPT|$KEPT|$DBLOCK_TOKEN"`
		h = h.with("KEPT=kept", "DBLOCK_TICK=1", "DBLOCK_TRIGGERED=1", "DBLOCK_TOKEN=1") // as under another dblock
		for name, want := range map[string]string{"bare": "job|bare", "räp 🌍/a/b": "räp 🌍|a/b"} {
			printed := h.ok("run", name, "-c", line)
			kind, id, _ := strings.Cut(want, "|")
			token := h.db.Value("SELECT token FROM config_log_quartz WHERE target_type = ? AND target_id = ?", kind, id)
			require.Equal(t, want+"||1|kept|"+token+"\n", printed)
		}
	})

	promise("the DSN is not handed on", func(t *testing.T, h host) {
		for _, flags := range [][]string{nil, {"--dsn", h.db.DSN()}, {"--dsn-file", h.putFile("dsn", h.db.DSN())}} {
			env := h.ok(append(flags, "run", "secret", "--", "env")...)
			require.Contains(t, env, "DBLOCK_ID=secret")
			require.NotContains(t, env, h.db.Config.DBName)
		}
	})

	promise("an account with only EXECUTE is enough", func(t *testing.T, h host) {
		require.Equal(t, "ran\n", h.on(h.db.As("EXECUTE")).ok("run", "execute", "--schedule", "@yearly", "--", "echo", "ran"))
	})

	promise("it takes leave of the server, which would log an aborted connection", func(t *testing.T, h host) {
		proxy := h.db.Proxy()
		quit := proxy.Inject("\x01\x00\x00\x00\x01", 0)
		h.on(proxy.Database).ok("run", "leave", "--", "true")
		select {
		case <-quit:
		case <-time.After(patience):
			t.Fatal("no COM_QUIT came")
		}
	})

	promise("a timeout stops the command and exits 124", func(t *testing.T, h host) {
		r := h.run("run", "timeout", "--timeout", "50ms", "--", "sleep", "100")
		require.Equal(t, result{124, "", "dblock: timed out after 50ms: the command was stopped (killed by SIGTERM)\n"}, r)
		require.Equal(t, []string{"failed"}, h.runsOf("timeout", "outcome"))
		require.Equal(t, "free", h.lockRow("timeout")["state"])
	})

	promise("a timeout keeps the lock until a descendant in another group is gone", func(t *testing.T, h host) {
		h.putFile("deaf", "trap '' TERM; echo ready $$.; exec sleep 600")
		holder := h.holdLock("stray", "--timeout", "2s", "--kill-after", "200ms", "-c", "timeout 600 sh deaf; true")
		require.Equal(t, "alone\n", h.ok("run", "stray", "--wait", "-c", lookFor(holder)))
		require.Equal(t, 124, holder.wait().status)
	})

	promise("a command that ignores its timeout is killed", func(t *testing.T, h host) {
		r := h.holdLock("stubborn", "--timeout", "2s", "--kill-after", "50ms", "-c", "trap '' TERM; "+untilLetGo).wait()
		require.Equal(t, 124, r.status)
		require.Contains(t, r.stderr, "killed by SIGKILL")
	})

	promise("a closed pipe for messages does not cost the release", func(t *testing.T, h host) {
		read, write, err := os.Pipe()
		require.NoError(t, err)
		cmd := h.command("run", "pipe", "--verbose", "--", "true")
		cmd.Stderr = write
		require.NoError(t, read.Close())
		require.NoError(t, cmd.Run())
		require.NoError(t, write.Close())
		require.Equal(t, []string{"succeeded"}, h.runsOf("pipe", "outcome"))
	})
}

func TestRunKeepsOthersOut(t *testing.T) {
	promise := promisesOn(t, testdb.Migrated)

	promise("of three racers one runs", func(t *testing.T, h host) {
		var racers []heldRun
		var quiet atomic.Int32
		for range 3 {
			racer := h.startHeld("race", "-c", "echo ran >> log; "+untilLetGo)
			racers = append(racers, racer)
			go func() { <-racer.exited; quiet.Add(1) }()
		}
		require.Eventually(t, func() bool { return quiet.Load() == 2 }, patience, 5*time.Millisecond)
		for _, racer := range racers {
			r := racer.letGo()
			require.Equal(t, result{stdout: r.stdout}, r)
		}
		log, err := os.ReadFile(filepath.Join(h.dir, "log"))
		require.NoError(t, err)
		require.Equal(t, "ran\n", string(log))
	})

	promise("a refusal is quiet unless asked otherwise", func(t *testing.T, h host) {
		h.db.Run("CALL proc_dm_acquire('job', 'held', 600000, 'web-1', NULL)")
		require.Equal(t, result{}, h.run("run", "held", "-c", "echo ran > log"))
		require.NoFileExists(t, filepath.Join(h.dir, "log"))
		r := h.run("run", "held", "--held-exit-code", "75", "--verbose", "--", "echo", "ran")
		require.Equal(t, result{75, "", r.stderr}, r)
		require.Contains(t, r.stderr, `dblock: the lock is held: "job/held", by "web-1", for another `)
		require.Empty(t, h.runsOf("held"))
	})

	promise("paused is a refusal, and a waiter runs on resume", func(t *testing.T, h host) {
		h.db.Run("CALL proc_dm_pause('job', 'paused', 'upgrade')")
		require.Equal(t, result{status: 75}, h.run("run", "paused", "--held-exit-code=75", "--", "echo", "ran"))
		waiter := h.start("run", "-v", "--wait", "paused", "--", "echo", "ran")
		waiter.await(`the lock is paused: "job/paused": waiting`)
		h.db.Run("CALL proc_dm_resume('job', 'paused')")
		require.Equal(t, "ran\n", waiter.wait().stdout)
	})

	promise("a waiter runs after the holder, or is refused when its time is up", func(t *testing.T, h host) {
		holder := h.holdLock("wait", "-c", untilLetGo+"; echo first > log")
		require.Equal(t, result{status: 75}, h.run("run", "--wait", "100ms", "wait", "--held-exit-code", "75", "--", "echo", "ran"))
		waiter := h.start("run", "wait", "--wait=1h", "-v", "--", "cat", "log")
		waiter.await("waiting")
		require.Zero(t, holder.letGo().status)
		require.Equal(t, "first\n", waiter.wait().stdout)
	})

	promise("a minimum hold outlasts the command", func(t *testing.T, h host) {
		h.ok("run", "hold", "--min-hold", "1h", "--", "true")
		lock := h.lockRow("hold")
		require.Equal(t, "held", lock["state"])
		require.Equal(t, time.Hour.Milliseconds(), lock.Int("expires_ms")-lock.Int("since_ms"))
	})

	promise("a command keeps the lock past its time to live", func(t *testing.T, h host) {
		holder := h.holdLock("long", "--ttl", "4s", "-c", untilLetGo)
		require.Eventually(t, func() bool {
			lock := h.lockRow("long")
			return lock.Int("now_ms") > lock.Int("since_ms")+4100
		}, patience, 200*time.Millisecond)
		lock := h.lockRow("long")
		require.Equal(t, "held", lock["state"])
		require.LessOrEqual(t, lock.Int("expires_ms")-lock.Int("now_ms"), int64(4000))
		require.Zero(t, holder.letGo().status)
	})
}

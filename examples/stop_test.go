//go:build examples

package examples

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// awaitEnd waits until the program and all that it started have closed their output.
func (p *program) awaitEnd() {
	p.t.Helper()
	p.await("the program has ended", func() bool {
		select {
		case _, open := <-p.out:
			return !open
		default:
			return false
		}
	})
}

// interruptAt interrupts a driver when it first calls procedure, and applies fault to that call.
func (s *site) interruptAt(language, procedure string, fault testdb.Fault) *program {
	proxy := s.proxy()
	p := s.driver(language, "tick")
	var once sync.Once
	proxy.SetRule(func(request []byte) (applied testdb.Fault) {
		if bytes.Contains(request, []byte(procedure)) {
			once.Do(func() {
				p.interrupt()
				applied = fault
			})
		}
		return applied
	})
	return p
}

// stopsAndKeepsTheLockUntilThen has stop tell a run to stop, which then fails, or succeeds even so.
func stopsAndKeepsTheLockUntilThen(t *testing.T, cause string, stop func(*program)) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.ttl = 8 * time.Second
		for i, end := range []struct{ step, answer, outcome string }{{"throw", cause, "failed"}, {"return", "ran", "succeeded"}} {
			p := s.driver(language, "tick")
			p.enter(tick + int64(i))
			require.Equal(t, "watching", p.ask("linger"))
			stop(p)
			require.Equal(t, "stopped", p.next())
			p.awaitRenewal()
			p.awaitRenewal() // the first may have been planned before the stop
			require.Equal(t, end.answer, p.ask(end.step))
			require.Equal(t, "released", s.lock()["grant_state"])
			require.Equal(t, end.outcome, s.lock()["run_outcome"])
		}
	})
}

func TestInterruptedWorkStopsAndKeepsTheLockUntilThen(t *testing.T) {
	stopsAndKeepsTheLockUntilThen(t, "interrupted", (*program).interrupt)
}

func TestCancelledWorkStopsAndKeepsTheLockUntilThen(t *testing.T) {
	stopsAndKeepsTheLockUntilThen(t, "cancelled by Zoë at ops", func(p *program) {
		require.Equal(p.t, "cancelled", p.Rows("CALL proc_dm_cancel('report', 'daily', 'Zoë at ops')")[0]["status"])
	})
}

func TestInterruptDoesNotCutTheReleaseShort(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		p := s.interruptAt(language, "proc_dm_end_run", testdb.LoseRequest)
		p.enter(tick)
		require.Contains(t, []string{"ran", "interrupted"}, p.ask("return"))
		require.Equal(t, "released", s.lock()["grant_state"])
		require.Equal(t, "succeeded", s.lock()["run_outcome"])
	})
}

// requireFirstAttempt checks that the tick can still be run, as if nobody had asked for it.
func (s *site) requireFirstAttempt() {
	s.t.Helper()
	row := s.Rows("CALL proc_dm_begin_run('report', 'daily', ?, 60000, NULL, NULL, 1)", tick)[0]
	require.Equal(s.t, "acquired", row["status"])
	require.Equal(s.t, "1", row["attempt"])
}

func TestClaimThatIsInterruptedCostsNoAttempt(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.timeout = 4 * time.Second // long enough for the signal to be handled
		require.Equal(t, "interrupted", s.interruptAt(language, "proc_dm_begin_run", testdb.Silence).try(tick))
		s.requireFirstAttempt()
	})
}

func TestClaimThatGetsNoAnswerCostsNoAttempt(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.proxy().SetRule(func(request []byte) testdb.Fault {
			if bytes.Contains(request, []byte("proc_dm_begin_run")) {
				return testdb.LoseReply
			}
			return 0
		})
		require.Regexp(t, "^(error|exit 69|Connection lost)", s.driver(language, "tick").try(tick))
		s.requireFirstAttempt()
	})
}

func TestReportProgramsReleaseOnASignal(t *testing.T) {
	each(t, []string{"python", "php", "node", "shell"}, func(t *testing.T, s *site, language string) {
		blocker := s.Session("LOCK TABLES reports WRITE")
		p := s.start(reportPrograms[language])
		s.await("the work waits for the table", func() bool {
			return len(s.Rows(`SELECT 1 FROM information_schema.processlist
				WHERE db = DATABASE() AND info LIKE 'INSERT INTO reports%'`)) > 0
		})
		p.interrupt()
		blocker.Run("UNLOCK TABLES")
		p.awaitEnd()
		require.Equal(t, "released", s.lock()["grant_state"])
	})
}

func TestShellScriptStopsAWholePipelineOnASignal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start([]string{"shell/with-lock.sh", "report", "daily", "sh", "-c", `sleep 600 | cat & kill "$PPID"; wait`}).awaitEnd()
	require.Equal(t, "released", s.lock()["grant_state"])
}

func TestShellScriptKillsAStubbornCommandOnASecondSignal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := s.start([]string{"shell/with-lock.sh", "report", "daily", "sh", "-c",
		`trap 'echo deaf' TERM; echo working; while :; do sleep 0.05; done`})
	require.Equal(t, "working", p.next())
	p.interrupt()
	require.Equal(t, "deaf", p.next())
	p.interrupt()
	p.awaitEnd()
	require.Equal(t, "released", s.lock()["grant_state"])
}

// timeout(1) puts its child in a process group of its own.
func TestShellScriptsCommandNeverOutlivesTheLock(t *testing.T) {
	stops := map[string]func(pid int) error{
		"SIGTERM":              func(pid int) error { return syscall.Kill(pid, syscall.SIGTERM) },
		"SIGKILL":              func(pid int) error { return syscall.Kill(pid, syscall.SIGKILL) },
		"SIGKILL to the group": func(pid int) error { return syscall.Kill(-pid, syscall.SIGKILL) },
		"SIGSTOP to the group": func(pid int) error { return syscall.Kill(-pid, syscall.SIGSTOP) },
	}
	each(t, slices.Collect(maps.Keys(stops)), func(t *testing.T, s *site, stop string) {
		ttl := "600000"
		if stop == "SIGSTOP to the group" { // the lease must run out
			ttl = "5000"
		}
		p := s.start([]string{"shell/with-lock.sh", "-l", ttl, "report", "daily",
			"sh", "-c", `timeout 150 sh -c 'echo $$; exec sleep 150'; true`})
		stat := "/proc/" + p.next() + "/stat"
		require.FileExists(t, stat)
		require.NoError(t, stops[stop](p.pid))
		s.await("the command has gone", func() bool {
			text, err := os.ReadFile(stat)
			return err != nil || bytes.Contains(text, []byte(") Z "))
		})
	})
}

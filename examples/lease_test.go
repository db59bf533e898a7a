//go:build examples

package examples

import (
	"bytes"
	"fmt"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestLockIsReleasedOnEveryPathAndRefusedWhileHeld(t *testing.T) {
	each(t, append([]string{"classic"}, languages...), func(t *testing.T, s *site, language string) {
		order := "hold"
		if language == "classic" {
			language, order = "java", "classic"
		}
		p := s.driver(language, order)
		for step, answer := range map[string]string{"return": "ran", "throw": "thrown"} {
			p.enter(0)
			require.Equal(t, "current", s.lock()["grant_state"])
			require.Equal(t, answer, p.ask(step))
			require.Equal(t, "released", s.lock()["grant_state"])
		}

		_, err := dblock.New(s.DB).Acquire(t.Context(), s.key, dblock.WithTTL(time.Hour))
		require.NoError(t, err)
		require.Equal(t, "refused", p.try(0))
		require.Equal(t, "current", s.lock()["grant_state"])
	})
}

func TestMinimumHoldOutlastsTheWork(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		p := s.driver(language, "hold-an-hour")
		for _, steps := range [][]string{{"return"}, {"finish", "return"}} {
			p.enter(0)
			for _, step := range steps {
				p.ask(step)
			}
			require.Equal(t, "released", s.lock()["grant_state"])
			require.Equal(t, "60", s.Value("SELECT TIMESTAMPDIFF(MINUTE, granted_at, expires_at) FROM config_log_quartz"))
			require.Equal(t, "refused", p.try(0))
			s.forceUnlock()
		}
	})
}

func TestFormerHolderCommitsNothingAndIsTold(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		p := s.driver(language, "hold")
		for step, answer := range map[string]string{"write": "error 31004", "finish": "error 31004", "return": "lost"} {
			p.enter(0)
			s.forceUnlock()
			successor, err := dblock.New(s.DB).Acquire(t.Context(), s.key)
			require.NoError(t, err)
			require.Equal(t, answer, p.ask(step))
			require.Equal(t, "current", s.lock()["grant_state"])
			require.NoError(t, successor.Release(t.Context()))
		}
		require.Equal(t, "0", s.reports())
	})
}

func TestLongWorkIsRenewedUntilTheLeaseIsTakenAway(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.ttl = 8 * time.Second
		p := s.driver(language, "hold")
		p.enter(0)
		require.Equal(t, "watching", p.ask("watch"))
		s.await("the lease has outlived its first term", func() bool {
			require.Empty(t, p.out, "the work was stopped")
			return s.Value(`SELECT UTC_TIMESTAMP(6) BETWEEN granted_at + INTERVAL 8 SECOND AND expires_at
				FROM config_log_quartz`) == "1"
		})
		s.forceUnlock()
		require.Equal(t, "stopped", p.next())
		require.Equal(t, "lost", p.next())
	})
}

func TestWorkIsStoppedWhenRenewalsGetNoAnswer(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.ttl = 4 * time.Second
		if language == "php" { // it renews between steps, so only its timeout ends the wait
			s.timeout = 2 * time.Second
		}
		proxy := s.proxy()
		p := s.driver(language, "hold")
		p.enter(0)
		require.Equal(t, "watching", p.ask("watch"))
		proxy.SetRule(func(request []byte) testdb.Fault {
			if bytes.Contains(request, []byte("proc_dm_renew")) {
				return testdb.Silence
			}
			return 0
		})
		require.Equal(t, "stopped", p.next())
		require.Equal(t, "lost", p.next())
	})
}

func TestWorkOutlivesARenewalThatFails(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.ttl = 24 * time.Second
		proxy := s.proxy()
		p := s.driver(language, "hold")
		p.enter(0) // a program's first call is slow, and would use up the lease
		require.Equal(t, "ran", p.ask("return"))
		var renewals atomic.Int32
		proxy.SetRule(func(request []byte) testdb.Fault {
			// A call is tried three times before it fails.
			if bytes.Contains(request, []byte("proc_dm_renew")) && renewals.Add(1) <= 3 {
				return testdb.LoseRequest
			}
			return 0
		})
		p.enter(0)
		require.Equal(t, "watching", p.ask("watch"))
		p.awaitRenewal()
	})
}

func TestLeaseIsCountedFromTheRequest(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.ttl = 2 * time.Second
		var renewed atomic.Bool
		s.proxy().SetRule(func(request []byte) testdb.Fault {
			if bytes.Contains(request, []byte("proc_dm_acquire")) {
				time.Sleep(s.ttl) // the client cannot tell a slow request from a slow reply
			} else if bytes.Contains(request, []byte("proc_dm_renew")) {
				renewed.Store(true)
			}
			return 0
		})
		s.driver(language, "hold").try(0)
		require.True(t, renewed.Load(), "the work began on a lease that may have run out")
	})
}

func TestTickRunsOnceAndAnUnfinishedOneGoesFirst(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		earlier := s.Rows("CALL proc_dm_begin_run('report', 'daily', 1700000000000, 60000, NULL, NULL, 2)")[0]
		s.Run("CALL proc_dm_end_run('report', 'daily', ?, 'failed', NULL, NULL)", earlier.Int("token"))

		p := s.driver(language, "tick")
		_, tick := p.enter(1700000030000)
		require.Equal(t, "1700000000000", tick)
		p.send("return")
		_, tick = p.working()
		require.Equal(t, "1700000030000", tick)
		require.Equal(t, "ran", p.ask("return"))
		require.Equal(t, "succeeded", s.lock()["run_outcome"])
		require.Equal(t, "refused", p.try(1700000030000))

		p.enter(1700000060000)
		require.Equal(t, "thrown", p.ask("throw"))
		require.Equal(t, "failed", s.lock()["run_outcome"])
		require.Equal(t, "refused", p.try(1700000060000))
	})
}

func TestEarlierTickIsAPlainRefusalOnlyIfItSucceeded(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		for i, outcome := range []string{"succeeded", "failed", "succeeded"} {
			run := s.Rows("CALL proc_dm_begin_run('report', 'daily', ?, 60000, NULL, NULL, 1)", tick+int64(i)*1000)[0]
			s.Run("CALL proc_dm_end_run('report', 'daily', ?, ?, NULL, NULL)", run.Int("token"), outcome)
		}
		p := s.driver(language, "tick")
		require.Equal(t, "refused", p.try(tick))
		require.Contains(t, p.try(tick+1000), "a later tick has begun", "it failed")
		require.Contains(t, p.try(tick+1500), "a later tick has begun", "it never ran")
	})
}

func TestSchemaThatIsTooOldIsToldToMigrateBeforeAnyWork(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.Run("DROP PROCEDURE proc_dm_hand_back") // as in version 2
		require.Contains(t, s.driver(language, "tick").try(tick), `run "dblock migrate up"`)
		require.Empty(t, s.Rows("SELECT * FROM config_log_quartz"))
	})
}

func TestSuccessOutlastsAShortOutage(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		var tries atomic.Int32
		s.proxy().SetRule(func(request []byte) testdb.Fault {
			if bytes.Contains(request, []byte("proc_dm_end_run")) && tries.Add(1) <= 7 {
				return testdb.LoseRequest
			}
			return 0
		})
		p := s.driver(language, "tick")
		p.enter(tick)
		require.Equal(t, "ran", p.ask("return"))
		require.Equal(t, "succeeded", s.lock()["run_outcome"])
	})
}

func TestClassicLockRepeatsACallThatWasRolledBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Run(`CREATE TRIGGER deadlock BEFORE UPDATE ON config_log_quartz FOR EACH ROW BEGIN
		SET @failed = @failed IS NOT TRUE;
		IF @failed THEN SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213; END IF;
	END`)
	p := s.driver("java", "classic")
	p.enter(0)
	require.Equal(t, "ran", p.ask("return"))
	require.Equal(t, "released", s.lock()["grant_state"])
}

func TestDatabaseFailureNeverLooksLikeARefusal(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.Run("DROP PROCEDURE proc_dm_acquire")
		require.Contains(t, []string{"error 1305", "exit 69"}, s.driver(language, "hold").try(0))
	})
}

var reportPrograms = map[string][]string{
	"python": {"/usr/bin/python3", "python/report.py"},
	"php":    {"php", "php/report.php"},
	"node":   {"node", "node/report.mjs"},
	"shell":  {"shell/report.sh"},
}

func TestReportProgramsWriteUnderTheLockAndOnceAnHour(t *testing.T) {
	each(t, []string{"python", "php", "node", "shell"}, func(t *testing.T, s *site, language string) {
		report := func() {
			cmd := exec.CommandContext(t.Context(), reportPrograms[language][0], reportPrograms[language][1:]...)
			cmd.Env = s.environment()
			out, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", out)
		}
		report()
		s.Run("CALL proc_dm_acquire('report', 'daily', 600000, NULL, NULL)")
		report()
		require.Equal(t, "1", s.Value("SELECT COUNT(*) FROM reports WHERE tick_ms IS NULL"))
		// The hour may have turned between the two.
		require.Equal(t, "1", s.Value(`SELECT MAX(n) FROM
			(SELECT COUNT(*) AS n FROM reports WHERE tick_ms % 3600000 = 0 GROUP BY tick_ms) AS hours`))
	})
}

func TestMonitorsCheckPassesOnlyAfterARecentSuccess(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	passes := func() bool {
		cmd := exec.CommandContext(t.Context(), "shell/check-report.sh")
		cmd.Env = s.environment()
		return cmd.Run() == nil
	}
	run := func(ago time.Duration, outcome string) {
		session := s.Session(fmt.Sprint("SET timestamp = ", time.Now().Add(-ago).Unix()))
		grant := session.Row("CALL proc_dm_begin_run('report', 'hourly', UNIX_TIMESTAMP() * 1000, 1000, NULL, NULL, 1)")
		session.Run("CALL proc_dm_end_run('report', 'hourly', ?, ?, NULL, NULL)", grant.Int("token"), outcome)
	}
	require.False(t, passes(), "it has never run")
	run(4*time.Hour, "failed")
	require.False(t, passes(), "it has never succeeded")
	run(3*time.Hour, "succeeded")
	run(90*time.Minute, "failed")
	require.False(t, passes(), "its last success is too old")
	run(time.Hour, "succeeded")
	require.True(t, passes())
}

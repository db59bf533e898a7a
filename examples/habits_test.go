//go:build examples

package examples

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// habits lists "language/habit" for every habit that a language's driver can have.
func habits() (pairs []string) {
	for _, language := range languages {
		for _, habit := range []string{"autocommit-off", "prepared", "latin1", "zone"} {
			if habit != "prepared" || slices.Contains([]string{"java", "php", "node"}, language) {
				pairs = append(pairs, language+"/"+habit)
			}
		}
	}
	return pairs
}

func TestExamplesKeepNamesAndTokensExactUnderEveryHabit(t *testing.T) {
	each(t, habits(), func(t *testing.T, s *site, pair string) {
		var language string
		language, s.habit, _ = strings.Cut(pair, "/")
		s.key.ID = "café 🔒 '\"\\ %s ?\t$(x) `y`;\n--"
		// The next token is the greatest whole number that a JavaScript number holds safely.
		s.Run("CALL proc_dm_acquire(?, ?, 1, NULL, NULL)", s.key.Type, s.key.ID)
		s.forceUnlock()
		s.Run("UPDATE config_log_quartz SET token = 9007199254740990")

		p := s.driver(language, "hold")
		token, _ := p.enter(0)
		require.Equal(t, "9007199254740991", token)
		require.Equal(t, "current", s.lock()["grant_state"])
		require.Equal(t, "ran", p.ask("write"))
		require.Equal(t, token, s.Value("SELECT token FROM reports"))
		require.Equal(t, "released", s.lock()["grant_state"])
	})
}

func TestFailureIsRecordedWithItsMessageUnderEveryHabit(t *testing.T) {
	each(t, habits(), func(t *testing.T, s *site, pair string) {
		var language string
		language, s.habit, _ = strings.Cut(pair, "/")
		s.key.ID = "café 🔒 '"
		p := s.driver(language, "tick")
		p.enter(tick)
		require.Equal(t, "thrown", p.ask("throw"))
		require.Equal(t, "failed", s.lock()["run_outcome"])
		message := "thrown\n" + s.key.ID
		if language == "shell" {
			message = "exit status 3"
		}
		require.Contains(t, s.lock()["run_detail"], message)

		p.enter(tick + 1)
		require.Equal(t, "finished", p.ask("finish"))
		require.Equal(t, "succeeded", s.lock()["run_outcome"])
		require.Equal(t, "ran", p.ask("return"))
	})
}

func TestBareCallsShareAConnectionUnderEveryHabit(t *testing.T) {
	each(t, habits(), func(t *testing.T, s *site, pair string) {
		var language string
		language, s.habit, _ = strings.Cut(pair, "/")
		const comStmtPrepare = 0x16
		var prepared atomic.Bool
		s.proxy().SetRule(func(request []byte) testdb.Fault {
			if bytes.Contains(request, []byte("CALL")) && request[4] == comStmtPrepare {
				prepared.Store(true)
			}
			return 0
		})
		require.Equal(t, "acquired held released", s.driver(language, "bare-lease").try(0))
		require.Equal(t, "released", s.lock()["grant_state"])
		require.Equal(t, s.habit == "prepared", prepared.Load())

		require.Equal(t, "ran", s.driver(language, "bare-classic").try(0))
		require.Equal(t, "classic", s.lock()["kind"])
		require.Equal(t, "released", s.lock()["grant_state"])
	})
}

func TestCallableStatementReleasesUnderEveryHabit(t *testing.T) {
	each(t, []string{"autocommit-off", "prepared", "zone", "spring-gap"}, func(t *testing.T, s *site, habit string) {
		s.habit, s.key.ID = habit, "café 🔒"
		p := s.driver("java", "classic")
		p.enter(0)
		require.Equal(t, "current", s.lock()["grant_state"])
		require.Equal(t, "ran", p.ask("return"))
		require.Equal(t, "released", s.lock()["grant_state"])
	})
}

func TestAcquireInATransactionFailsAndLeavesItWhole(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		require.Equal(t, "error 31002", s.driver(language, "bare-transaction").try(0))
		require.Equal(t, "1", s.reports())
		require.Empty(t, s.Rows("SELECT * FROM config_log_quartz"))
	})
}

func TestPDOFailsLoudlyIfTheExtraResultIsLeftUnread(t *testing.T) {
	t.Parallel()
	require.Equal(t, "error 2014", newSite(t).driver("php", "bare-unread").try(0))
}

func TestVariableReadThroughAPoolHidesAGrant(t *testing.T) {
	each(t, []string{"java", "node"}, func(t *testing.T, s *site, language string) {
		require.Equal(t, "refused", s.driver(language, "bare-pool").try(0))
		require.Equal(t, "current", s.lock()["grant_state"])
	})
}

func TestBareNameOnLatin1IsRefusedOrBecomesAnotherLock(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.habit, s.key.ID = "latin1", "日報"
		answer := s.driver(language, "bare-lease").try(0)
		if language == "python" {
			require.Equal(t, "unencodable", answer)
			return
		}
		require.Equal(t, "acquired held released", answer)
		require.NotEqual(t, s.key.ID, s.Value("SELECT target_id FROM config_log_quartz"))
	})
}

func TestGrantWhoseReplyTimedOutIsRecoveredByItsRequestID(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.timeout = 4 * time.Second
		silenced := s.proxy().Inject("proc_dm_acquire", testdb.Silence)
		p := s.driver(language, "hold")
		token, _ := p.enter(0)
		<-silenced
		require.Equal(t, s.lock()["token"], token)
		require.Equal(t, "ran", p.ask("return"))
		require.Equal(t, "released", s.lock()["grant_state"])
	})
}

// KILL QUERY is how JDBC's setQueryTimeout and many proxies end a slow call.
func TestKilledCallIsRepeatedAndLeavesNoRowLocked(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.habit = "autocommit-off"
		s.Run("CALL proc_dm_acquire('report', 'daily', 1, NULL, NULL)")
		s.forceUnlock()
		blocker := s.Session("BEGIN", "SELECT * FROM config_log_quartz FOR UPDATE")

		p := s.driver(language, "hold")
		p.order(0)
		var waiting []testdb.Row
		s.await("the call waits for the row", func() bool {
			waiting = s.Rows(`SELECT id AS id FROM information_schema.processlist
				WHERE db = DATABASE() AND id <> CONNECTION_ID() AND info LIKE '%UPDATE config_log_quartz%'`)
			return len(waiting) > 0
		})
		s.Run("KILL QUERY " + waiting[0]["id"])
		blocker.Run("COMMIT")

		token, _ := p.working()
		require.Equal(t, token, s.Value("SELECT token FROM config_log_quartz FOR UPDATE"))
		require.Equal(t, "ran", p.ask("return"))
	})
}

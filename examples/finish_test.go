//go:build examples

package examples

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestFinishCommitsTheWritesAndTheSuccessTogether(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		p := s.driver(language, "tick")
		p.enter(tick)
		require.Equal(t, "finished", p.ask("finish"))
		require.Equal(t, "1", s.reports())
		require.Equal(t, "succeeded", s.lock()["run_outcome"])
		require.Equal(t, "released", s.lock()["grant_state"])

		require.Equal(t, "thrown", p.ask("throw"))
		require.Equal(t, "succeeded", s.lock()["run_outcome"], "a failure after the commit would have the tick run twice")
	})
}

func TestSuccessorAfterFinishIsNoLoss(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		s.ttl = 8 * time.Second
		proxy := s.proxy()
		p := s.driver(language, "tick")
		p.enter(tick)
		require.Equal(t, "finished", p.ask("finish"))
		_, err := dblock.New(s.DB).Acquire(t.Context(), s.key, dblock.WithTTL(time.Hour))
		require.NoError(t, err)
		require.Equal(t, "ran", p.ask("return"))
		require.Equal(t, "current", s.lock()["grant_state"])
		s.forceUnlock()

		if language == "php" { // it has no renewal in the background
			return
		}
		renewing := make(chan bool, 100)
		proxy.SetRule(func(request []byte) testdb.Fault {
			if bytes.Contains(request, []byte("proc_dm_renew")) {
				renewing <- true
			}
			return 0
		})
		p.enter(tick + 1)
		require.Equal(t, "finished", p.ask("finish"))
		s.await("a renewal finds the lease gone", func() bool { return len(renewing) > 0 })
		require.Equal(t, "ran", p.ask("return"))
	})
}

func TestFinishThatIsNotCommittedIsAFailure(t *testing.T) {
	each(t, languages, func(t *testing.T, s *site, language string) {
		p := s.driver(language, "tick")
		p.enter(tick)
		require.Equal(t, "finish was not committed", p.ask("finish-undone"))
		require.Equal(t, "0", s.reports())
		require.Equal(t, "failed", s.lock()["run_outcome"])

		p.enter(tick + 1)
		require.Equal(t, "error 31003", p.ask("finish-alone"))
		s.await("the run has ended", func() bool { return s.lock()["grant_state"] == "released" })
		require.Equal(t, "failed", s.lock()["run_outcome"])
	})
}

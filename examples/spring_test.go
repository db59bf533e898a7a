//go:build examples

package examples

import (
	"bytes"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func (s *site) spring(mode string) *program {
	// Debian's Spring 4 makes its proxies by reflection, and with stack maps that Java 17 rejects.
	return s.start(java("--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "SpringNode", mode))
}

func TestScheduledTransactionCommitsBeforeItsLockIsReleased(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.key.ID = "spring"
	var committedAtRelease atomic.Int64
	releasing := make(chan error, 10)
	s.proxy().SetRule(func(request []byte) testdb.Fault {
		if bytes.Contains(request, []byte("proc_dm_release")) {
			var n int64
			err := s.QueryRow("SELECT COUNT(*) FROM reports").Scan(&n)
			committedAtRelease.Store(n)
			releasing <- err
		}
		return 0
	})
	s.spring("scheduled")
	s.await("the lock is being released", func() bool { return len(releasing) > 0 })
	require.NoError(t, <-releasing)
	require.EqualValues(t, 1, committedAtRelease.Load())

	s.await("the lock is released", func() bool { return s.lock()["grant_state"] == "released" })
	require.Equal(t, s.lock()["token"], s.Value("SELECT token FROM reports"))
	require.Equal(t, "50", s.Value("SELECT TIMESTAMPDIFF(SECOND, granted_at, expires_at) FROM config_log_quartz"))
}

func TestLockedMethodRunsOnlyWhenThatIsSafe(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.key.ID = "spring"
	p := s.spring("by-hand")

	require.Equal(t, "error 31002", p.ask("acquire-in-transaction"))
	require.Contains(t, p.ask("call-in-transaction"), "call it outside a transaction")

	s.Run("CALL proc_dm_acquire('report', 'spring', 600000, NULL, NULL)")
	require.Equal(t, "returned", p.ask("call"))
	require.Equal(t, "0", s.reports(), "it ran while the lock was held")
	s.forceUnlock()

	blocker := s.Session("LOCK TABLES reports WRITE")
	p.send("call")
	s.await("the method has the lock", func() bool { return s.lock()["grant_state"] == "current" })
	s.forceUnlock()
	blocker.Run("UNLOCK TABLES")
	require.Equal(t, "error 31004", p.next())
	require.Equal(t, "0", s.reports(), "it committed after losing the lock")

	require.Equal(t, "returned", p.ask("call"))
	require.Equal(t, "1", s.reports())
}

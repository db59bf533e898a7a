//go:build linux && slow

package main

import (
	"bytes"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// lineCount counts the lines written to it.
type lineCount int

func (n *lineCount) Write(p []byte) (int, error) {
	*n += lineCount(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

func TestSlowLongListingsStayUnder100MB(t *testing.T) {
	const locks = 200_000 // held whole, a listing takes about a kilobyte for each
	h := setUp(t)
	h.manyLocks(locks)
	for _, args := range [][]string{{"status"}, {"status", "--json"}, {"history", "-n0"}, {"history", "-n0", "--json"}} {
		var lines lineCount
		var stderr bytes.Buffer
		cmd := h.command(args...)
		cmd.Stdout, cmd.Stderr = &lines, &stderr
		require.NoError(t, cmd.Run(), &stderr)
		peakMB := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
		t.Logf("%q: %d MB", args, peakMB)
		require.Greater(t, int(lines), locks)
		require.Less(t, peakMB, int64(100), args)
	}
}

// manyLocks adds n locks of the type "many", each with one run.
func (h host) manyLocks(n int) {
	digits := "(SELECT 0 AS d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4" +
		" UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	numbers := "(SELECT d AS i FROM " + digits + " AS units)"
	for size := 10; size < n; size *= 10 {
		numbers = "(SELECT i * 10 + d AS i FROM " + numbers + " AS tens, " + digits + " AS units)"
	}
	h.db.Run(`INSERT INTO config_log_quartz (id_key, target_type, target_id, token, changed_at,
		expire_date, created_by, created_date, updated_by, updated_date,
		run_no, run_token, run_attempt, run_owner, run_started_at, run_ended_at, run_outcome)
		SELECT LPAD(i, 9, '0'), 'many', LPAD(i, 9, '0'), 1, NOW(), NOW(), 'dblock', NOW(), 'dblock', NOW(),
		1, 1, 1, 'web1', NOW(), NOW(), 'succeeded'
		FROM `+numbers+` AS numbers WHERE i < ? ORDER BY i`, n)
}

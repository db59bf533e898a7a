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

func TestSlowListingsOfAMillionLocksStayUnder100MB(t *testing.T) {
	const locks = 1_000_000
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

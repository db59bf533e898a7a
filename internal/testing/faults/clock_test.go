//go:build faults

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A serverClock is the time of day as some servers see it, through libfaketime. The machine's is never touched.
// Each server reads the offset once a second, so a cluster's nodes disagree for a moment after a jump.
type serverClock struct {
	file   string
	offset time.Duration
}

// newServerClock also returns the environment in which a server follows the clock.
func newServerClock(t *testing.T) (*serverClock, []string) {
	libraries, _ := filepath.Glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
	require.NotEmpty(t, libraries, "libfaketime is missing: run internal/testing/faults/setup.sh as root")
	c := &serverClock{file: filepath.Join(t.TempDir(), "offset")}
	require.NoError(t, c.move(0))
	return c, []string{
		"LD_PRELOAD=" + libraries[0], "FAKETIME_TIMESTAMP_FILE=" + c.file, "FAKETIME_CACHE_DURATION=1",
		"FAKETIME_DONT_FAKE_MONOTONIC=1", "FAKETIME_FORCE_MONOTONIC_FIX=0", "NO_FAKE_STAT=1",
	}
}

func (c *serverClock) move(by time.Duration) error {
	c.offset += by
	if err := os.WriteFile(c.file+".new", fmt.Appendf(nil, "%+.3f\n", c.offset.Seconds()), 0o600); err != nil {
		return err
	}
	return os.Rename(c.file+".new", c.file)
}

// jump moves the servers' clock, and counts only if a server is seen to follow.
func (r *round) jump(client int, by time.Duration) error {
	if err := r.clock.move(by); err != nil {
		return err
	}
	time.Sleep(3 * time.Second)
	var ms int64
	if r.nodeOf(client).QueryRow("CALL proc_dm_now()").Scan(&ms) != nil ||
		(time.Until(time.UnixMilli(ms))-r.clock.offset).Abs() > by.Abs()/2 {
		return errMissed
	}
	return nil
}

var clockFaults = []fault{
	{"clock forward", func(r *round, client int, d time.Duration) error {
		if !r.leapt {
			r.leapt, d = true, d+30*time.Second // every node then looks dead
			if *long {
				d += 35 * time.Second // and its ticks overdue
			}
		}
		return r.jump(client, time.Second+d)
	}},
	{"clock back", func(r *round, client int, d time.Duration) error { return r.jump(client, -time.Second-d) }},
}

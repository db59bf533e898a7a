//go:build linux

package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestNextPrintsUTCThenLocalTime(t *testing.T) {
	t.Parallel()
	h := newHost(t).with("TZ=Asia/Tokyo")
	require.Equal(t, `2027-03-27T01:30:00Z  Sat 2027-03-27 02:30:00 CET
2027-03-28T01:00:00Z  Sun 2027-03-28 03:00:00 CEST
2027-03-29T00:30:00Z  Mon 2027-03-29 02:30:00 CEST
`, h.ok("next", "30 2 * * *", "--zone", "Europe/Berlin", "--from", "2027-03-27T00:00:00Z", "-n", "3"))
	require.Equal(t, "2001-09-09T01:48:00Z  Sat 2001-09-08 21:48:00 EDT\n",
		h.ok("next", "@every 90s", "--zone", "America/New_York", "--from", "1000000000000", "-n", "1"))
	require.Equal(t, "2199-01-01T00:00:00Z  Tue 2199-01-01 00:00:00 UTC\n", h.ok("next", "0 0 0 1 1 ? 2199"), "it stops at the last")

	before := time.Now()
	lines := strings.Split(strings.TrimSpace(h.ok("next", "*/30 * * * * ?")), "\n")
	require.Len(t, lines, 5)
	first, err := time.Parse(time.RFC3339, strings.Fields(lines[0])[0])
	require.NoError(t, err)
	require.WithinRange(t, first, before, time.Now().Add(30*time.Second))
}

func TestNextTakesTheZoneFromTheExpression(t *testing.T) {
	t.Parallel()
	require.Equal(t, "2027-03-27T19:30:00Z  Sun 2027-03-28 04:30:00 JST\n",
		newHost(t).ok("next", "CRON_TZ=Asia/Tokyo 30 4 * * *", "--zone", "Europe/Berlin", "--from", "2027-03-27T00:00:00Z", "-n", "1"))
}

func TestNextNamesAWeekdayThatSpringReadsOtherwise(t *testing.T) {
	t.Parallel()
	r := newHost(t).run("next", "0 0 9 ? * 1", "--from", "2027-03-27T00:00:00Z", "-n", "1")
	require.Equal(t, "2027-03-28T09:00:00Z  Sun 2027-03-28 09:00:00 UTC\n", r.stdout)
	require.Contains(t, r.stderr, `"1" is Sunday`)
}

func TestNextNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.fails("hour", "next", "0 24 * * *")
	h.fails("day of month", "next", "0 0 30 2 *")
	h.fails("year", "next", "0 0 0 1 1 ? 2020")
	h.fails("in quotes", "next", "0", "2", "*", "*", "*")
	h.fails("Mars/Base", "next", "@daily", "--zone", "Mars/Base")
	h.fails("1 or more", "next", "@daily", "-n", "0")
}

func TestNextFailsIfItsOutputIsLost(t *testing.T) {
	t.Parallel()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer func() { _ = full.Close() }()
	cmd := newHost(t).command("next", "@daily")
	cmd.Stdout = full
	exited, err := testdb.Spawn(cmd)
	require.NoError(t, err)
	<-exited
	require.Equal(t, exitFailure, cmd.ProcessState.ExitCode())
}

//go:build linux

package main

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
)

// serveJob starts a daemon with one job, which does not fire by itself.
func (h host) serveJob(name, line string) *running {
	h.t.Helper()
	h.writeCrontab("# dblock: name="+name, "0 0 0 1 1 ? 2199 "+line)
	daemon := h.startCron("--owner", "web1")
	h.awaitListed(map[string]string{"nodes": "1"}, "jobs", name)
	return daemon
}

// refuses runs a command that must exit 1, and say why.
func (h host) refuses(why string, args ...string) {
	h.t.Helper()
	r := h.run(args...)
	require.Equal(h.t, 1, r.status, r.stderr)
	require.Contains(h.t, r.stderr, why)
}

func TestTheLastUnfinishedTickIsTheLatestThatHasNotSucceeded(t *testing.T) {
	h := setUp(t)
	store, key := jobs.New(dblock.New(h.db.DB)), h.lockKey("tax")
	isLast := func(year int, want dblock.Outcome) {
		t.Helper()
		tick, outcome, err := store.LastUnfinished(t.Context(), key)
		require.NoError(t, err)
		require.Equal(t, newYear(year)+" "+string(want), fmt.Sprint(tick.UnixMilli(), " ", outcome))
	}
	mend := func(year int) { h.ok("run", "tax", "--rerun", "--tick", newYear(year), "-c", "true") }
	h.runIn(thisYear-4, "tax", "false")
	h.runIn(thisYear-1, "tax", "true")
	h.db.Run("CALL proc_dm_begin_run('job', 'tax', " + newYear(thisYear) + ", 600000, 'web2', NULL, 1)")
	isLast(thisYear-2, jobs.Skipped)
	h.ok("unlock", "--force", "tax")
	h.recordRun("tax", time.Time{}, errors.New("a run with no tick"))
	isLast(thisYear, dblock.Abandoned)
	mend(thisYear)
	mend(thisYear - 2)
	isLast(thisYear-3, jobs.Skipped)
	mend(thisYear - 3)
	isLast(thisYear-4, dblock.Failed)

	rerun, err := store.Rerun(t.Context(), key, time.Date(thisYear-4, 1, 1, 0, 0, 0, 0, time.UTC))
	require.NoError(t, err)
	h.refuses("is being run again already", "trigger", "tax", "--tick", "last")
	require.NoError(t, rerun.End(t.Context(), nil))
	h.refuses("shows no tick", "trigger", "tax", "--tick", "last")
}

func TestASkipFromBeforeTheHistoryIsNotOfferedAgain(t *testing.T) {
	h := setUp(t)
	h.runIn(thisYear-2, "tax", "true")
	h.runIn(thisYear, "tax", "true")
	h.ok("run", "tax", "--rerun", "--tick", "last", "-c", "true")
	for range 1000 { // the success of the tick that was skipped leaves the history
		h.recordRun("tax", time.Time{}, nil)
	}
	h.refuses("is still to do", "trigger", "tax", "--tick", "last")
}

func TestAPlainTriggerPointsToTheFailedTickAndTickLastRunsIt(t *testing.T) {
	h := setUp(t)
	h.run("run", "again", "--tick", "1700000000000", "--", "false")
	daemon := h.serveJob("again", "true")

	extra := h.run("trigger", "again", "--wait=0s")
	require.Equal(t, result{1, "triggered \"job/again\"\n", extra.stderr}, extra)
	require.Regexp(t, `failed tick 2023-11-14T22:13:20Z.*--tick last\n.*has not ended after 0s`, extra.stderr)

	require.Equal(t, "triggered \"job/again\" for its failed tick 2023-11-14T22:13:20Z\n\"job/again\" succeeded on web1\n",
		h.ok("trigger", "again", "--tick", "last", "--wait"))
	require.Equal(t, result{stdout: "triggered \"job/again\"\n"}, h.run("trigger", "again"))
	daemon.stopCron()
}

func TestATriggerOnAStuckJobIsRefusedUntilItIsCured(t *testing.T) {
	h := setUp(t)
	daemon := h.serveJob("ahead", "true")
	h.on(h.db.With(fmt.Sprint("timestamp=", time.Now().Add(time.Hour).Unix()))).recordRun("ahead", time.Now().Add(time.Hour), nil)
	h.refuses("is stuck", "trigger", "ahead")
	h.ok("unlock", "--force", "ahead")
	h.ok("trigger", "ahead", "--wait")
	require.Len(t, h.listJSON("history", "ahead"), 2, "the trigger that was refused must not run")
	daemon.stopCron()
}

func TestANameThatMatchesNothingSuggestsItsNamesake(t *testing.T) {
	h := setUp(t)
	h.runIn(thisYear, "db/backup", "true")
	for _, args := range [][]string{
		{"jobs"}, {"jobs", "--check"}, {"status"}, {"history"}, {"history", "--skipped"}, {"trigger"}, {"trigger", "--tick=last"},
		{"cancel"}, {"forget"}, {"resume"}, {"unlock", "--force"}, {"pause"},
	} {
		require.Contains(t, h.run(append(args, "backup")...).stderr, `did you mean "db/backup"?`, args)
	}
	require.NotContains(t, h.run("history", "--failed", "db/backup").stderr, "did you mean", "the name is right")
	require.Contains(t, h.run("jobs", "backup").stderr, `did you mean "db/backup"?`, "the lock that the pause made is no job")
}

func TestATerminalGetsLocalTimesThatTickAccepts(t *testing.T) {
	h := setUp(t).with("TZ=Asia/Shanghai")
	h.recordRun("settle", time.Date(2020, 2, 29, 18, 0, 0, 0, time.UTC), errors.New("no"))
	_, screen := h.onTerminal("history")
	require.Contains(t, screen, " 2020-03-01T02:00:00+08:00 ")
	require.Equal(t, "2020-02-29T18:00:00Z", h.listTable("history")[0]["TICK"])
	h.ok("run", "settle", "--rerun", "--tick", "2020-03-01T02:00:00+08:00", "--", "true")
}

func TestARefusalGivesItsTickAsAListingWould(t *testing.T) {
	h := setUp(t).with("TZ=Asia/Shanghai")
	h.refuses("no tick 2020-02-29T18:00:00Z", "trigger", "settle", "--tick", "2020-03-01T02:00:00+08:00")
	_, screen := h.onTerminal("trigger", "settle", "--tick", "2020-02-29T18:00:00Z")
	require.Contains(t, screen, "no tick 2020-03-01T02:00:00+08:00")
}

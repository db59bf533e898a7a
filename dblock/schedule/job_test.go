package schedule_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestBadJobsAreRefusedWithTheReason(t *testing.T) {
	s := schedule.New(dblock.New(nil), schedule.Options{})
	require.NoError(t, s.Add(hourly("taken", nothing)))
	for reason, spoil := range map[string]func(*schedule.Job){
		"needs a type and an ID": func(j *schedule.Job) { j.Key.ID = " " },
		"two jobs are named":     func(j *schedule.Job) { j.Key.ID = "TAKEN " },
		"minute":                 func(j *schedule.Job) { j.Cron = "61 * * * *" },
		"day of month":           func(j *schedule.Job) { j.Cron = "0 0 30 2 *" },
		"invisible characters":   func(j *schedule.Job) { j.Key.ID = "\u200b\u0301" },
		"no Func":                func(j *schedule.Job) { j.Func = nil },
		"TTL is 1ms":             func(j *schedule.Job) { j.TTL = time.Millisecond },
		"TTL is 9000h":           func(j *schedule.Job) { j.TTL = 9000 * time.Hour },
		"Timeout is -1s":         func(j *schedule.Job) { j.Timeout = -time.Second },
		"Attempts is -1":         func(j *schedule.Job) { j.Attempts = -1 },
		"give 1 to 2147483647":   func(j *schedule.Job) { j.Attempts = 1<<31 - 1; j.Attempts++ },
		"RetryDelay is -1s":      func(j *schedule.Job) { j.RetryDelay = -time.Second },
		`Missed is "some"`:       func(j *schedule.Job) { j.Missed = "some" },
		"MaxLate is -1s":         func(j *schedule.Job) { j.MaxLate = -time.Second },
		"RetryDelay is 9000h":    func(j *schedule.Job) { j.RetryDelay = 9000 * time.Hour },
	} {
		job := hourly("x", nothing)
		spoil(&job)
		for _, err := range []error{s.Add(job), s.Replace(hourly("taken", nothing), job)} {
			require.ErrorIs(t, err, dblock.ErrInvalid, reason)
			require.ErrorContains(t, err, reason)
		}
	}
}

func TestJobsCanBeAddedAndReplacedDuringRun(t *testing.T) {
	f := setUp(t)
	gate := make(chan struct{})
	n := f.start(hourly("changed", nothing), hourly("moved", nothing), hourly("removed", until(gate)))
	require.NoError(t, n.Add(hourly("added", nothing)))
	require.Error(t, n.Replace(hourly("refused", nothing), hourly("bad", nil)))
	f.setClock(1)
	for _, id := range []string{"changed", "moved", "added"} {
		n.awaitEvent(id, schedule.Succeeded)
	}
	f.awaitHistory("removed", "1#1 running")

	f.setClock(1.5)
	moved := hourly("moved", nothing)
	moved.Cron = "15 * * * *"
	require.NoError(t, n.Replace(hourly("changed", failing), moved, hourly("added", nothing)))
	close(gate)
	f.awaitHistory("removed", "1#1 succeeded")

	f.setClock(2.25)
	f.awaitHistory("changed", "1#1 succeeded", "2#1 failed")
	f.awaitHistory("added", "1#1 succeeded", "2#1 succeeded")
	f.awaitHistory("moved", "1#1 succeeded", "2.25#1 succeeded")
	f.awaitHistory("removed", "1#1 succeeded")
	f.awaitHistory("refused")
}

func TestSecondJobWithTheSameLockIsRefused(t *testing.T) {
	for first, second := range map[string]string{"Müller": "Muller", "résumé": "resume", "ab": "a\u200bb"} {
		s := schedule.New(dblock.New(nil), schedule.Options{})
		require.NoError(t, s.Add(hourly(first, nothing)))
		require.ErrorContains(t, s.Add(hourly(second, nothing)), "takes for one lock")
	}
}

func TestJobRemovedWhileItsClaimIsUnderWayDoesNotRun(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	n := f.node(proxy.Database, schedule.Options{}, hourly("x", failing)).run()
	proxy.SetRule(func(request []byte) testdb.Fault {
		if bytes.Contains(request, []byte("proc_dm_node_claim")) {
			assert.NoError(t, n.Replace())
		}
		return 0
	})
	f.setClock(1)
	f.await("the grant to be handed back", func() bool { job := f.job("x"); return job.LastTick.Equal(at(1)) && job.NextTick.Equal(at(1)) })
	f.awaitHistory("x")
	require.Empty(t, n.reported("x", schedule.Started))
}

func TestNamesAndSessionsOfEveryKindAreScheduled(t *testing.T) {
	f := setUp(t)
	ids := []string{"naïve 😀", "a'b\\c%_", " leading", strings.Repeat("長", 128), "x"}
	for i, params := range []string{
		"charset=latin1", "autocommit=0&clientFoundRows=true", "sql_safe_updates=1&sql_mode='ANSI,NO_BACKSLASH_ESCAPES'&time_zone='-11:00'",
	} {
		var jobs []schedule.Job
		for _, id := range ids {
			jobs = append(jobs, hourly(id, nothing))
		}
		n := f.node(f.app.With(params), schedule.Options{}, jobs...).run()
		f.setClock(float64(2*i + 2))
		for _, id := range ids {
			n.awaitEvent(id, schedule.Succeeded)
			require.Equal(t, 1, n.awaitEvent(id, schedule.Skipped).Count)
			require.Equal(t, key(id), f.job(id).Key)
			require.Equal(t, at(float64(2*i+2)), f.job(id).LastTick)
		}
		require.NoError(t, n.shutDown())
		require.NotContains(t, n.logged(), "ERROR")
	}
}

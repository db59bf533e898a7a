//go:build linux

package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

func TestOperatorWithOnlyExecuteCanPauseForceResumeAndPrune(t *testing.T) {
	h := setUp(t)
	operator := h.with("DBLOCK_DSN=" + h.db.As("EXECUTE").DSN() + "?autocommit=0")
	holder := h.leaseFor("report/daily", "web1")
	acquire := func() string {
		return h.db.Rows("CALL proc_dm_acquire('report', 'daily', 600000, 'web2', NULL)")[0]["status"]
	}

	require.Equal(t, result{0, "paused \"report/daily\"\n", ""}, operator.run("pause", "report/daily", "--reason", "the audit"))
	require.Subset(t, operator.listTable("status")[0], map[string]string{"OWNER": "web1", "NOTE": "paused: the audit"})
	operator.fails("--force", "unlock", "report/daily")
	require.NoError(t, holder.Renew(t.Context()), "neither touches the holder")

	require.Equal(t, "released \"report/daily\"\n", operator.ok("unlock", "--force", "report/daily"))
	require.ErrorIs(t, holder.Renew(t.Context()), dblock.ErrLost)
	require.Equal(t, "\"report/daily\" was free\n", operator.ok("unlock", "--force", "report/daily"))
	require.Equal(t, "paused", acquire())

	require.Equal(t, "resumed \"report/daily\"\n", operator.ok("resume", "report/daily"))
	require.Equal(t, "acquired", acquire())
	require.Equal(t, "\"report/daily\" was not paused\n", operator.ok("resume", "report/daily"))

	typo := operator.run("pause", "report/dayly")
	require.Zero(t, typo.status, "a lock can be paused before its first use")
	require.Contains(t, typo.stderr, `no lock named "report/dayly" has been used yet`)

	h.recordRun("idle", time.Time{}, nil)
	h.recordRun("ticked", time.UnixMilli(1e12), nil)
	time.Sleep(2 * time.Millisecond)
	require.Equal(t, "locks deleted: 0\n", operator.ok("prune"))
	require.Equal(t, "locks deleted: 1\n", operator.ok("prune", "--idle", "0"))
	require.Equal(t, "daily,dayly,ticked", h.db.Value("SELECT GROUP_CONCAT(target_id ORDER BY target_id) FROM config_log_quartz"))
}

func TestHostileTextStaysText(t *testing.T) {
	h := setUp(t)
	const hostile = "é🔒'); DROP TABLE x; -- %s\\\x1b[2J\r\nforged\trow\u009b\u202e\x7f"
	const name = "odd/" + hostile
	h.recordRun(name, time.Time{}, errors.New(hostile))
	h.leaseFor(name, hostile)

	for lines, args := range map[int][][]string{
		1: {{"pause", name, "--reason", hostile}, {"unlock", "--force", name + "?"}},
		2: {{"status", name}, {"history", name}},
	} {
		for _, args := range args {
			r := h.run(args...)
			require.Zero(t, r.status, r.stderr)
			require.Equal(t, lines, strings.Count(r.stdout, "\n"), r.stdout)
			require.Contains(t, r.stdout, `é🔒'); DROP TABLE x; -- %s`)
			require.False(t, strings.ContainsAny(r.stdout+r.stderr, "\x1b\r\t\u009b\u202e\x7f"), "%+q", r)
		}
	}
	require.False(t, strings.ContainsAny(h.ok("status", "--json"), "\x1b\r\t\u009b\u202e\x7f"))
	require.Subset(t, h.listJSON("status")[0], map[string]string{"target_id": hostile, "owner": hostile, "pause_reason": hostile})
	require.Equal(t, hostile, h.listJSON("history")[0]["detail"])
}

func TestOperatorsSlipsAreRefusedBeforeConnecting(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.fails("the name of one lock", "unlock", "--force")
	h.fails("the name of one lock", "pause", "report/daily", "the audit")
	h.fails("a type and an ID", "unlock", "--force", "report/")
	h.fails("a type and an ID", "status", "")
	h.fails("with a unit", "prune", "--idle", "30")
}

func TestPauseAndResumeOfATypeTakeTheLocksThatItHasNow(t *testing.T) {
	h := setUp(t)
	for _, name := range []string{"report/daily", "report/weekly", "mail/daily"} {
		h.recordRun(name, time.Time{}, nil)
	}
	paused := func() string {
		return h.db.Value("SELECT GROUP_CONCAT(target_type, '/', target_id, ' ', pause_reason ORDER BY target_id) FROM config_log_quartz")
	}
	require.Equal(t, result{0, "paused \"report/daily\"\npaused \"report/weekly\"\n", ""}, h.run("pause", "Report/", "--reason", "audit"))
	require.Equal(t, "report/daily audit,report/weekly audit", paused())
	require.Equal(t, "ran\n", h.ok("run", "report/later", "--", "echo", "ran"))

	h.ok("pause", "mail/daily", "--reason", "own")
	require.Equal(t, "resumed \"report/daily\"\n\"report/later\" was not paused\nresumed \"report/weekly\"\n", h.ok("resume", "report/"))
	typo := h.run("pause", "reprot/")
	require.Equal(t, result{0, "", typo.stderr}, typo)
	require.Contains(t, typo.stderr, "nothing changes")
	require.Equal(t, "mail/daily own", paused())
}

//go:build linux

package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestHistoryShowsWhenWhereHowLongAndWhy(t *testing.T) {
	h := setUp(t)
	h.recordRun("report/daily", time.UnixMilli(1e12), errors.New("exit status 3"))
	h.recordRun("backup", time.Time{}, nil)
	h.db.Run("CALL proc_dm_begin_run('report', 'weekly', NULL, 600000, 'web2', NULL, 1)")
	h.db.Run("CALL proc_dm_force_unlock('report', 'weekly')")
	h.db.Run("CALL proc_dm_begin_run('report', 'weekly', NULL, 600000, 'web3', NULL, 1)")

	rows := h.listTable("history")
	require.Equal(t, []string{"report/weekly", "report/weekly", "job/backup", "report/daily"}, listedNames(rows))
	require.Subset(t, rows[0], map[string]string{"OWNER": "web3", "OUTCOME": "running", "TOOK": "-"})
	require.Subset(t, rows[1], map[string]string{"OWNER": "web2", "OUTCOME": "abandoned"})
	require.Subset(t, rows[2], map[string]string{"TICK": "-", "OUTCOME": "succeeded", "DETAIL": "-"})
	require.Subset(t, rows[3], map[string]string{
		"TICK": "2001-09-09T01:46:40Z", "ATTEMPT": "1", "OUTCOME": "failed", "DETAIL": "exit status 3",
	})
	require.Regexp(t, `^[\d.]+m?s$`, rows[3]["TOOK"])

	listed, stored := h.listJSON("history"), h.db.Rows("CALL proc_dm_history(NULL, NULL, NULL)")
	require.Len(t, listed, len(stored))
	for i, want := range stored {
		require.EqualValues(t, want, listed[i])
	}

	require.Len(t, h.listTable("history", "report/"), 3)
	require.Equal(t, rows[:1], h.listTable("history", "report/weekly", "-n", "1"))
	require.Equal(t, "[]\n", h.ok("history", "nothing", "--json"))

	for range defaultHistoryLimit {
		h.recordRun("backup", time.Time{}, nil)
	}
	cut := h.run("history", "backup")
	require.Equal(t, 1+defaultHistoryLimit, strings.Count(cut.stdout, "\n"))
	require.Contains(t, cut.stderr, "-n 0 shows all")
	require.Len(t, h.listTable("history", "backup", "-n", "0"), defaultHistoryLimit+1)
}

//go:build install

package install

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// listed returns what a command prints for each listing, without the time of printing.
func listed(t *testing.T, dblock string, listings ...string) (all []map[string]any) {
	for _, listing := range listings {
		var rows []map[string]any
		require.NoError(t, json.Unmarshal([]byte(run(t, ".", dblock, listing, "--json")), &rows))
		for _, row := range rows {
			delete(row, "now_ms")
		}
		all = append(all, rows...)
	}
	return all
}

// requireWhole allows a later release to list more of each row.
func requireWhole(t *testing.T, want, got []map[string]any) {
	t.Helper()
	require.Len(t, got, len(want))
	for i, row := range want {
		require.Subset(t, got[i], row)
	}
}

func TestLocksAndRunsThatEachReleaseStoredOpenWhole(t *testing.T) {
	now := today(t)
	for _, release := range released.All {
		t.Run(release.String(), func(t *testing.T) {
			db, then := release.Install(t, testdb.Empty(t)), release.Command(t)
			t.Setenv("DBLOCK_DSN", db.DSN())
			run(t, ".", then, "run", "café/🔒", "--tick", "2020-01-01T00:00:00Z", "--", "true")
			require.Error(t, exec.Command(then, "run", "café/🔒", "--tick", "2020-01-02T00:00:00Z", "--", "false").Run())
			run(t, ".", then, "pause", "paused", "--reason", "it's off")
			classic := db.Session("CALL proc_dm_lock('t', 'classic', 60, @until)")
			token := db.Rows("CALL proc_dm_begin_run('t', 'running', 1000, 3600000, 'web-1', 'request', 1)")[0]["token"]
			want := listed(t, then, "status", "history")
			require.Len(t, want, 7)

			upgrade(t, db)
			require.Equal(t, testdb.Migrated(t).Schema(), db.Schema())
			requireWhole(t, want, listed(t, now, "status", "history"))
			require.Equal(t, "renewed", db.Rows("CALL proc_dm_renew('t', 'running', ?, 1000)", token)[0]["status"])
			classic.Run("CALL proc_dm_unlock('t', 'classic', @until, @released)")
			require.Equal(t, "1", classic.Value("SELECT @released"))
			require.Empty(t, run(t, ".", now, "run", "café/🔒", "--tick", "2020-01-01T00:00:00Z", "--", "echo", "ran again"))
		})
	}
}

func TestSchedulesAndSkipsThatTheLastReleaseStoredOpenWhole(t *testing.T) {
	db, then, now := released.Last.Install(t, testdb.Empty(t)), released.Last.Command(t), today(t)
	t.Setenv("DBLOCK_DSN", db.DSN())
	f := newFleet(t, db, "a", "b")
	stop := f.start(then, "old")
	f.awaitRunsOn("old")
	for range 2 { // the second record moves the first out of the lock's row
		run(t, ".", then, "pause", "a")
		before := len(f.skips("a"))
		await(t, "a skipped tick", func() bool { return len(f.skips("a")) > before })
		run(t, ".", then, "resume", "a")
		f.awaitRunsOn("old")
	}
	run(t, ".", then, "pause", "b")
	stop()

	stored := func(dblock string) []map[string]any {
		rows := listed(t, dblock, "jobs", "status", "history")
		delete(rows[0], "state") // job a may become overdue at any time
		return rows
	}
	want, skips := stored(then), f.skips("a")
	upgrade(t, db)
	requireWhole(t, want, stored(now))
	requireWhole(t, want, stored(then))
	require.Equal(t, skips, f.skips("a"))

	run(t, ".", now, "resume", "b")
	stop = f.start(now, "new")
	f.awaitRunsOn("new")
	stop()
	f.requireEachTickOnce()
}

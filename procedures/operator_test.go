package procedures_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestForceUnlockEndsEveryKindOfGrant(t *testing.T) {
	_, a, b := pair(t)
	require.Equal(t, "free", b.force())
	require.Empty(t, b.Run("CALL proc_dm_status(NULL, NULL)"))

	receipt := a.lock(5)
	require.Equal(t, "released", b.force())
	require.Equal(t, "0", a.unlock(receipt))

	a.release(a.granted(), 60000)
	require.Equal(t, "released", b.force(), "a minimum hold")

	token := a.granted()
	require.Equal(t, "released", b.at(time.Hour).force(), "an expired lease")
	require.Equal(t, "free", b.force())
	require.Equal(t, "lost", a.renew(token)["status"])
	require.Equal(t, "lost", a.release(token, nil))
}

func TestPauseRefusesNewGrantsAndLeavesTheHolderAlone(t *testing.T) {
	_, a, b := pair(t)
	token := a.granted()
	require.Equal(t, "paused", b.Value("CALL proc_dm_pause('t', 'x', 'audit')"))
	require.Equal(t, "paused", b.acquire(nil)["status"])
	require.Equal(t, "renewed", a.renew(token)["status"])
	require.Equal(t, "released", a.release(token, nil))

	require.Equal(t, testdb.Row{"status": "paused", "token": null, "expires_ms": null, "owner": null, "now_ms": ms(0)}, b.acquire(nil))
	require.Equal(t, null, b.lock(1))
	require.Equal(t, "paused", b.begin(0, 1)["status"])
	require.Equal(t, "audit", b.status()["pause_reason"])
	require.Equal(t, "resumed", b.Value("CALL proc_dm_resume('t', 'x')"))
	b.granted()

	b.Run("CALL proc_dm_pause('t', 'unused', NULL)")
	require.Equal(t, "paused", b.Row("CALL proc_dm_acquire('t', 'unused', 1000, NULL, NULL)")["status"])
}

func TestQueuedRivalLosesToAPause(t *testing.T) {
	_, a, b := pair(t)
	a.runs(a.begin(0, 1), 0, "1", "failed")
	for _, rival := range []string{
		"CALL proc_dm_begin_rerun('t', 'x', " + ms(0) + ", 1000, NULL, NULL, FALSE)",
		"CALL proc_dm_lock('t', 'x', 1, @until)", "CALL proc_dm_acquire('t', 'x', 1000, NULL, NULL)",
		"CALL proc_dm_begin_run('t', 'x', NULL, 1000, NULL, NULL, NULL)",
	} {
		a.Run("BEGIN")
		a.Run("UPDATE config_log_quartz SET pause_reason = 'a pause that is committing'")
		answer := b.Queue(rival)
		a.Run("COMMIT")
		_, err := answer()
		require.NoError(t, err)
		require.Equal(t, "free", a.status()["state"], rival)
		a.Run("CALL proc_dm_resume('t', 'x')")
	}
}

func TestStatusDescribesAndFilters(t *testing.T) {
	_, a, _ := pair(t)
	token := a.granted()
	a.Run("CALL proc_dm_lock('t', 'y', 2, @until)")
	a.Run("CALL proc_dm_lock('u', 'x', 2, @until)")
	require.Equal(t, testdb.Row{
		"target_type": "t", "target_id": "x", "state": "held", "kind": "lease", "owner": "caller " + a.ID,
		"since_ms": ms(0), "expires_ms": ms(time.Minute), "pause_reason": null,
		"last_tick_ms": null, "last_outcome": null, "last_success_ms": null, "now_ms": ms(time.Second),
	}, a.at(time.Second).status())
	a.release(token, nil)
	require.Subset(t, a.status(), testdb.Row{"state": "free", "kind": null, "owner": null, "since_ms": null, "expires_ms": null})

	for filter, want := range map[string]string{"NULL, NULL": "t/x t/y u/x", "'T', NULL": "t/x t/y", "NULL, 'x'": "t/x u/x", "'%', NULL": ""} {
		var names []string
		for _, row := range a.Run("CALL proc_dm_status(" + filter + ")") {
			names = append(names, row["target_type"]+"/"+row["target_id"])
		}
		require.Equal(t, want, strings.Join(names, " "))
	}
}

func TestPruneDeletesOnlyWhatIsLongFree(t *testing.T) {
	db, a, _ := pair(t)
	run := func(id string, tick any) {
		token := a.Row("CALL proc_dm_begin_run('t', ?, ?, 1000, NULL, NULL, NULL)", id, tick)["token"]
		a.Run("CALL proc_dm_end_run('t', ?, ?, 'succeeded', NULL, NULL)", id, token)
	}
	run("old", nil)
	run("old", nil)
	run("ticked", ms(0))
	a.Run("CALL proc_dm_lock('t', 'old classic', 1, @until)")
	a.Run("CALL proc_dm_lock('t', 'held', 600, @until)")
	a.Run("CALL proc_dm_acquire('t', 'expired', 1, NULL, NULL)")
	a.Run("CALL proc_dm_pause('t', 'paused', NULL)")
	a.release(a.granted(), 7200000)
	a.at(90 * time.Minute)
	run("recent", nil)

	require.Equal(t, "2", a.at(2*time.Hour).Value("CALL proc_dm_prune(3600000)"))
	require.Equal(t, "expired,held,paused,recent,ticked,x",
		db.Value("SELECT GROUP_CONCAT(target_id ORDER BY target_id) FROM config_log_quartz"))
	require.Empty(t, db.Rows("SELECT * FROM dblock_runs"))
}

func TestPruneKeepsJobsUntilTheyAreForgotten(t *testing.T) {
	_, a, _ := pair(t)
	a.hosts("x", "declared", "forgotten")
	a.skips(0, "late")
	a.Run(named("declared a moment ago").declare(2, "5"))
	a.report(1, true)
	a.at(time.Hour).report(3, false) // clears away after node 1
	a.Run("CALL proc_dm_forget('t', 'x')")
	a.Run("CALL proc_dm_forget('t', 'forgotten')")
	require.Equal(t, "1", a.Value("CALL proc_dm_prune(0)"))
	require.Equal(t, "declared declared a moment ago x", a.column("target_id", "CALL proc_dm_status(NULL, NULL)"))
}

func TestPruneSparesALockTakenMeanwhileAndStallsNoOther(t *testing.T) {
	db, a, b := pair(t)
	c := connect(t, db, "SET innodb_lock_wait_timeout = 1")
	other := c.Row("CALL proc_dm_acquire('a', 'a', 60000, NULL, NULL)")["token"]
	a.release(a.granted(), nil)
	a.Run("BEGIN")
	a.lock(5)
	answer := b.Queue("CALL proc_dm_prune(0)")
	require.Equal(t, "renewed", c.Row("CALL proc_dm_renew('a', 'a', ?, 60000)", other)["status"])
	a.Run("COMMIT")
	rows, err := answer()
	require.NoError(t, err)
	require.Equal(t, "0", rows[0]["deleted"])
	require.Equal(t, "held", a.status()["state"])
}

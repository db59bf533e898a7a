package procedures_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func (c caller) claims(seen batch, tick time.Duration, attempt string) string {
	c.t.Helper()
	return seen.winners(c.Run(seen.claim(tick, attempt, c.Value("SELECT UUID()"))))
}

func TestBatchOf64IsClaimedOnceAndEndedAsSingleRunsAre(t *testing.T) {
	_, a, b := pair(t)
	ids := []string{"x", "報告", strings.Repeat("🙂", 128)}
	for len(ids) < 64 {
		ids = append(ids, fmt.Sprint("job", len(ids)))
	}
	a.hosts(ids...)
	seen := a.sees(ids...)
	grants := a.Run(seen.claim(0, "1", "request"))
	require.Equal(t, strings.Join(ids, " "), seen.winners(grants))
	require.Equal(t, grants, b.Run(seen.claim(0, "1", "request")), "a repeat")
	require.Empty(t, b.claims(seen, 0, "1"))
	require.Equal(t, "renewed", a.renew(grants[0]["token"])["status"])

	held := a.at(2 * time.Second).sees(ids...)
	require.Len(t, a.Run(held.end(time.Second)), 64)
	require.Len(t, a.Run(held.end(2*time.Second)), 64, "a repeat")
	require.Equal(t, []testdb.Row{{
		"target_type": "t", "target_id": "x", "tick_ms": ms(0), "attempt": "1", "owner": "node",
		"started_ms": ms(0), "ended_ms": ms(time.Second), "outcome": "succeeded", "detail": null,
	}}, a.history())
	require.Equal(t, "done", b.begin(0, 9)["status"])
	require.Empty(t, b.claims(b.sees(ids...), 0, "2"))
	require.Len(t, b.at(time.Minute).Run(b.sees(ids...).claim(time.Minute, "1", "next")), 64)
	require.Len(t, b.Run("CALL proc_dm_history('t', NULL, NULL)"), 128)
}

func TestBatchNeverGrantsARowThatIsHeldOrPaused(t *testing.T) {
	_, a, b := pair(t)
	ids := []string{"lease", "classic", "recipe", "hold", "paused", "free", "expired", "unlocked"}
	a.hosts(ids...)
	before := a.sees(ids...)
	b.Run("CALL proc_dm_acquire('t', 'lease', 60000, NULL, NULL)")
	b.Run("CALL proc_dm_lock('t', 'classic', 1, @until)")
	b.Run("CALL proc_dm_release('t', 'hold', ?, 60000)", b.Row("CALL proc_dm_acquire('t', 'hold', 1, NULL, NULL)")["token"])
	b.Run("CALL proc_dm_pause('t', 'paused', NULL)")
	const recipe = "UPDATE config_log_quartz SET expire_date = NOW() + INTERVAL ? SECOND, " +
		"updated_date = NOW() + INTERVAL ? SECOND, updated_by = 'old' WHERE target_id = ?"
	b.Run(recipe, 60, 0, "recipe")
	b.Run(recipe, 0, -60, "expired")
	b.Run(recipe, 5, 5, "unlocked")

	require.Empty(t, a.claims(before[:5], 0, "1"), "by a node that saw them free")
	require.Equal(t, "free expired unlocked", a.claims(a.sees(ids...), 0, "1"))
}

func TestBatchNeverGrantsARowThatChangedSinceTheNodeSawIt(t *testing.T) {
	_, a, b := pair(t)
	ids := []string{"x", "retried", "edited", "same"}
	a.hosts(ids...)
	a.claims(a.sees(ids...), 0, "1")
	seen := a.at(time.Minute).sees(ids...)
	b.at(time.Minute).end(seen[0]["token"], "failed") // the same token, but no longer abandoned
	b.Run("CALL proc_dm_begin_run('t', 'retried', ?, 1, NULL, NULL, 3)", ms(0))
	b.Row(b.sees("edited").account(books{next: time.Minute}))
	require.Equal(t, "same", a.at(2*time.Minute).claims(seen, 0, "2"))
}

func TestBatchKeepsTheRulesOfTicksWhateverTheNodeAsks(t *testing.T) {
	_, a, _ := pair(t)
	a.hosts("x")
	require.Empty(t, a.claims(a.sees("x"), time.Millisecond, "1"), "it is not due")
	for attempt := range 3 {
		require.Equal(t, "x", a.claims(a.sees("x"), 0, fmt.Sprint(attempt+1)))
		a.end(a.sees("x")[0]["token"], "failed")
	}
	require.Empty(t, a.claims(a.sees("x"), 0, "4"), "it is exhausted")
	require.Equal(t, "x", a.at(time.Minute).claims(a.sees("x"), time.Minute, "1"))
	a.cancel(nil)
	require.Empty(t, a.at(time.Hour).claims(a.sees("x"), time.Minute, "2"), "it was cancelled")
	require.Equal(t, "abandoned failed failed failed", a.outcomes())
}

func TestBatchEndsNoRunButItsOwn(t *testing.T) {
	db, a, b := pair(t)
	a.hosts("x", "forced")
	a.claims(a.sees("x", "forced"), 0, "1")
	stale := a.sees("x", "forced")
	b.at(time.Minute).begin(0, 3)
	b.Run("CALL proc_dm_force_unlock('t', 'forced')")
	before := dump(db)
	require.Empty(t, a.Run(stale.end(0)))
	require.Equal(t, before, dump(db))
}

func TestTickIsNeverBothSkippedAndBegunByBatches(t *testing.T) {
	_, a, b := pair(t)
	ids := []string{"claimed", "skipped", "begun"}
	a.hosts(ids...)
	seen := a.sees(ids...)
	skip := books{next: time.Minute, skipped: "late"}
	require.Equal(t, "claimed", a.claims(seen[:1], 0, "1"))
	a.Run("CALL proc_dm_begin_run('t', 'begun', ?, 1000, NULL, NULL, 1)", ms(0))
	require.Equal(t, "skipped", seen.winners(b.Run(seen.account(skip))))
	require.Empty(t, a.Run(seen.account(skip)), "a skip is recorded once")
	require.Empty(t, a.claims(seen, 0, "1"))
	require.Empty(t, a.claims(a.sees("skipped"), 0, "1"), "nor by a node that has seen the skip")
}

func TestRacingBatchesBeginOrSkipEachTickAtMostOnce(t *testing.T) {
	db, a, _ := pair(t)
	ids := strings.Fields("a b c d e f g h")
	a.hosts(ids...)
	callers := make([]caller, 4)
	for i := range callers {
		callers[i] = connect(t, db, fmt.Sprintf("SET autocommit = %d", i/2))
	}
	const ticks = 10
	for tick := time.Duration(0); tick < ticks*time.Minute; tick += time.Minute {
		seen, calls := a.sees(ids...), map[string]string{}
		for i, c := range callers {
			claim, skip := seen.claim(tick, "1", c.ID+ms(tick)), seen.account(books{next: tick + time.Minute, skipped: "late"})
			calls[c.at(tick).ID] = []string{claim, skip}[i%2]
		}
		race(t, callers, func(c caller) (bool, error) {
			_, err := c.Try(calls[c.ID])
			return false, err
		})
		a.at(tick).claims(seen, tick, "1") // those that every caller passed over
		a.Run(a.sees(ids...).end(tick))
		const outcomes = "SELECT GROUP_CONCAT((last_tick_ms <=> ?) + (dblock_skip_last_ms <=> ?)) FROM config_log_quartz"
		accounted := db.Value(outcomes, ms(tick), ms(tick))
		require.Equal(t, "1,1,1,1,1,1,1,1", accounted)
	}
}

func TestLockedRowDoesNotHoldUpItsBatch(t *testing.T) {
	db, a, b := pair(t)
	ids := []string{"before", "x", "y"}
	a.hosts(ids...)
	b.Run("SET innodb_lock_wait_timeout = 1")
	for _, call := range []func(batch) string{
		func(seen batch) string { return seen.claim(0, "1", "request") },
		func(seen batch) string { return seen.end(0) },
		func(seen batch) string {
			return seen.account(books{next: 2 * time.Minute, skipped: "late", revision: 42})
		},
	} {
		seen := b.sees(ids...)
		a.Run("BEGIN")
		a.Run("SELECT * FROM config_log_quartz WHERE target_type = 't' AND target_id = 'x' FOR UPDATE")
		b.Run(named(ids...).declare(2, "5"))
		if strings.HasPrefix(db.Value("SELECT VERSION()"), "5.7") { // it has no SKIP LOCKED, so the node splits the batch
			b.Fails(1205, call(seen))
			seen = batch{seen[0], seen[2]} // what was done before the wait must be reported now
		}
		require.Equal(t, "before y", seen.winners(b.Run(call(seen))))
		a.Run("COMMIT")
	}
}

func TestBatchThatWaitsDoesNotHoldUpAnother(t *testing.T) {
	db, a, b := pair(t)
	a.hosts("x", "y")
	a.runs(a.begin(-time.Minute, 1), -time.Minute, "1", "succeeded")
	waiting := b.sees("x")
	a.Run("BEGIN")
	a.Run("SELECT * FROM dblock_runs FOR UPDATE")
	answer := b.Queue(waiting.claim(0, "1", "request"))

	c := connect(t, db, "SET innodb_lock_wait_timeout = 1")
	c.Row(c.sees("y").account(books{}))
	require.Equal(t, "y", c.claims(c.sees("y"), 0, "1"))
	c.Row(c.sees("y").end(0))
	a.Run("COMMIT")
	require.Equal(t, "0", answered(t, answer)["n"])
}

func TestJobKeepsItsLastThousandRecordsOfSkips(t *testing.T) {
	db, a, _ := pair(t)
	a.hosts("x")
	seen := a.sees("x")
	for tick := range time.Duration(1005) {
		a.Row(seen.account(books{next: (tick + 1) * time.Minute, skipped: "held"}))
		seen[0]["dblock_skip_no"] = fmt.Sprint(int(tick) + 1)
		seen[0]["dblock_revision"] = a.Value("SELECT dblock_revision FROM config_log_quartz")
	}
	rows := a.Run("CALL proc_dm_skips('t', 'x', NULL)")
	require.Len(t, rows, 1000)
	for i, row := range rows {
		require.Equal(t, ms(time.Duration(1004-i)*time.Minute), row["tick_ms"])
	}
	require.Equal(t, "1000", db.Value("SELECT COUNT(*) FROM dblock_skips"))
	require.Equal(t, "done", a.rerun(4 * time.Minute)["status"])
	require.Equal(t, "acquired", a.rerun(5 * time.Minute)["status"])
}

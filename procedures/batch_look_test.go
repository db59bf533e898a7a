package procedures_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// A page is what node 1 asks proc_dm_node_look for.
type page struct {
	due, undecided      int
	from                time.Duration
	afterWake, afterJob int64
	shares, share       int
}

func (c caller) look(p page) []testdb.Row {
	c.t.Helper()
	numbers := fmt.Sprintf(strings.Repeat("%016d", 8),
		p.due, p.undecided, noon.Add(p.from).UnixMilli(), int64(1e15), p.afterWake, p.afterJob, max(p.shares, 1), p.share)
	return c.Run("CALL proc_dm_node_look(NULL, ?, 1, ?, 30000)", numbers, p.undecided > 0)
}

// fillJobs adds jobs of a type, numbered from 1, that need a node from wake on.
func fillJobs(db *testdb.Database, targetType string, count int, wake time.Duration) {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprintf("('', '%s', '%05d', '@daily', %s)", targetType, i+1, ms(wake))
	}
	db.Run("INSERT INTO config_log_quartz (id_key, target_type, target_id, dblock_schedule, dblock_wake_ms) VALUES " + strings.Join(rows, ","))
}

// declaresAll has a node report, and declare the jobs of a type.
func (c caller) declaresAll(node int, targetType string) {
	c.t.Helper()
	c.report(node, false)
	c.Run(`INSERT INTO dblock_node_jobs (target_type, target_id, node, job, since_ms, declared_ms, digest)
		SELECT target_type, target_id, ?, target_id, 0, ?, 0 FROM config_log_quartz WHERE target_type = ?`, node, node, targetType)
	c.Run("UPDATE dblock_nodes SET declared_ms = node WHERE node = ?", node)
}

func TestPagesOfAllSharesHaveEachDueJobOnce(t *testing.T) {
	db, a, _ := pair(t)
	fillJobs(db, "t", 300, 0)
	db.Run("UPDATE config_log_quartz SET dblock_wake_ms = IF(target_id < '00030', 0, dblock_wake_ms - 1) WHERE target_id < '00100'")
	a.declaresAll(1, "t")
	var jobs []int64
	for share := range 3 {
		before := len(jobs)
		for p := (page{due: 16, from: -time.Second, afterWake: -1, shares: 3, share: share}); ; {
			rows := a.look(p)
			require.LessOrEqual(t, len(rows), p.due)
			for _, row := range rows {
				jobs, p.afterWake, p.afterJob = append(jobs, row.Int("job")), row.Int("dblock_wake_ms"), row.Int("job")
			}
			if len(rows) < p.due {
				break
			}
		}
		require.InDelta(t, 100, len(jobs)-before, 30)
	}
	slices.Sort(jobs)
	require.Len(t, jobs, 300)
	require.Len(t, slices.Compact(jobs), 300)
}

func TestPageReadsNeitherThePagesBeforeItNorJobsThatNoNodeHas(t *testing.T) {
	db, a, _ := pair(t)
	fillJobs(db, "dead", 3000, -time.Hour)
	fillJobs(db, "t", 3000, 0)
	a.declaresAll(1, "t")
	for _, p := range []page{
		{due: 10, from: -time.Minute, afterWake: -1},
		{due: 10, from: -time.Minute, afterWake: noon.UnixMilli(), afterJob: 2000},
		{undecided: 10, afterJob: 2000},
	} {
		read := a.rowsRead(func() {
			rows := a.look(p)
			require.Len(t, rows, 10)
			require.Equal(t, p.afterJob+1, rows[0].Int("job"))
		})
		require.Less(t, read, int64(500), "%+v", p)
	}
}

func TestCrashedNodesCostTheListOfJobsNothingAndAreClearedAway(t *testing.T) {
	db, a, _ := pair(t)
	fillJobs(db, "t", 100, time.Hour)
	a.declaresAll(1, "t")
	list := func() { a.Run("CALL proc_dm_jobs(NULL, NULL)") }
	alone := a.rowsRead(list)
	for node := 2; node < 30; node++ {
		a.declaresAll(node, "t")
	}
	a.at(2*time.Minute).report(1, false)
	require.Equal(t, "2900", db.Value("SELECT COUNT(*) FROM dblock_node_jobs"), "the others may have been away with it")
	require.Less(t, a.rowsRead(list), alone+100)
	// MySQL 5.7.20 can end a DELETE early, so a node may take more than one report.
	for reports := 0; db.Value("SELECT COUNT(*) FROM dblock_node_jobs") != "100"; reports++ {
		require.Less(t, reports, 2800)
		a.report(1, false)
	}
	require.Len(t, a.Run("CALL proc_dm_nodes()"), 29)
}

func TestNodeThatComesBackWhileItIsBeingClearedAwayIsTold(t *testing.T) {
	db, a, _ := pair(t)
	fillJobs(db, "t", 6000, time.Hour)
	a.declaresAll(2, "t")
	a.at(2*time.Minute).report(1, false)
	require.Equal(t, "1000", db.Value("SELECT COUNT(*) FROM dblock_node_jobs"))
	require.Less(t, a.report(2, false).Int("declared_ms"), int64(2))
}

func TestEndOfALeaseWakesTheNodesOnlyIfSomethingWaits(t *testing.T) {
	db, a, _ := pair(t)
	ids := []string{"x", "idle", "triggered"}
	a.hosts(ids...)
	a.claims(a.sees(ids...), 0, "1")
	a.Run("CALL proc_dm_trigger('t', 'triggered', NULL)")
	db.Run("UPDATE config_log_quartz SET dblock_wake_ms = ?", int64(math.MaxInt64))
	seen := a.sees(ids...)
	a.end(seen[0]["token"], "failed")
	a.Run(seen[1:].end(0))
	for i, row := range a.sees(ids...) {
		require.Equal(t, []string{"0", ms(time.Minute), "0"}[i], row["dblock_wake_ms"], ids[i])
	}
	require.Empty(t, a.Run(seen.account(books{next: time.Hour})), "a node that saw them held would put them back to sleep")
}

func TestRunIsReportedAsEndedThoughARivalHasTakenItsLockSince(t *testing.T) {
	_, a, b := pair(t)
	ids := []string{"leased", "run", "overtaken"}
	a.hosts(ids...)
	a.claims(a.sees(ids...), 0, "1")
	seen := a.sees(ids...)
	a.Run(seen[:2].end(0))
	b.at(time.Minute).Run("CALL proc_dm_acquire('t', 'leased', 1000, NULL, NULL)")
	for _, id := range ids[1:] {
		require.Equal(t, "acquired", b.Row("CALL proc_dm_begin_run('t', ?, NULL, 1000, NULL, NULL, 1)", id)["status"])
	}
	require.Equal(t, "leased run", seen.winners(a.Run(seen.end(0))))
}

func TestTickThatWasHandedBackIsSkippedBeforeARerunTakesItsPlace(t *testing.T) {
	_, a, _ := pair(t)
	a.hosts("x")
	a.Run(a.sees("x").claim(0, "1", "undone"))
	a.at(time.Minute).skips(time.Minute, "held")
	a.handBack("undone")
	a.runs(a.rerun(time.Minute), time.Minute, "1", "succeeded")
	require.Equal(t, ms(time.Minute)+" "+ms(0), a.column("tick_ms", "CALL proc_dm_skips('t', 'x', NULL)"))
	a.runs(a.rerun(0), 0, "1", "succeeded")
}

func TestPausesAreKeptWhileATickMayWaitInOneAndNoLonger(t *testing.T) {
	db, a, _ := pair(t)
	a.hosts("x")
	full := strings.Repeat(fmt.Sprintf("%16s%16s", ms(time.Second), ms(2*time.Second)), 2000)
	db.Run("UPDATE config_log_quartz SET dblock_pauses = ?", fmt.Sprintf("%16s", ms(-time.Second))+full[16:])
	pauses := func() []string {
		a.Run("CALL proc_dm_pause('t', 'x', NULL)")
		a.Run("CALL proc_dm_resume('t', 'x')")
		return strings.Fields(a.sees("x")[0]["dblock_pauses"])
	}
	a.at(time.Minute)
	kept := pauses()
	require.Len(t, kept, 2*2000)
	require.Equal(t, ms(-time.Second), kept[0])
	a.skips(time.Minute, "paused")
	require.Len(t, pauses(), 2*50)
}

func TestReviewByANodeThatIsOutrankedReadsOnlyOneRival(t *testing.T) {
	db, a, _ := pair(t)
	fillJobs(db, "t", 200, time.Hour)
	for node := 1; node <= 10; node++ {
		a.declaresAll(node, "t")
	}
	// Its own declaration, the rival's, and on MariaDB the cache of subqueries.
	require.Less(t, a.rowsRead(func() { require.Empty(t, a.look(page{undecided: 64})) }), int64(3*200+100))
}

func TestNodeThatIsHalfwayThroughItsDeclarationAlreadyOutranksOthers(t *testing.T) {
	_, a, _ := pair(t)
	a.report(1, false)
	a.report(2, false)
	a.Run("CALL proc_dm_node_declare(1, 't', 'x', 1, 1, 100, 5, 1, 100, 100)")
	a.Run("CALL proc_dm_node_declare(1, 't', 'x', 1, 1, 200, 5, 2, NULL, NULL)")
	require.Empty(t, a.look(page{undecided: 64}))
}

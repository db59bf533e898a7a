package procedures_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// fill adds free locks of a type, each with two runs of the year before noon.
func fill(db *testdb.Database, targetType string, locks int) {
	rows := make([]string, locks)
	for i := range rows {
		rows[i] = fmt.Sprintf("('', '%s', '%05d', 2, %d, 'failed')", targetType, i, noon.AddDate(-1, 0, 0).UnixMicro()+int64(2*i))
	}
	db.Run("INSERT INTO config_log_quartz (id_key, target_type, target_id, run_no, run_token, run_outcome) VALUES " + strings.Join(rows, ","))
	db.Run(`INSERT INTO dblock_runs (target_type, target_id, slot, run_no, token, attempt, owner, started_at, outcome)
		SELECT target_type, target_id, 1, 1, run_token - 1, 1, '', NOW(), 'failed' FROM config_log_quartz WHERE target_type = ?`, targetType)
	db.Rows("ANALYZE TABLE config_log_quartz, dblock_runs")
}

// rowsRead counts the rows that the server reads during work.
func (c caller) rowsRead(work func()) int64 {
	count := func() (n int64) {
		for _, row := range c.Run("SHOW SESSION STATUS LIKE 'Handler_read%'") {
			n += row.Int("Value")
		}
		return n
	}
	before := count()
	work()
	return count() - before
}

func TestCallsForOneLockReadOnlyItsRows(t *testing.T) {
	db, a, _ := pair(t)
	fill(db, "t", 2000)
	for _, all := range []string{
		"history(NULL, NULL, 1)", "failures(NULL, NULL, 1)", "skips(NULL, NULL, 1)", "status(NULL, NULL)", "jobs(NULL, NULL)",
	} {
		a.Run("CALL proc_dm_" + all) // a plan made for all locks must not be kept
	}
	for _, s := range everyCall {
		if !s.is("prune") {
			require.Less(t, a.rowsRead(func() { a.follow(s) }), int64(1000), s.call)
		}
	}
}

func TestListsReadWhatTheyAnswerAndNotTheTable(t *testing.T) {
	db, a, _ := pair(t)
	fill(db, "many", 20000)
	fill(db, "few", 20)
	a.hosts("x")
	a.skips(0, "late")
	for call, rows := range map[string]int{
		"history(NULL, NULL, 50)": 50, "history('many', NULL, 50)": 50, "history('few', NULL, 5)": 5, "history('few', NULL, 50)": 40,
		"jobs(NULL, NULL)": 1, "skips(NULL, NULL, NULL)": 1,
	} {
		require.Less(t, a.rowsRead(func() { require.Len(t, a.Run("CALL proc_dm_"+call), rows, call) }), int64(2000), call)
	}
}

func TestNewestRunsAreTheHeadOfTheWholeHistory(t *testing.T) {
	_, a, _ := pair(t)
	a.at(-time.Hour).Run("CALL proc_dm_begin_run('t', 'abandoned', NULL, 1, NULL, NULL, NULL)")
	random := rand.New(rand.NewPCG(1, 2))
	for i := range time.Duration(60) {
		a.at(i / 5 * time.Second) // runs of different locks share a token
		lock := []any{[]string{"t", "u"}[random.IntN(2)], min(random.IntN(7), random.IntN(7))}
		token := a.Row("CALL proc_dm_begin_run(?, ?, NULL, 1000, ?, NULL, NULL)", lock[0], lock[1], fmt.Sprint(i))["token"]
		a.Run("CALL proc_dm_end_run(?, ?, ?, ?, NULL, NULL)", lock[0], lock[1], token, []string{"failed", "succeeded"}[random.IntN(2)])
	}
	a.beginUnscheduled()
	all := a.at(12 * time.Second).Run("CALL proc_dm_history(NULL, NULL, NULL)")
	require.Len(t, all, 62)

	for _, filter := range [][2]any{{nil, nil}, {"t", nil}, {nil, "0"}, {"u", "1"}} {
		runs := slices.DeleteFunc(slices.Clone(all), func(run testdb.Row) bool {
			return (filter[0] != nil && filter[0] != run["target_type"]) || (filter[1] != nil && filter[1] != run["target_id"])
		})
		failures := slices.DeleteFunc(slices.Clone(runs), func(run testdb.Row) bool {
			return run["outcome"] == "succeeded" || run["outcome"] == "running"
		})
		for procedure, want := range map[string][]testdb.Row{"history": runs, "failures": failures} {
			for _, n := range []int{1, 2, 3, 4, 5, 7, 10, 15, 25, 40, len(want), len(want) + 1} {
				got := a.Run("CALL proc_dm_"+procedure+"(?, ?, ?)", filter[0], filter[1], n)
				require.Equal(t, want[:min(n, len(want))], got, "%s %v %d", procedure, filter, n)
			}
		}
	}
}

func TestPruneDoesNotReadAgainTheLocksThatItKeeps(t *testing.T) {
	db, a, _ := pair(t)
	const kept = 10000
	fill(db, "kept", kept)
	db.Run("UPDATE config_log_quartz SET last_tick_ms = 1")
	fill(db, "old", 2001)
	prune := func(want string) int64 {
		return a.rowsRead(func() { require.Equal(t, want, a.Value("CALL proc_dm_prune(0)")) })
	}
	first := prune("1000")
	require.Less(t, prune("1000"), first-kept*9/10)
	fill(db, "early", 1)
	prune("2") // it goes round, since a caller may stop at the first short batch
	prune("0")
	require.Equal(t, fmt.Sprint(kept), db.Value("SELECT COUNT(*) FROM dblock_runs"))
}

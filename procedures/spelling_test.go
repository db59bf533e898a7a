package procedures_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const (
	beginSpelt = "CALL proc_dm_begin_run('t', ?, ?, 60000, NULL, NULL, 2)"
	rerunSpelt = "CALL proc_dm_begin_rerun('t', ?, ?, 60000, NULL, NULL, FALSE)"
)

// runsSpelt runs a tick as t/id, and checks that it was granted that tick and no other.
func (c caller) runsSpelt(id string, tick time.Duration, outcome string) {
	c.t.Helper()
	row := c.Row(beginSpelt, id, ms(tick))
	require.Subset(c.t, row, testdb.Row{"status": "acquired", "tick_ms": ms(tick)})
	c.Run("CALL proc_dm_end_run('t', ?, ?, ?, NULL, NULL)", id, row["token"], outcome)
}

func (c caller) refusesSpelling(id string, tick time.Duration, begunAs string) {
	c.t.Helper()
	for _, call := range []string{beginSpelt, rerunSpelt} {
		_, err := c.Try(call, id, ms(tick))
		require.EqualError(c.t, err,
			"Error 31001 (45000): dblock: the tick was begun as t/"+begunAs+", not t/"+id+": the two are one lock, so rename one")
		require.False(c.t, c.InTransaction())
	}
}

func TestTickThatWasBegunUnderAnotherSpellingIsAnErrorThatNamesBoth(t *testing.T) {
	_, a, _ := pair(t)
	a.Run("SET autocommit = 0")
	for first, second := range map[string]string{"aB": "Ab", "ハハ": "パパ", "café": "cafe\u0301"} {
		a.Run("CALL proc_dm_pause('t', ?, NULL)", second) // the row has its creator's spelling, which does not count
		a.Run("CALL proc_dm_resume('t', ?)", second)
		a.runsSpelt(first, 0, "succeeded")
		a.refusesSpelling(second, 0, first)
		require.Equal(t, "succeeded", a.Row(beginSpelt, first+" ", ms(0))["tick_outcome"], "spaces at the end do not count")

		a.runsSpelt(second, time.Second, "succeeded")
		a.refusesSpelling(first, time.Second, second)
		a.refusesSpelling(second, 0, first)
		require.Equal(t, "succeeded", a.Row(beginSpelt, first, ms(0))["tick_outcome"])
		for _, run := range a.Run("CALL proc_dm_history('t', ?, NULL)", first) {
			require.Equal(t, second, run["target_id"], "a lock is listed under one name")
		}
	}
}

func TestSpellingIsKeptWhileATickRunsAndThroughRunsWithNoTick(t *testing.T) {
	_, a, _ := pair(t)
	token := a.begin(0, 2)["token"]
	a.refusesSpelling("X", 0, "x")
	a.end(token, "failed")
	a.end(a.Row(beginSpelt, "X", nil)["token"], "succeeded")
	a.refusesSpelling("X", 0, "x")

	a.runsSpelt("x", 0, "succeeded")
	a.Run("CALL proc_dm_begin_run('t', 'X', ?, 60000, NULL, 'undone', 1)", ms(time.Second))
	a.handBack("undone")
	a.refusesSpelling("X", 0, "x")
	a.runsSpelt("x", time.Second, "succeeded") // a tick that was handed back was not begun
}

func TestRunThatOverwritesAnOlderOneKeepsItsSpelling(t *testing.T) {
	db, a, _ := pair(t)
	a.runsSpelt("x", 0, "succeeded")
	a.runsSpelt("x", time.Second, "succeeded")
	db.Run("UPDATE config_log_quartz SET run_no = 1000") // the next run takes the slot of the first
	a.runsSpelt("X", 2*time.Second, "succeeded")
	a.runsSpelt("X", 3*time.Second, "succeeded")
	a.refusesSpelling("x", 2*time.Second, "X")
}

func TestRetriesOfATickAreNotGivenToAnotherSpelling(t *testing.T) {
	_, a, _ := pair(t)
	a.runsSpelt("x", 0, "failed")
	a.runsSpelt("X", time.Second, "succeeded")
}

func TestNodesClaimKeepsItsSpelling(t *testing.T) {
	_, a, _ := pair(t)
	a.hosts("x", "longer")
	require.Len(t, a.Run(a.sees("X", "longer").claim(0, "1", "request")), 2)
	a.refusesSpelling("x", 0, "X")
	require.Equal(t, "held", a.Row(beginSpelt, "X", ms(0))["status"])
}

func TestSpellingsOfAnyLengthAndAlphabetRaiseTheSameError(t *testing.T) {
	_, a, _ := pair(t)
	for _, stem := range []string{"🙂", strings.Repeat("報", 127), strings.Repeat("🙂", 127)} {
		a.runsSpelt(stem+"a", 0, "succeeded")
		a.Fails(31001, beginSpelt, stem+"A", ms(0))
	}
}

func TestErrorShowsWhereLongSpellingsDiffer(t *testing.T) {
	_, a, _ := pair(t)
	for _, around := range [][2]int{{0, 126}, {63, 63}, {126, 0}, {42, 0}} {
		spelt := func(middle string) string {
			return strings.Repeat("報", around[0]) + middle + strings.Repeat("x", around[1])
		}
		a.runsSpelt(spelt("qZ"), 0, "succeeded")
		_, err := a.Try(beginSpelt, spelt("Qz"), ms(0))
		require.Regexp(t, `^Error 31001.* begun as \S*qZx*, not \S*Qzx*$`, err)
	}
}

func TestRunThatWasStoredWithNoSpellingRefusesNobody(t *testing.T) {
	db, a, _ := pair(t)
	a.runsSpelt("x", 0, "succeeded")
	db.Run("UPDATE config_log_quartz SET dblock_run_name = NULL")
	require.Equal(t, "done", a.Row(beginSpelt, "X", ms(0))["status"])
	a.runsSpelt("X", time.Second, "failed")
	require.Equal(t, "failed succeeded", a.outcomes())
}

package procedures_test

import (
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// interrupter returns a function that makes a call in a's session, and kills it at a random moment. killed is whether that came in time.
func interrupter(t *testing.T, a, killer caller) func(step) (rows []testdb.Row, killed bool) {
	took := map[step]time.Duration{} // the least that each has, which its kills are spread over
	return func(s step) ([]testdb.Row, bool) {
		sent := make(chan error)
		go func(delay time.Duration) {
			for start := time.Now(); time.Since(start) < delay; { // a sleep can take longer than the whole call
				runtime.Gosched()
			}
			_, err := killer.Try("KILL QUERY " + a.ID)
			sent <- err
		}(rand.N(took[s] + 1))
		start := time.Now()
		rows, err := a.Try(s.sql())
		if since := time.Since(start); err == nil && (took[s] == 0 || since < took[s]) {
			took[s] = since
		}
		require.NoError(t, <-sent)
		_, _ = a.Try("DO 0") // takes a kill that came too late for the call
		if err != nil {
			require.NotZero(t, testdb.Number(err), "%s: %v", s.call, err) // 1317, or one that the server would have handled itself
		}
		require.False(t, a.InTransaction(), s.call)
		return rows, err != nil
	}
}

// A kill between two statements of a procedure skips its handlers, so nothing could roll back there.
func TestCallKilledAtAnyMomentLeavesNoTransactionOpenAndCanBeRepeated(t *testing.T) {
	db, a, killer := pair(t)
	try := interrupter(t, a, killer)
	for grants, others := 0, 0; grants < 40 || others < 120; {
		for _, s := range everyCall {
			if s.reads() || s.is("guard") {
				a.follow(s)
				continue
			}
			grant := s.answer == "acquired" || s.is("node_claim")
			rows, killed := try(s)
			// A classic lock has no request id, so a repeat cannot find a grant that the killed call made.
			if killed && s.is("lock") && strings.Contains(s.call, "@until") {
				a.Run("CALL proc_dm_force_unlock('t', 'x')")
			}
			// A batch whose UPDATE was skipped answers, truly, that it has won no row.
			if killed || s.batch() {
				rows = a.Run(s.sql())
			}
			if answer := a.remember(rows); grant || !killed {
				require.Equal(t, s.answer, answer, s.call)
			}
			if killed && grant {
				grants++
			} else if killed {
				others++
			}
		}
		require.Equal(t, everyOutcome, a.outcomes())
		for _, table := range tables {
			db.Run("DELETE FROM " + table)
		}
	}
}

// A subquery that is killed can find nothing, with no error.
func TestKilledCallNeverSaysThatAJobHasNoNode(t *testing.T) {
	_, a, killer := pair(t)
	a.hosts("x")
	a.trigger(nil)
	try := interrupter(t, a, killer)
	for _, s := range []step{{"trigger('t', 'x', NULL)", "triggered"}, {"triggered('t', 'x', NULL, 0)", "waiting"}} {
		for range 1000 {
			if rows, killed := try(s); !killed {
				require.Equal(t, s.answer, rows[0]["status"])
			}
		}
	}
}

// On MariaDB 11.8, KILL QUERY now and then makes an UPDATE do nothing and report no error. A trigger does that every time.
func TestUpdateThatIsSkippedWithNoErrorChangesNoAnswer(t *testing.T) {
	db, a, _ := pair(t)
	var undo []string
	for _, column := range db.Rows("SHOW COLUMNS FROM config_log_quartz") {
		undo = append(undo, "NEW."+column["Field"]+" = OLD."+column["Field"])
	}
	// The condition lets an INSERT's ON DUPLICATE KEY UPDATE through, which no kill skips.
	db.Run(`CREATE TRIGGER skip BEFORE UPDATE ON config_log_quartz FOR EACH ROW
		IF @skip AND NEW.dblock_void <=> OLD.dblock_void THEN SET @skip = FALSE, ` + strings.Join(undo, ", ") + "; END IF")
	for _, s := range everyCall {
		a.Run("SET @skip = ?", !s.batch() && !s.is("pause", "unlock")) // an unlock raises 1317 instead
		a.follow(s)
	}
	require.Equal(t, everyOutcome, a.outcomes())
}

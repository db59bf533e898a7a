package procedures_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestCallsLeaveNoTraceInAnySession(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string][]string{
		"default":        nil,
		"autocommit off": {"SET autocommit = 0, completion_type = 'CHAIN'"},
		"lax latin1":     {"SET NAMES latin1", "SET sql_mode = '', time_zone = '-11:00'"},
		"strict gbk":     {"SET NAMES gbk", "SET sql_mode = 'ANSI,TRADITIONAL,NO_BACKSLASH_ESCAPES', sql_safe_updates = 1"},
		"read committed": {"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"},
		"statement log":  {"SET binlog_format = 'STATEMENT'"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := connect(t, testdb.Migrated(t), append(setup, "DO LAST_INSERT_ID(42)", "SET @v_now = 'mine', @v_lock_date = 'mine'")...)
			const settings = `SHOW SESSION VARIABLES
				WHERE variable_name REGEXP 'isolation$|read_only$|^(autocommit|time_zone|sql_mode|character_set_|last_insert)'`
			before := c.Run(settings)
			c.Run("COMMIT AND NO CHAIN")
			for _, s := range everyCall {
				for _, warning := range c.follow(s) {
					// The server takes their INSERT … SELECT and SKIP LOCKED for unsafe: see docs/schema.md.
					assert.True(t, s.batch() && warning["Code"] == "1592", "%s: %v", s.call, warning)
				}
				require.False(t, c.InTransaction(), s.call)
			}
			require.Equal(t, before, c.Run(settings))
			require.Equal(t, "mine mine 1", c.Value("SELECT CONCAT_WS(' ', @v_now, @v_lock_date, @released = 0)"))
			require.Equal(t, everyOutcome, c.outcomes())
		})
	}
}

// The probe for an open transaction sets the next one's isolation level, which the call must use up itself.
func TestCallsDoNotChangeTheNextTransactionsIsolation(t *testing.T) {
	db, a, _ := withLedger(t)
	a.Run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
	for i, s := range append([]step{{call: "failed guard"}}, everyCall...) {
		if i == 0 {
			a.Fails(31003, "CALL proc_dm_guard('t', 'x', 1)")
		} else {
			a.follow(s)
		}
		a.Run("BEGIN")
		a.Run("SELECT * FROM ledger")
		db.Run("INSERT INTO ledger VALUES (?)", i)
		require.Len(t, a.Run("SELECT * FROM ledger"), i+1, s.call)
		a.Run("COMMIT")
	}
}

func TestColumnsThatUsersHaveAddedAreNotTakenForAnotherTables(t *testing.T) {
	db, a, _ := pair(t)
	var columns []string
	for _, row := range db.Rows(`SELECT column_name AS name FROM information_schema.columns
		WHERE table_schema = DATABASE() AND LEFT(column_name, 7) <> 'dblock_'
		GROUP BY column_name HAVING SUM(table_name = 'config_log_quartz') = 0`) {
		columns = append(columns, "ADD `"+row["name"]+"` INT")
	}
	db.Run("ALTER TABLE config_log_quartz ADD status INT, ADD n INT, " + strings.Join(columns, ", "))
	for _, s := range everyCall {
		a.follow(s)
	}
	require.Equal(t, everyOutcome, a.outcomes())
}

func TestAccountWithOnlyExecuteCanCallEverything(t *testing.T) {
	t.Parallel()
	c := connect(t, testdb.Migrated(t).As("EXECUTE"))
	for _, s := range everyCall {
		c.follow(s)
	}
	require.Equal(t, everyOutcome, c.outcomes())
	c.Fails(1142, "DELETE FROM config_log_quartz")
}

func TestReadOnlyServerRefusesAllThatWouldWrite(t *testing.T) {
	db := testdb.Migrated(t)
	c := connect(t, db)
	c.Run("SET @token = ?", c.granted())
	db.SetGlobal("read_only", "1")
	before := dump(db)
	for _, s := range everyCall {
		if s.reads() || s.is("rights") {
			c.Run(s.sql())
			continue
		}
		c.Fails(31006, s.sql())
		c.Fails(31006, strings.Replace(s.sql(), "'x'", "'unused'", 1))
	}
	require.Equal(t, before, dump(db))
}

func TestBadArgumentsAreNamedAndChangeNothing(t *testing.T) {
	db, a, _ := pair(t)
	calls := []string{
		"proc_dm_lock('t', 'x', 525601, @until)", "proc_dm_lock('t', 'x', 1e30, @until)",
		"proc_dm_acquire('t', 'x', 0, NULL, NULL)", "proc_dm_acquire('t', 'x', NULL, NULL, NULL)",
		"proc_dm_acquire('t', 'x', 31536000001, NULL, NULL)",
		"proc_dm_acquire('t', 'x', 1, REPEAT('o', 256), NULL)", "proc_dm_acquire('t', 'x', 1, NULL, REPEAT('r', 256))",
		"proc_dm_renew('t', 'x', NULL, 1)", "proc_dm_renew('t', 'x', 1, -1)", "proc_dm_renew('t', 'x', 1, 9223372036854775807)",
		"proc_dm_release('t', 'x', NULL, NULL)", "proc_dm_release('t', 'x', 1, -1)", "proc_dm_release('t', 'x', 1, 31536000001)",
		"proc_dm_begin_run('t', 'x', -1, 1, NULL, NULL, 1)", "proc_dm_begin_run('t', 'x', 1, 1, NULL, NULL, 0)",
		"proc_dm_end_run('t', 'x', 1, 'abandoned', NULL, NULL)", "proc_dm_end_run('t', 'x', 1, NULL, NULL, NULL)",
		"proc_dm_pause('t', 'x', REPEAT('r', 1025))", "proc_dm_prune(NULL)", "proc_dm_prune(-1)", "proc_dm_history(NULL, NULL, 0)",
		"proc_dm_hand_back('t', 'x', NULL)", "proc_dm_hand_back('t', 'x', '')", "proc_dm_hand_back('t', 'x', REPEAT('r', 256))",
		"proc_dm_cancel('t', 'x', REPEAT('w', 256))", "proc_dm_trigger('t', 'x', -1)", "proc_dm_triggered('t', 'x', NULL, NULL)",
		"proc_dm_begin_rerun('t', 'x', NULL, 1, NULL, NULL, FALSE)", "proc_dm_begin_rerun('t', 'x', -1, 1, NULL, NULL, TRUE)",
		"proc_dm_begin_rerun('t', 'x', 1, 0, NULL, NULL, NULL)", "proc_dm_begin_rerun('t', 'x', 1, 1, REPEAT('o', 256), NULL, NULL)",
		"proc_dm_failures(NULL, NULL, 0)", "proc_dm_skips(NULL, NULL, 0)", "proc_dm_forget(NULL, NULL)",
		"proc_dm_node_report(0, 'web', 'v1', 0, 1, 0, FALSE, 30000, 0)", "proc_dm_node_report(1, NULL, 'v1', 0, 1, 0, FALSE, 30000, 0)",
		"proc_dm_node_end(0, '', '', '', '')", "proc_dm_node_end(65, REPEAT('t', 65), REPEAT('x', 65), '', '')",
	}
	for _, s := range everyCall {
		if !strings.Contains(s.call, "'t', 'x'") {
			continue
		}
		names := []string{"''", "'  '", "_utf8mb4 '\u200b'", "_utf8mb4 '\u0301'"}
		if s.batch() && !s.is("node_declare") { // only that one makes rows, and the others find none by such a name
			names = names[:1]
		}
		names = append(names, "REPEAT('n', 129)", "CONCAT('n', SPACE(70000), 'n')")
		if !s.is("status", "history", "failures", "skips", "jobs", "node_look", "forget") {
			names = append(names, "NULL")
		}
		for _, name := range names {
			calls = append(calls, "proc_dm_"+strings.Replace(s.call, "'t'", name, 1), "proc_dm_"+strings.Replace(s.call, "'x'", name, 1))
		}
	}
	slices.Sort(calls)
	calls = slices.Compact(calls)
	a.Run("SET @token = 1")
	for _, mode := range []string{"", "TRADITIONAL"} {
		a.Run("SET sql_mode = ?", mode)
		for _, call := range calls {
			_, err := a.Try("CALL " + call)
			require.ErrorContains(t, err, "Error 31001 (45000): dblock: ", call)
		}
	}
	db.Run("DELETE FROM dblock_cells") // the numbers that a declaration puts in first
	require.Empty(t, dump(db))
}

func TestNamesCompareAlikeFromEveryCharacterSet(t *testing.T) {
	db, a, _ := pair(t)
	latin1 := connect(t, db, "SET NAMES latin1")
	acquire := func(c caller, id string) string {
		return c.Row(fmt.Sprintf("CALL proc_dm_acquire('t', '%s', 1000, NULL, NULL)", id))["status"]
	}
	for _, id := range []string{"café", "🙂", "🙃", "報告", " café", strings.Repeat("🙂", 128)} {
		require.Equal(t, "acquired", acquire(a, id), id)
	}
	require.Equal(t, "held", acquire(a, "CAFE  "))
	require.Equal(t, "held", acquire(latin1, "caf\xe9"))

	a.hosts("né", "longer")
	require.Len(t, latin1.Run(strings.ReplaceAll(a.sees("NÉ", "longer").claim(0, "1", "request"), "É", "\xc9")), 2)
	require.Equal(t, "cancelled", latin1.Value("CALL proc_dm_cancel('t', 'n\xe9', 'Zo\xeb')"))
	require.Equal(t, "cancelled by Zoë", a.Row("CALL proc_dm_history('t', 'ne', 1)")["detail"])
}

package procedures_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// everyCall takes each procedure down its main paths. See follow.
var everyCall = []string{
	"proc_dm_status('t', 'x')", "proc_dm_force_unlock('t', 'x')", "proc_dm_release('t', 'x', 1, NULL)",
	"proc_dm_acquire('t', 'x', 1000, NULL, 'a')", "proc_dm_acquire('t', 'x', 1000, NULL, 'a')", "proc_dm_acquire('t', 'x', 1000, NULL, 'b')",
	"proc_dm_renew('t', 'x', TOKEN, 1000)", "proc_dm_renew('t', 'x', 1, 1000)", "proc_dm_guard('t', 'x', TOKEN)",
	"proc_dm_release('t', 'x', TOKEN, 1)", "proc_dm_release('t', 'x', TOKEN, 1)", "proc_dm_force_unlock('t', 'x')",
	"proc_dm_prune(0)", "proc_dm_lock('t', 'x', 2, @until)", "proc_dm_lock('t', 'x', 1, @refused)",
	"proc_dm_unlock('t', 'x', @until, @released)", "proc_dm_unlock('t', 'x', NULL, @released)", "proc_dm_prune(0)",
	"proc_dm_begin_run('t', 'x', 1, 1000, NULL, NULL, 2)", "proc_dm_begin_run('t', 'x', 1, 1000, NULL, NULL, 2)",
	"proc_dm_end_run('t', 'x', TOKEN, 'failed', REPEAT('x', 2000), NULL)", "proc_dm_begin_run('t', 'x', 1, 1000, NULL, NULL, 2)",
	"proc_dm_end_run('t', 'x', TOKEN, 'succeeded', NULL, NULL)", "proc_dm_end_run('t', 'x', 1, 'succeeded', NULL, NULL)",
	"proc_dm_pause('t', 'x', 'why')", "proc_dm_resume('t', 'x')",
	"proc_dm_status('t', 'x')", "proc_dm_history('t', 'x', 5)", "proc_dm_now()",
}

// follow makes one of everyCall, with the latest token and whatever transaction it needs, and returns its warnings.
func (c caller) follow(call string) []testdb.Row {
	c.t.Helper()
	if strings.Contains(call, "guard") || strings.Contains(call, "_lock(") || strings.Contains(call, "dm_unlock(") {
		c.Run("BEGIN")
		defer c.Run("COMMIT AND NO CHAIN")
	}
	rows := c.Run("CALL " + strings.ReplaceAll(call, "TOKEN", "@token"))
	warnings := c.Run("SHOW WARNINGS")
	if len(rows) == 1 && rows[0]["status"] == "acquired" {
		c.Run("SET @token = " + rows[0]["token"])
	}
	return warnings
}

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
			const settings = `SHOW SESSION VARIABLES WHERE variable_name REGEXP 'isolation$|read_only$|^(autocommit|time_zone|sql_mode|character_set_|last_insert)'`
			before := c.Run(settings)
			c.Run("COMMIT AND NO CHAIN")
			for _, call := range everyCall {
				require.Empty(t, c.follow(call), call)
				require.False(t, c.InTransaction(), call)
			}
			require.Equal(t, before, c.Run(settings))
			require.Equal(t, "mine mine 1", c.Value("SELECT CONCAT_WS(' ', @v_now, @v_lock_date, @released = 0)"))
			require.Equal(t, "succeeded failed", c.outcomes())
		})
	}
}

// The probe for an open transaction sets the next one's isolation level, which the call must use up itself.
func TestCallsDoNotChangeTheNextTransactionsIsolation(t *testing.T) {
	db, a, _ := withLedger(t)
	a.Run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
	for i, call := range append([]string{"failed guard"}, everyCall...) {
		if i == 0 {
			a.Fails(31003, "CALL proc_dm_guard('t', 'x', 1)")
		} else {
			a.follow(call)
		}
		a.Run("BEGIN")
		a.Run("SELECT * FROM ledger")
		db.Run("INSERT INTO ledger VALUES (?)", i)
		require.Len(t, a.Run("SELECT * FROM ledger"), i+1, call)
		a.Run("COMMIT")
	}
}

func TestAccountWithOnlyExecuteCanCallEverything(t *testing.T) {
	t.Parallel()
	c := connect(t, testdb.Migrated(t).As("EXECUTE"))
	for _, call := range everyCall {
		c.follow(call)
	}
	require.Equal(t, "succeeded failed", c.outcomes())
	c.Fails(1142, "DELETE FROM config_log_quartz")
}

func TestReadOnlyServerRefusesAllThatWouldWrite(t *testing.T) {
	db := testdb.Migrated(t)
	c := connect(t, db)
	c.Run("SET @token = ?", c.granted())
	db.SetGlobal("read_only", "1")
	before := dump(db)
	for _, call := range everyCall {
		if strings.Contains(call, "status") || strings.Contains(call, "history") || strings.Contains(call, "now") {
			c.follow(call)
			continue
		}
		for _, id := range []string{"'x'", "'unused'"} {
			c.Fails(31006, "CALL "+strings.NewReplacer("TOKEN", "@token", "'t', 'x'", "'t', "+id).Replace(call))
		}
	}
	require.Equal(t, before, dump(db))
}

func TestBadArgumentsAreNamedAndChangeNothing(t *testing.T) {
	db, a, _ := pair(t)
	calls := []string{
		"proc_dm_lock('t', 'x', 525601, @until)", "proc_dm_lock('t', 'x', 1e30, @until)",
		"proc_dm_acquire('t', 'x', 0, NULL, NULL)", "proc_dm_acquire('t', 'x', NULL, NULL, NULL)", "proc_dm_acquire('t', 'x', 31536000001, NULL, NULL)",
		"proc_dm_acquire('t', 'x', 1, REPEAT('o', 256), NULL)", "proc_dm_acquire('t', 'x', 1, NULL, REPEAT('r', 256))",
		"proc_dm_renew('t', 'x', NULL, 1)", "proc_dm_renew('t', 'x', 1, -1)", "proc_dm_renew('t', 'x', 1, 9223372036854775807)",
		"proc_dm_release('t', 'x', NULL, NULL)", "proc_dm_release('t', 'x', 1, -1)", "proc_dm_release('t', 'x', 1, 31536000001)",
		"proc_dm_begin_run('t', 'x', -1, 1, NULL, NULL, 1)", "proc_dm_begin_run('t', 'x', 1, 1, NULL, NULL, 0)",
		"proc_dm_end_run('t', 'x', 1, 'abandoned', NULL, NULL)", "proc_dm_end_run('t', 'x', 1, NULL, NULL, NULL)",
		"proc_dm_pause('t', 'x', REPEAT('r', 1025))", "proc_dm_prune(NULL)", "proc_dm_prune(-1)", "proc_dm_history(NULL, NULL, 0)",
	}
	for _, call := range everyCall {
		names := []string{"''", "'  '", "REPEAT('n', 129)", "CONCAT('n', SPACE(70000), 'n')"}
		if !strings.Contains(call, "status") && !strings.Contains(call, "history") {
			names = append(names, "NULL")
		}
		for _, name := range names {
			if strings.Contains(call, "'t', 'x'") {
				calls = append(calls, strings.Replace(call, "'t'", name, 1), strings.Replace(call, "'x'", name, 1))
			}
		}
	}
	for _, mode := range []string{"", "TRADITIONAL"} {
		a.Run("SET sql_mode = ?", mode)
		for _, call := range calls {
			_, err := a.Try("CALL " + strings.ReplaceAll(call, "TOKEN", "1"))
			require.ErrorContains(t, err, "Error 31001 (45000): dblock: ", call)
		}
	}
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
}

package procedures_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// A step is a call, and its status or else how many rows it returns.
type step struct{ call, answer string }

// everyCall takes each procedure down its main paths, and leaves everyOutcome in the history.
// A variable that is named after a column has that column's last value: see remember.
var everyCall = []step{
	{"status('t', 'x')", "0"},
	{"force_unlock('t', 'x')", "free"},
	{"release('t', 'x', 1, NULL)", "lost"},
	{"hand_back('t', 'x', 'unsent')", "none"},
	{"acquire('t', 'x', 1000, NULL, 'a')", "acquired"},
	{"acquire('t', 'x', 1000, NULL, 'a')", "acquired"},
	{"acquire('t', 'x', 1000, NULL, 'b')", "held"},
	{"renew('t', 'x', @token, 1000)", "renewed"},
	{"renew('t', 'x', 1, 1000)", "lost"},
	{"guard('t', 'x', @token)", "0"},
	{"release('t', 'x', @token, 1)", "released"},
	{"release('t', 'x', @token, 1)", "released"},
	{"force_unlock('t', 'x')", "released"},
	{"prune(0)", "1"},
	{"lock('t', 'x', 2, @until)", "0"},
	{"lock('t', 'x', 1, @refused)", "0"},
	{"unlock('t', 'x', @until, @released)", "0"},
	{"unlock('t', 'x', NULL, @released)", "0"},
	{"force_unlock('t', 'x')", "free"},
	{"prune(0)", "1"},

	{"begin_run('t', 'x', 1, 1000, NULL, 'c', 2)", "acquired"},
	{"begin_run('t', 'x', 1, 1000, NULL, NULL, 2)", "held"},
	{"end_run('t', 'x', @token, 'failed', REPEAT('x', 2000), NULL)", "released"},
	{"begin_run('t', 'x', 1, 1000, NULL, 'd', 2)", "acquired"},
	{"hand_back('t', 'x', 'd')", "returned"},
	{"begin_run('t', 'x', 1, 1000, NULL, 'e', 2)", "acquired"},
	{"end_run('t', 'x', @token, 'succeeded', NULL, NULL)", "released"},
	{"end_run('t', 'x', 1, 'succeeded', NULL, NULL)", "lost"},
	{"pause('t', 'x', 'why')", "paused"},
	{"resume('t', 'x')", "resumed"},

	{"trigger('t', 'x', NULL)", "no-node"},
	{"node_report(1, 'web', 'v1', 0, 1, 0, FALSE, 30000, 0)", "1"},
	{"node_declare(1, 'u', 'new', 1, 1, 1, 5, NULL, NULL, NULL)", "1"},
	{"node_declare(1, 't', 'x', 0, 1, 1, 5, 1, 1, 1)", "1"},
	{"node_look('t', 'x', 1, TRUE, 30000)", "1"},
	{"node_account(1, 't', 'x', @dblock_revision, 1, 2, 100, '@daily', 'UTC', -1, '{}', 1, 2, 3, 3, 2, '', 1, 2, 2, 1, 'held', '[]')", "1"},
	{"node_account(1, 't', 'x', 100, 1, 2, 200, '@daily', 'UTC', -1, '{}', 1, 3, 4, 4, 2, '', 2, 3, 3, 1, 'late', '[]')", "1"},
	{"node_claim(1, 't', 'x', @token, 2, 200, 4, 1, 1, 1000, 5, 5, 'web', 'f')", "1"},
	{"node_end(1, 't', 'x', @token, 0)", "1"},
	{"node_end(1, 't', 'x', 1, 0)", "0"},
	{"trigger('t', 'x', 1)", "succeeded"},
	{"trigger('t', 'x', 2)", "triggered"},
	{"triggered('t', 'x', 2, @token)", "waiting"},
	{"begin_rerun('t', 'x', 2, 1000, NULL, 'g', TRUE)", "acquired"},
	{"hand_back('t', 'x', 'g')", "returned"},
	{"begin_rerun('t', 'x', 2, 1000, NULL, 'h', TRUE)", "acquired"},
	{"cancel('t', 'x', 'Ann')", "cancelled"},
	{"renew('t', 'x', @token, 1000)", "renewed"},
	{"end_run('t', 'x', @token, 'failed', 'stopped', NULL)", "released"},
	{"cancel('t', 'x', NULL)", "idle"},
	{"begin_rerun('t', 'x', 4, 1000, NULL, NULL, FALSE)", "done"},
	{"judge_rerun('t', 'x', 3, @refusal, @attempt)", "0"},

	{"status('t', 'x')", "1"},
	{"history('t', 'x', 5)", "4"},
	{"failures('t', 'x', 5)", "2"},
	{"skips('t', 'x', 5)", "2"},
	{"jobs('t', 'x')", "1"},
	{"nodes()", "1"},
	{"forget('t', 'x')", "live"},
	{"node_report(1, 'web', 'v1', 0, 1, 0, TRUE, 30000, 0)", "1"},
	{"forget('t', 'x')", "forgotten"},
	{"forget('t', 'x')", "unknown"},
	{"rights()", "ok"},
	{"now()", "1"},
}

const everyOutcome = "failed succeeded succeeded failed"

func (s step) sql() string { return "CALL proc_dm_" + s.call }

func (s step) is(procedures ...string) bool {
	name, _, _ := strings.Cut(s.call, "(")
	return slices.Contains(procedures, name)
}

// reads reports whether the procedure writes nothing, and joins an open transaction.
func (s step) reads() bool {
	return s.is("status", "history", "failures", "skips", "jobs", "nodes", "triggered", "judge_rerun", "node_look", "now")
}

// commits reports whether the procedure ends its own transactions, and so refuses an open one.
func (s step) commits() bool {
	return !s.reads() && !s.is("lock", "unlock", "guard", "release", "end_run")
}

func (s step) batch() bool { return s.is("node_declare", "node_account", "node_claim", "node_end") }

// follow takes a step in whatever transaction it needs, and returns its warnings.
func (c caller) follow(s step) []testdb.Row {
	c.t.Helper()
	if s.is("guard", "lock", "unlock") {
		c.Run("BEGIN")
		defer c.Run("COMMIT AND NO CHAIN")
	}
	rows := c.Run(s.sql())
	warnings := c.Run("SHOW WARNINGS")
	require.Equal(c.t, s.answer, c.remember(rows), s.call)
	return warnings
}

// remember keeps in variables what later steps need of a result, and returns its answer.
func (c caller) remember(rows []testdb.Row) string {
	if len(rows) == 1 {
		for _, column := range []string{"token", "dblock_revision"} {
			if value := rows[0][column]; value != "" && value != null {
				c.Run("SET @" + column + " = " + value)
			}
		}
		if status := rows[0]["status"]; status != "" {
			return status
		}
	}
	return fmt.Sprint(len(rows))
}

func TestEveryCallHasEveryProcedure(t *testing.T) {
	files, err := filepath.Glob("*.sql")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		i := slices.IndexFunc(everyCall, func(s step) bool { return s.is(strings.TrimSuffix(strings.TrimPrefix(file, "proc_dm_"), ".sql")) })
		require.NotEqual(t, -1, i, "add %s to everyCall", file)
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		require.Equal(t, everyCall[i].reads(), !strings.Contains(string(text), "MODIFIES SQL DATA"), file)
	}
}

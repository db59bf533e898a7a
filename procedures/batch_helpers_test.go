package procedures_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// A batch is jobs of the type t, each as proc_dm_node_look showed it, and with its "id".
// Its methods give the text of a call, as a node that saw those rows would make it.
type batch []testdb.Row

func named(ids ...string) (b batch) {
	for _, id := range ids {
		b = append(b, testdb.Row{"id": id})
	}
	return b
}

func (c caller) sees(ids ...string) batch {
	c.t.Helper()
	b := named(ids...)
	for i, id := range ids {
		b[i] = c.Row("CALL proc_dm_node_look('t', ?, NULL, FALSE, 30000)", id)
		b[i]["id"] = id
	}
	return b
}

func (b batch) call(procedure string, args ...string) string {
	width := 0
	for _, row := range b {
		width = max(width, utf8.RuneCountInString(row["id"]))
	}
	var ids string
	for _, row := range b {
		ids += fmt.Sprintf("%-*s", width, row["id"])
	}
	return fmt.Sprintf("CALL %s(%d, %s, '%s', %s)", procedure, len(b), b.text("t"), ids, strings.Join(args, ", "))
}

// column is a list of numbers, one from each row.
func (b batch) column(name string) string {
	var list string
	for _, row := range b {
		list += cell(row[name])
	}
	return "'" + list + "'"
}

// number and text are lists with one value for all rows.
func (b batch) number(value string) string { return b.text(cell(value)) }
func (b batch) text(value string) string   { return "'" + strings.Repeat(value, len(b)) + "'" }

func cell(number string) string {
	if number == null {
		number = "-1"
	}
	return fmt.Sprintf("%020d", testdb.Row{"n": number}.Int("n"))
}

func (b batch) declare(node int, digest string) string {
	declared := b.number(ms(0))
	return b.call("proc_dm_node_declare", b.number("7"), declared, declared, b.number(digest), strconv.Itoa(node), ms(0), ms(0))
}

// books is what a node writes of a job that has a tick each minute.
type books struct {
	// next is the first tick that waits.
	next    time.Duration
	maxLate string
	// skipped, if set, is the reason for a new record of the ticks just before next: the last, and this many more.
	skipped string
	more    int
	// revision is the row's afterwards, and random if it is 0.
	revision int64
}

func (b batch) account(books books) string {
	last := books.next - time.Minute
	skip := []string{
		b.column("dblock_skip_no"), b.column("dblock_skip_first_ms"), b.column("dblock_skip_last_ms"),
		b.column("dblock_skip_ticks"), b.text(strings.TrimPrefix(b[0]["dblock_skip_reason"], null)), b.text("[]"),
	}
	if books.skipped != "" {
		for _, row := range b {
			row["next_skip_no"] = fmt.Sprint(row.Int("dblock_skip_no") + 1)
		}
		skip = []string{
			b.column("next_skip_no"), b.number(ms(last - time.Duration(books.more)*time.Minute)), b.number(ms(last)),
			b.number(fmt.Sprint(books.more + 1)), b.text(books.skipped), b.text("[]"),
		}
	}
	return b.call("proc_dm_node_account", append([]string{
		b.column("dblock_revision"), b.column("last_tick_ms"), b.column("tick_attempts"), fmt.Sprint(cmp.Or(books.revision, rand.Int64N(1<<62))),
		b.text("* * * * *"), b.text("UTC"), b.number(cmp.Or(books.maxLate, null)), b.text("{}"), b.number("1"),
		b.number(ms(last)), b.number(ms(books.next)), b.number(ms(books.next)), b.column("tick_max_attempts"), b.text(""),
	}, skip...)...)
}

// claim asks for a minute, and allows three attempts.
func (b batch) claim(tick time.Duration, attempt, requestID string) string {
	next := b.number(ms(tick + time.Minute))
	return b.call("proc_dm_node_claim", b.column("token"), b.column("run_outcome"), b.column("dblock_revision"),
		b.number(ms(tick)), b.number(attempt), b.number("3"), b.number("60000"), next, next, "'node'", "'"+requestID+"'")
}

func (b batch) end(at time.Duration) string {
	return b.call("proc_dm_node_end", b.column("token"), b.number(ms(at)))
}

// winners names the jobs for which a call returned a row.
func (b batch) winners(rows []testdb.Row) string {
	won := make([]string, len(b))
	for _, row := range rows {
		won[row.Int("n")] = b[row.Int("n")]["id"]
	}
	return strings.Join(strings.Fields(strings.Join(won, " ")), " ")
}

func (c caller) report(node int, leaving bool) testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_node_report(?, ?, 'v1', 0, 2, 1, ?, 30000, 0)", node, fmt.Sprint("node ", node), leaving)
}

// hosts makes node 1 live, with jobs whose first tick is at noon.
func (c caller) hosts(ids ...string) {
	c.t.Helper()
	c.report(1, false)
	c.Run(named(ids...).declare(1, "5"))
	require.Len(c.t, c.Run(c.sees(ids...).account(books{})), len(ids))
}

// skips records one tick of t/x as skipped.
func (c caller) skips(tick time.Duration, reason string) {
	c.t.Helper()
	c.Row(c.sees("x").account(books{next: tick + time.Minute, skipped: reason}))
}

package manual

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

const reference = "docs/sql.md"

func TestReferenceShowsWhatTheServerAnswers(t *testing.T) {
	requirePage(t, reference, replay(t, testdb.Migrated(t), read(t, reference)))
}

func TestReferenceHasEveryProcedureAsItIsDeclared(t *testing.T) {
	t.Parallel()
	entries := map[string]string{}
	for _, section := range regexp.MustCompile(`(?m)^#+ `).Split(read(t, reference), -1) {
		if name, text, _ := strings.Cut(section, "\n"); strings.HasPrefix(name, "proc_dm_") {
			entries[name] = text
		}
	}
	procedures := procedureTexts(t)
	// Those that only dblock calls have a line in a table, in place of an entry.
	for _, name := range captures(regexp.MustCompile("(?m)^\\| `(proc_dm_\\w+)` \\|"), read(t, reference)) {
		require.Contains(t, procedures, name)
		delete(procedures, name)
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(procedures)), slices.Collect(maps.Keys(entries)))

	for name, text := range procedures {
		entry := entries[name]
		head, _, _ := strings.Cut(text[strings.Index(text, "CREATE PROCEDURE "+name):], "BEGIN")
		var parameters []string
		for _, match := range regexp.MustCompile(`\b(IN|OUT|INOUT) +(\w+) +(\w+)`).FindAllStringSubmatch(head, -1) {
			parameters = append(parameters, strings.TrimPrefix(strings.Join(match[1:], " "), "IN "))
			if !strings.HasPrefix(match[2], "p_target_") {
				require.Regexp(t, "(?m)^\\|[^|]*`"+match[2]+"`", entry, "%s does not explain %s", name, match[2])
			}
		}
		signatures := captures(fenced("text"), entry)
		require.Len(t, signatures, 1, "%s needs an entry with one signature", name)
		require.Equal(t, name+"("+strings.Join(parameters, ", ")+")", strings.Join(strings.Fields(signatures[0]), " "))
		require.Contains(t, entry, "\nCALL "+name+"(")
		require.Contains(t, read(t, reference), "(#"+name+")", "the index lacks it")
	}
}

func TestReferenceListsEveryErrorThatIsRaised(t *testing.T) {
	t.Parallel()
	var raised []string
	for _, text := range procedureTexts(t) {
		raised = append(raised, captures(regexp.MustCompile(`MYSQL_ERRNO = (31\d+)`), text)...)
	}
	slices.Sort(raised)
	require.Equal(t, slices.Compact(raised), captures(regexp.MustCompile(`(?m)^\| (31\d{3}) \|`), read(t, reference)))
}

// procedureTexts has each procedure as it is installed, by name.
func procedureTexts(t *testing.T) map[string]string {
	known, err := sqltext.Migrations(migrations.FS)
	require.NoError(t, err)
	return sqltext.Procedures(known)
}

// replay runs a page's SQL in one session, and returns the page with the server's
// answers in place of those that it shows. A statement is a line, and answers are "--" lines.
func replay(t *testing.T, db *testdb.Database, page string) string {
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()

	return fenced("sql").ReplaceAllStringFunc(page, func(block string) string {
		var replayed strings.Builder
		for line := range strings.Lines(block) {
			if strings.HasPrefix(line, "--") {
				continue
			}
			replayed.WriteString(line)
			if line == "\n" || strings.HasPrefix(line, "```") {
				continue
			}
			statement, _, ended := strings.Cut(line, ";")
			require.True(t, ended, "a statement must end on its own line: %s", line)
			for shown := range strings.Lines(answer(t, conn, statement)) {
				replayed.WriteString("-- " + shown)
			}
		}
		return replayed.String()
	})
}

// answer runs a statement, and lays out its result or its error.
func answer(t *testing.T, conn *sql.Conn, statement string) string {
	table, err := query(t, conn, statement)
	if failure, ok := errors.AsType[*mysql.MySQLError](err); ok && string(failure.SQLState[:]) == "45000" {
		return fmt.Sprintf("ERROR %d: %s\n", failure.Number, failure.Message)
	}
	require.NoError(t, err, statement)

	const widest = 120
	if text := align(table); strings.Index(text, "\n") <= widest {
		return text
	}
	turned := make([][]string, len(table[0]))
	for _, row := range table {
		for i, value := range row {
			turned[i] = append(turned[i], value)
		}
	}
	return align(turned)
}

// query returns the columns' names and then the rows, or nothing if there is no result set.
func query(t *testing.T, conn *sql.Conn, statement string) ([][]string, error) {
	rows, err := conn.QueryContext(t.Context(), statement)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil || len(columns) == 0 {
		return nil, err
	}
	table := [][]string{columns}
	for rows.Next() {
		targets := make([]any, len(columns))
		for i := range targets {
			targets[i] = new(sql.NullString)
		}
		require.NoError(t, rows.Scan(targets...))
		row := slices.Repeat([]string{testdb.Null}, len(columns))
		for i, target := range targets {
			if value := target.(*sql.NullString); value.Valid {
				row[i] = value.String
			}
		}
		table = append(table, row)
	}
	return table, rows.Err()
}

func align(table [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range table {
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t")) // a Builder never fails
	}
	_ = columns.Flush()
	return text.String()
}

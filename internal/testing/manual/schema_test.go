package manual

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const schemaPage = "docs/schema.md"

func TestSchemaPageShowsTheTablesThatTheMigrationsLeave(t *testing.T) {
	text := tablesOf(testdb.Migrated(t))
	requirePage(t, schemaPage, fenced("sql").ReplaceAllLiteralString(read(t, schemaPage), "```sql\n"+text+"```"))
	require.Contains(t, read(t, schemaPage), text)

	copied := testdb.Empty(t)
	for statement := range strings.SplitSeq(text, "\n\n") {
		copied.Run(statement)
	}
	require.Equal(t, text, tablesOf(copied))
}

// tablesOf is SHOW CREATE TABLE without what differs from server to server.
func tablesOf(db *testdb.Database) string {
	var statements []string
	for _, table := range db.Rows(`SELECT table_name AS name, engine AS engine, table_collation AS collated, table_comment AS about
		FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name <> 'dblock_migrations'
		ORDER BY CAST(table_name AS BINARY)`) {
		lines := append(columnsOf(db, table["name"]), keysOf(db, table["name"])...)
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (\n  %s\n) ENGINE = %s COLLATE %s\n  COMMENT %s;\n",
			table["name"], strings.Join(lines, ",\n  "), table["engine"], table["collated"], quoted(table["about"])))
	}
	return strings.Join(statements, "\n")
}

func columnsOf(db *testdb.Database, table string) (lines []string) {
	columns := db.Rows(`SELECT column_name AS name, column_type AS type, is_nullable AS nullable, column_default AS value,
		column_comment AS about
		FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position`, table)
	width := 0
	for _, column := range columns {
		width = max(width, len(column["name"]))
	}
	for _, column := range columns {
		kind := regexp.MustCompile(`int\(\d+\)`).ReplaceAllString(strings.Replace(column["type"], "tinyint(1)", "boolean", 1), "int")
		line := fmt.Sprintf("%-*s %s", width, column["name"], regexp.MustCompile(`^\w+`).ReplaceAllStringFunc(kind, strings.ToUpper))
		if column["nullable"] == "NO" {
			line += " NOT NULL"
		} else if kind == "timestamp" { // which some servers would make NOT NULL
			line += " NULL"
		}
		if value := strings.Trim(column["value"], "'"); value != testdb.Null { // MariaDB quotes a string, and MySQL does not
			if strings.HasPrefix(kind, "enum") {
				value = quoted(value)
			}
			line += " DEFAULT " + value
		}
		if column["about"] != "" {
			line += " COMMENT " + quoted(column["about"])
		}
		lines = append(lines, line)
	}
	return lines
}

func keysOf(db *testdb.Database, table string) (lines []string) {
	for _, key := range db.Rows(`SELECT IF(index_name = 'PRIMARY', 'PRIMARY KEY',
		CONCAT(IF(MAX(non_unique), '', 'UNIQUE '), 'KEY ', index_name)) AS name,
		GROUP_CONCAT(column_name ORDER BY seq_in_index SEPARATOR ', ') AS parts FROM information_schema.statistics
		WHERE table_schema = DATABASE() AND table_name = ? GROUP BY index_name ORDER BY index_name <> 'PRIMARY', index_name`, table) {
		lines = append(lines, key["name"]+" ("+key["parts"]+")")
	}
	return lines
}

func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

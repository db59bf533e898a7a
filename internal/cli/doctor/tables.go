package doctor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
)

// lockTable is the one table of a lock-only install.
const lockTable = "config_log_quartz"

var creates = regexp.MustCompile(`(?ms)^ *CREATE TABLE IF NOT EXISTS (\w+) \($.*?PRIMARY KEY \(([^)]+)\)`)

type table struct {
	name string
	// key is the columns of its primary key, with ", " between them.
	key string
}

// keyedBy accepts the key's columns in any order, as an adopted table may have them.
func (t table) keyedBy(key string) bool {
	columns := func(key string) []string { return slices.Sorted(strings.SplitSeq(key, ", ")) }
	return slices.Equal(columns(key), columns(t.key))
}

// wantedTables lists the tables that the migrations create and the procedures use.
func wantedTables() (tables []table) {
	for _, migration := range installed.Migrations() {
		for _, statement := range migration.Statements {
			for _, match := range creates.FindAllStringSubmatch(statement, -1) {
				if used(match[1]) && !slices.ContainsFunc(tables, func(t table) bool { return t.name == match[1] }) {
					tables = append(tables, table{match[1], match[2]})
				}
			}
		}
	}
	return tables
}

func used(table string) bool {
	for _, text := range installed.Wanted() {
		if strings.Contains(text, " "+table) {
			return true
		}
	}
	return false
}

// tables reports what is wrong with the tables.
func (e *exam) tables() {
	before := len(e.findings)
	var hidden []string
	for _, want := range wantedTables() {
		if e.found.LockOnly && want.name != lockTable {
			continue
		}
		if denied(e.table(want)) {
			hidden = append(hidden, want.name)
		}
	}
	// The procedures read the tables for an account that cannot, and miss a column that is gone.
	if _, err := e.probe().raised(1054, 1146, 1267); err != nil && len(e.findings) == before && !e.behind() {
		e.report(Failed, "the tables are not as the procedures need them (%v): undo that change, or restore them from a backup", err)
	}
	if len(hidden) > 0 {
		e.report(Unchecked, "the engine and key of %s: that needs SELECT on each", strings.Join(hidden, ", "))
	}
}

// table reports what is wrong with a table, and returns the error from looking. That the account may not is left to the caller.
func (e *exam) table(want table) error {
	name := want.name
	// information_schema cannot tell a missing table from a hidden one.
	_, err := e.rows("SELECT 1 FROM " + name + " LIMIT 0")
	var found [][]string
	if err == nil {
		ours := "table_schema = DATABASE() AND table_name = '" + name + "'"
		found, err = e.rows(`SELECT engine, (SELECT GROUP_CONCAT(LOWER(column_name) ORDER BY seq_in_index SEPARATOR ', ')
				FROM information_schema.statistics WHERE ` + ours + ` AND index_name = 'PRIMARY')
			FROM information_schema.tables WHERE ` + ours)
	}
	switch missing := number(err) == 1146 || (err == nil && len(found) == 0); {
	case missing && name == lockTable:
		e.report(Failed, "the table %s is missing: restore it from a backup, or %s", name, reinstall)
	case missing && e.behind(), denied(err):
	case missing:
		e.report(Failed, "the table %s is missing: %s", name, migrateUp)
	case number(err) == 1205:
		e.report(Unchecked, "the table %s, which is locked", name)
	case err != nil:
		e.unable("the engine and key of "+name, "SELECT on it", err)
	case found[0][0] != "InnoDB":
		e.report(Failed, "the table %s is %s, which has no transactions: run ALTER TABLE %[1]s ENGINE = InnoDB", name, found[0][0])
	case !want.keyedBy(found[0][1]):
		e.report(Failed, "the table %s has lost its primary key on (%s): add it again", name, want.key)
	}
	return err
}

package doctor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// lockTable is the one table of a lock-only install.
const lockTable = "config_log_quartz"

// wantedKey is the columns of the primary key that the migrations give a table, with ", " between them.
func wantedKey(table string) string {
	creates := regexp.MustCompile(`(?s)CREATE TABLE IF NOT EXISTS ` + table + ` .*?PRIMARY KEY \((.*?)\)`)
	for _, migration := range installed.Migrations() {
		if match := creates.FindStringSubmatch(migration.Text); match != nil {
			return match[1]
		}
	}
	return ""
}

// sameKey accepts the columns in any order, as an adopted table may have them.
func sameKey(a, b string) bool {
	return slices.Equal(slices.Sorted(strings.SplitSeq(a, ", ")), slices.Sorted(strings.SplitSeq(b, ", ")))
}

// tables reports what is wrong with the tables.
func (e *exam) tables() {
	before := len(e.findings)
	wanted := []string{lockTable}
	if !e.found.LockOnly {
		wanted = append(wanted, sqltext.Tables(installed.Migrations())...)
	}
	var hidden []string
	for _, name := range wanted {
		if denied(e.table(name)) {
			hidden = append(hidden, name)
		}
	}
	// The procedures read the tables for an account that cannot, and miss a column that is gone.
	if _, err := e.probed.raised(1054, 1146, 1267); err != nil && len(e.findings) == before && !e.behind() {
		e.report(Failed, "the tables are not as the procedures need them (%v): undo that change, or restore them from a backup", err)
	}
	if len(hidden) > 0 {
		e.report(Unchecked, "the engine and key of %s: that needs SELECT on each", strings.Join(hidden, ", "))
	}
}

// table reports what is wrong with a table, and returns the error from looking. That the account may not is left to the caller.
func (e *exam) table(name string) error {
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
	case !sameKey(found[0][1], wantedKey(name)):
		e.report(Failed, "the table %s has lost its primary key on (%s): add it again", name, wantedKey(name))
	}
	return err
}

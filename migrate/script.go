package migrate

import (
	"fmt"
	"io"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

const scriptHeader = `-- %s in the current database: mysql --comments DATABASE < this-file
-- It is safe to run again. Do not pass --force: it must stop at the first error.

DELIMITER $$
`

const reportSetAside = `IF(
  EXISTS (SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'dblock_set_aside'),
  'SELECT COUNT(*) AS rows_moved_to_dblock_set_aside FROM dblock_set_aside', 'DO 0')`

// strippedComments holds if MariaDB did not get the clauses that are written as comments for it.
const strippedComments = "VERSION() LIKE '%MariaDB%' /*M! AND FALSE */"

// Script writes the SQL that [Up] would run on a new database or on the old
// recipe's, as input for the mysql client. It records the versions as Up does.
// On a database that has dblock, it creates every procedure again.
func Script(w io.Writer) error { return UpgradeScript(w, 0) }

// UpgradeScript is [Script] for a database that is at version from, or later.
// It replaces only the procedures that have changed since.
func UpgradeScript(w io.Writer, from int64) error {
	all, latest := installed.Migrations(), installed.Latest()
	if from < 0 || from > latest {
		return failure(fmt.Errorf("there is no schema version %d: this release knows 0 to %d", from, latest))
	}
	var script strings.Builder
	add := func(statements ...string) {
		for _, statement := range statements {
			script.WriteString("\n" + statement + "$$\n")
		}
	}
	fmt.Fprintf(&script, scriptHeader, fmt.Sprintf("Installs dblock's schema, version %d,", latest))
	add(refuseIf(strippedComments, "the client has stripped comments that MariaDB must run: give it --comments")...)
	add(createVersionTable, fmt.Sprintf(recordVersion, 0))
	add(refuseIf(versionIs(">", latest), "the schema is newer than this script, and was left alone")...)
	add(refuseIf(wrongVersionTable(), sqltext.WrongVersionTable)...)
	if from > 0 {
		add(refuseIf(versionIs("<", from), fmt.Sprintf("this script needs version %d, and the schema is older", from))...)
	}
	for i, migration := range all[from:] {
		if i == 0 {
			add(migration.Guard...) // it covers those that follow
		}
		script.WriteString("\n-- " + migration.Name + "\n")
		add(migration.Statements...)
		add(fmt.Sprintf(recordVersion, migration.Version), "COMMIT")
	}
	if from == 0 {
		add(sqltext.Choose(reportSetAside)...)
	}
	script.WriteString("\nDELIMITER ;\n")

	_, err := io.WriteString(w, script.String())
	return failure(err)
}

// refuseIf fails if a condition holds. An unknown column is an error whose text we can choose.
func refuseIf(condition, message string) []string {
	return sqltext.Choose(fmt.Sprintf("IF(%s,\n  %s, 'DO 0')", condition, sqltext.Quote("SELECT `dblock: "+message+"`")))
}

func versionIs(comparison string, version int64) string {
	return fmt.Sprintf("(%s) %s %d", installed.SelectVersion, comparison, version)
}

// wrongVersionTable is the condition that dblock_migrations records the files of sql/lock. A full install
// that has lost a table does not meet it, and the script makes that table again.
func wrongVersionTable() string {
	var ahead []string
	for _, migration := range installed.Migrations() {
		if tables := sqltext.Tables([]sqltext.Migration{migration}); len(tables) > 0 {
			ahead = append(ahead, versionIs(">=", migration.Version)+"\n      AND "+sqltext.LacksTable(tables[0]))
		}
	}
	return "(" + strings.Join(ahead, "\n  OR ") + `)
  AND NOT EXISTS (SELECT 1 FROM information_schema.routines WHERE routine_schema = DATABASE() AND routine_name = 'proc_dm_acquire')`
}

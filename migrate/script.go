package migrate

import (
	"fmt"
	"io"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

const scriptHeader = `-- %s in the current database: mysql --comments DATABASE < this-file
-- It is safe to run again. Do not pass --force: it must stop at the first error.

DELIMITER $$
`

const reportSetAside = `IF(
  EXISTS (SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'dblock_set_aside'),
  'SELECT COUNT(*) AS rows_moved_to_dblock_set_aside FROM dblock_set_aside', 'DO 0')`

// Script writes the SQL that [Up] would run on a new database or on the old
// recipe's, as input for the mysql client. It records the versions as Up does.
// On a database that has dblock, it creates every procedure again.
func Script(w io.Writer) error { return UpgradeScript(w, 0) }

// UpgradeScript is [Script] for a database that is at version from, or later.
// It replaces only the procedures that have changed since.
func UpgradeScript(w io.Writer, from int64) error {
	if from < 0 || from > latest() {
		return failure(fmt.Errorf("there is no schema version %d: this release knows 0 to %d", from, latest()))
	}
	var script strings.Builder
	add := func(statements ...string) {
		for _, statement := range statements {
			script.WriteString("\n" + statement + "$$\n")
		}
	}
	fmt.Fprintf(&script, scriptHeader, fmt.Sprintf("Installs dblock's schema, version %d,", latest()))
	add(createVersionTable, fmt.Sprintf(recordVersion, 0))
	add(refuseIf(fmt.Sprint(" > ", latest()), "the schema is newer than this script, and was left alone")...)
	if from > 0 {
		add(refuseIf(fmt.Sprint(" < ", from), fmt.Sprintf("this script needs version %d, and the schema is older", from))...)
	}
	for _, migration := range known()[from:] {
		script.WriteString("\n-- " + migration.Name + "\n")
		add(withoutSuperseded(migration)...)
		add(fmt.Sprintf(recordVersion, migration.Version), "COMMIT")
	}
	if from == 0 {
		add(choose(reportSetAside)...)
	}
	script.WriteString("\nDELIMITER ;\n")

	_, err := io.WriteString(w, script.String())
	return failure(err)
}

// choose runs the statement that an expression gives. Outside a procedure, SQL has no IF.
func choose(expression string) []string {
	return []string{"SET @dblock_choice = " + expression, "PREPARE dblock_choice FROM @dblock_choice", "EXECUTE dblock_choice", "DEALLOCATE PREPARE dblock_choice"}
}

// refuseIf fails if the schema's version passes a comparison. An unknown column is an error whose text we can choose.
func refuseIf(comparison, message string) []string {
	return choose(fmt.Sprintf("IF((%s)%s,\n  'SELECT `dblock: %s`', 'DO 0')", selectVersion, comparison, message))
}

// withoutSuperseded is a migration for SQL that cannot skip it where it has been applied. It leaves out the
// procedures that a later one replaces, so that it never puts an older text in the place of a newer one.
func withoutSuperseded(migration sqltext.Migration) []string {
	final := sqltext.Procedures(known())
	var statements []string
	for _, statement := range migration.Statements {
		name := sqltext.Creates(statement)
		if name == "" {
			statements = append(statements, statement)
			continue
		}
		statements = statements[:len(statements)-1] // its DROP
		// 00001 drops proc_dm_lock, whose callers cannot wait for a later migration.
		if create := sqltext.Procedures([]sqltext.Migration{migration})[name]; create == final[name] || name == "proc_dm_lock" {
			statements = append(statements, sqltext.Replace(create)...)
		}
	}
	return statements
}

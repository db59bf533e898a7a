package sqltext

import (
	"fmt"
	"strings"
)

// GrantsAtRisk selects the grants that end when their procedure is dropped. Without automatic_sp_privileges
// none does, and with it the account that creates a procedure is given what it needs.
// The last test cannot be an IN, which on MySQL 5.7 finds nothing there.
const GrantsAtRisk = `FROM mysql.procs_priv WHERE db = DATABASE() AND routine_type = 'PROCEDURE' AND proc_priv <> ''
    AND @@automatic_sp_privileges AND CONCAT(user, '@', host) <> CURRENT_USER()
    AND EXISTS (SELECT 1 FROM information_schema.routines r
                 WHERE r.routine_schema = DATABASE() AND r.routine_name = procs_priv.routine_name)`

// NotAdopted holds unless config_log_quartz has the columns that the first migration gives it.
const NotAdopted = `NOT EXISTS (SELECT 1 FROM information_schema.columns
                    WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND column_name = 'run_detail')`

// WrongVersionTable is the refusal where the recorded version has tables that the database lacks.
const WrongVersionTable = `dblock_migrations is ahead of the tables. Run "dblock migrate up"; or, if it records sql/lock, ` +
	`RENAME TABLE dblock_migrations TO dblock_lock_migrations`

// Choose runs the statement that an expression gives. Outside a procedure, SQL has no IF.
func Choose(expression string) []string {
	return []string{
		"SET @dblock_sql = " + expression,
		"PREPARE dblock_choice FROM @dblock_sql", "EXECUTE dblock_choice", "DEALLOCATE PREPARE dblock_choice",
	}
}

// LacksTable is the condition that the database has no such table.
func LacksTable(name string) string {
	return fmt.Sprintf("NOT EXISTS (SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '%s')", name)
}

// Quote makes a string literal of a text that has no backslash.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

package sqltext

import (
	"fmt"
	"slices"
	"strings"
)

const (
	guardStart = "-- The guard, written by \"make generate\". It fails, with nothing changed, if this or a later migration would do harm.\n"
	guardEnd   = "-- End of the guard.\n\n"
)

// GrantsAtRisk selects the grants that end when their procedure is dropped. Without automatic_sp_privileges
// none does, and with it the account that creates a procedure is given what it needs.
// The last test cannot be an IN, which on MySQL 5.7 finds nothing there.
const GrantsAtRisk = `FROM mysql.procs_priv WHERE db = DATABASE() AND routine_type = 'PROCEDURE' AND proc_priv <> ''
    AND @@automatic_sp_privileges AND CONCAT(user, '@', host) <> CURRENT_USER()
    AND EXISTS (SELECT 1 FROM information_schema.routines r
                 WHERE r.routine_schema = DATABASE() AND r.routine_name = procs_priv.routine_name)`

// WrongVersionTable is the refusal where the recorded version has tables that the database lacks.
const WrongVersionTable = `dblock_migrations is ahead of the tables. Run "dblock migrate up"; or, if it records sql/lock, ` +
	`RENAME TABLE dblock_migrations TO dblock_lock_migrations`

// The checks leave their refusal in @dblock_refusal. They are run in any sql_mode and any character set.
const (
	replaced         = "LOCATE(CONCAT(' ', LOWER(routine_name), ','), CAST(@dblock_replaced AS BINARY))"
	replacedRoutines = "information_schema.routines\n" +
		" WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE'\n   AND " + replaced

	// The first migration itself judges a proc_dm_lock. Once the table is complete, the names are dblock's.
	checkNames = `SELECT CONCAT(routine_name, ' is a procedure of yours, and dblock needs its name. Create it under another, and drop it')
  INTO @dblock_refusal FROM ` + replacedRoutines + `
   AND LOWER(routine_name) <> 'proc_dm_lock'
   AND NOT ` + IsOurs + `
   AND NOT EXISTS (SELECT 1 FROM information_schema.columns
                    WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz' AND column_name = 'run_detail') LIMIT 1`

	// An account cannot see who has SYSTEM_USER, nor whether a role gives it that. The DROP then decides.
	checkDefiner = `/*!80016 SELECT CONCAT(routine_name, ' was created by root: migrate as an account that has SYSTEM_USER')
  INTO @dblock_refusal FROM ` + replacedRoutines + `
   AND definer LIKE 'root@%' AND CURRENT_USER() NOT LIKE 'root@%' AND CURRENT_ROLE() = 'NONE'
   AND NOT EXISTS (SELECT 1 FROM information_schema.user_privileges
                    WHERE privilege_type = 'SYSTEM_USER' AND REPLACE(grantee, '''', '') = CURRENT_USER()) LIMIT 1 */`

	checkGrants = `SELECT CONCAT('the grant on ', routine_name, ' to ', LEFT(CONCAT(user, '@', host), 50),
    ' would be lost. Revoke each such grant, migrate, and grant it again') INTO @dblock_refusal
  ` + GrantsAtRisk + `
    AND ` + replaced + ` LIMIT 1`
	seesGrants = `(SELECT COUNT(*) = 6 FROM information_schema.columns WHERE table_schema = 'mysql' AND table_name = 'procs_priv'
                         AND column_name NOT IN ('Grantor', 'Timestamp') AND privileges LIKE '%select%')`

	// An unknown column is an error whose text we can choose, up to 192 bytes.
	refusal = "IFNULL(CONCAT('SELECT `dblock: ', REPLACE(@dblock_refusal, '`', '``'), '`'), 'DO 0')"
)

// Guard returns statements that fail if the migrations after the first done would do harm: lose a grant, replace
// a procedure of the user's, stop half way for want of a right, or build on tables that are missing.
// They are for goose and the script. Package migrate makes the same checks itself, since it can do more about them.
func Guard(migrations []Migration, done int) []string {
	pending := migrations[done:]
	statements := []string{"SET @dblock_refusal = NULL, @dblock_replaced = " + list(Dropped(pending, false)), checkDefiner}
	if done == 0 {
		statements = append(statements, checkNames)
	}
	// MariaDB replaces a procedure without dropping it.
	onMariaDB := list(Dropped(pending, true))
	statements = append(statements, "SET @dblock_replaced = IF(VERSION() LIKE '%MariaDB%', "+onMariaDB+", @dblock_replaced)")
	statements = append(statements, Choose("IF("+seesGrants+",\n  "+Quote(checkGrants)+", 'DO 0')")...)
	if tables := Tables(migrations[:done]); len(tables) > 0 {
		lacksLast := LacksTable(tables[len(tables)-1])
		statements = append(statements, "SELECT "+Quote(WrongVersionTable)+"\n  INTO @dblock_refusal FROM DUAL\n WHERE "+lacksLast)
	}
	return append(statements, Choose(refusal)...)
}

// WithGuard returns the file of the migration that follows the first done, with its [Guard].
func WithGuard(migrations []Migration, done int) string {
	return strings.Replace(migrations[done].Text, upHalf, upHalf+guardStart+Goose(Guard(migrations, done))+guardEnd, 1)
}

func withoutGuard(text string) string {
	before, rest, _ := strings.Cut(text, guardStart)
	_, after, _ := strings.Cut(rest, guardEnd)
	return before + after
}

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

// list is a literal in which each name has a space before it and a comma after it.
func list(names []string) string {
	var lines []string
	for line := range slices.Chunk(names, 6) {
		lines = append(lines, " "+strings.Join(line, ", ")+",")
	}
	if len(lines) > 1 {
		return Quote("\n " + strings.Join(lines, "\n "))
	}
	return Quote(strings.Join(lines, ""))
}

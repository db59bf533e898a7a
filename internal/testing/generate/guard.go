package main

import (
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// The checks leave their refusal in @dblock_refusal. They are run in any sql_mode and any character set.
const (
	replaced         = "LOCATE(CONCAT(' ', LOWER(routine_name), ','), CAST(@dblock_replaced AS BINARY))"
	replacedRoutines = "information_schema.routines\n" +
		" WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE'\n   AND " + replaced

	// The first migration itself judges a proc_dm_lock. Once the table is complete, the names are dblock's.
	checkNames = `SELECT CONCAT(routine_name, ' is a procedure of yours, and dblock needs its name. Create it under another, and drop it')
  INTO @dblock_refusal FROM ` + replacedRoutines + `
   AND LOWER(routine_name) <> 'proc_dm_lock'
   AND NOT ` + sqltext.IsOurs + `
   AND ` + sqltext.NotAdopted + " LIMIT 1"

	// An account cannot see who has SYSTEM_USER, nor whether a role gives it that. The DROP then decides.
	checkDefiner = `/*!80016 SELECT CONCAT(routine_name, ' was created by root: migrate as an account that has SYSTEM_USER')
  INTO @dblock_refusal FROM ` + replacedRoutines + `
   AND definer LIKE 'root@%' AND CURRENT_USER() NOT LIKE 'root@%' AND CURRENT_ROLE() = 'NONE'
   AND NOT EXISTS (SELECT 1 FROM information_schema.user_privileges
                    WHERE privilege_type = 'SYSTEM_USER' AND REPLACE(grantee, '''', '') = CURRENT_USER()) LIMIT 1 */`

	checkGrants = `SELECT CONCAT('the grant on ', routine_name, ' to ', LEFT(CONCAT(user, '@', host), 50),
    ' would be lost. Revoke each such grant, migrate, and grant it again') INTO @dblock_refusal
  ` + sqltext.GrantsAtRisk + `
    AND ` + replaced + ` LIMIT 1`
	seesGrants = `(SELECT COUNT(*) = 6 FROM information_schema.columns WHERE table_schema = 'mysql' AND table_name = 'procs_priv'
                         AND column_name NOT IN ('Grantor', 'Timestamp') AND privileges LIKE '%select%')`

	// An unknown column is an error whose text we can choose, up to 192 bytes.
	refusal = "IFNULL(CONCAT('SELECT `dblock: ', REPLACE(@dblock_refusal, '`', '``'), '`'), 'DO 0')"
)

// guard returns statements that fail if the migrations after the first done would do harm: lose a grant, replace
// a procedure of the user's, stop half way for want of a right, or build on tables that are missing.
// They are for goose and the script. Package migrate makes the same checks itself, since it can do more about them.
func guard(migrations []sqltext.Migration, done int) []string {
	pending := migrations[done:]
	statements := []string{"SET @dblock_refusal = NULL, @dblock_replaced = " + list(sqltext.Dropped(pending, false)), checkDefiner}
	if done == 0 {
		statements = append(statements, checkNames)
	}
	// MariaDB replaces a procedure without dropping it.
	onMariaDB := list(sqltext.Dropped(pending, true))
	statements = append(statements, "SET @dblock_replaced = IF(VERSION() LIKE '%MariaDB%', "+onMariaDB+", @dblock_replaced)")
	statements = append(statements, sqltext.Choose("IF("+seesGrants+",\n  "+sqltext.Quote(checkGrants)+", 'DO 0')")...)
	if tables := sqltext.Tables(migrations[:done]); len(tables) > 0 {
		lacksLast := sqltext.LacksTable(tables[len(tables)-1])
		message := sqltext.Quote(sqltext.WrongVersionTable)
		statements = append(statements, "SELECT "+message+"\n  INTO @dblock_refusal FROM DUAL\n WHERE "+lacksLast)
	}
	return append(statements, sqltext.Choose(refusal)...)
}

// withGuard returns the file of the migration that follows the first done, with its guard.
func withGuard(migrations []sqltext.Migration, done int) string {
	block := sqltext.GuardStart + sqltext.Goose(guard(migrations, done)) + sqltext.GuardEnd
	return strings.Replace(migrations[done].Text, sqltext.UpHalf, sqltext.UpHalf+block, 1)
}

// list is a literal in which each name has a space before it and a comma after it.
func list(names []string) string {
	var lines []string
	for line := range slices.Chunk(names, 6) {
		lines = append(lines, " "+strings.Join(line, ", ")+",")
	}
	if len(lines) > 1 {
		return sqltext.Quote("\n " + strings.Join(lines, "\n "))
	}
	return sqltext.Quote(strings.Join(lines, ""))
}

package sqltext

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Collation is that of every name, and of the session that creates a procedure.
const Collation = "utf8mb4_unicode_520_ci"

const mode = "STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION"

// SetCreationMode gives a session the mode and the character set that a procedure must be created in, and keeps.
const SetCreationMode = "SET sql_mode = '" + mode + "', character_set_client = utf8mb4, collation_connection = " + Collation

// These are conditions on a row of information_schema.routines.
const (
	// InCreationMode holds if the procedure was created after [SetCreationMode].
	InCreationMode = "sql_mode = '" + mode + "' AND collation_connection = '" + Collation + "'"
	// IsOurs holds if dblock made the procedure. Those of schema version 2 have no stamp.
	IsOurs = "(routine_comment LIKE 'dblock schema %' OR " + InCreationMode + ")"
)

const orReplace = "/*M! OR REPLACE */ "

var (
	creates = regexp.MustCompile(`(?m)^CREATE (?:` + regexp.QuoteMeta(orReplace) + `)?PROCEDURE (proc_dm_\w+)`)
	drops   = regexp.MustCompile(`(?m)^(/\*!50700 )?DROP PROCEDURE IF EXISTS (proc_dm_\w+)`)
	stamps  = regexp.MustCompile(`(?:^| COMMENT ')dblock schema (\d+)`)
)

// Creates names the procedure that a migration's statement creates, if it does.
func Creates(statement string) string {
	if match := creates.FindStringSubmatch(firstLine(statement)); match != nil {
		return match[1]
	}
	return ""
}

// Drops names the procedure that a migration's statement drops on this kind of server, if it does.
func Drops(statement string, mariaDB bool) string {
	if match := drops.FindStringSubmatch(firstLine(statement)); match != nil && (match[1] == "" || !mariaDB) {
		return match[2]
	}
	return ""
}

// firstLine passes over the comments above a statement.
func firstLine(statement string) string {
	for line := range strings.Lines(statement) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "--") {
			return line
		}
	}
	return ""
}

// Dropped lists, in order, the procedures that the migrations drop on this kind of server, for good or to replace them.
func Dropped(migrations []Migration, mariaDB bool) []string {
	var names []string
	for _, migration := range migrations {
		for _, statement := range migration.Statements {
			if name := Drops(statement, mariaDB); name != "" {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Procedures returns, by name, the plain CREATE statement of each procedure
// that the migrations leave installed.
func Procedures(migrations []Migration) map[string]string {
	procedures := map[string]string{}
	for _, migration := range migrations {
		for _, statement := range migration.Statements {
			if name := Creates(statement); name != "" {
				procedures[name] = strings.Replace(statement, orReplace, "", 1)
			} else {
				delete(procedures, Drops(statement, false))
			}
		}
	}
	return procedures
}

// Replace returns the statements that create a procedure whether or not it exists. MariaDB
// skips the first, and replaces the procedure in one step that keeps its grants.
func Replace(create string) []string {
	return []string{
		"/*!50700 DROP PROCEDURE IF EXISTS " + Creates(create) + " */",
		creates.ReplaceAllString(create, "CREATE "+orReplace+"PROCEDURE $1"),
	}
}

// Stamped reads a procedure's stamp from a CREATE statement or from a comment: the version
// of the migration that installs it. It is 0 for version 2, which had none.
func Stamped(text string) int64 {
	var version int64
	if match := stamps.FindStringSubmatch(text); match != nil {
		version, _ = strconv.ParseInt(match[1], 10, 64)
	}
	return version
}

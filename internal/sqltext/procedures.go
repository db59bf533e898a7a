package sqltext

import (
	"regexp"
	"strings"
)

// SetCreationMode gives a session the mode and the character set that a procedure must be created in, and keeps.
const SetCreationMode = "SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_unicode_520_ci"

var (
	creates   = regexp.MustCompile(`(?m)^CREATE PROCEDURE (proc_dm_\w+)`)
	drops     = regexp.MustCompile(`(?m)^DROP PROCEDURE IF EXISTS (proc_dm_\w+)`)
	mariaOnly = regexp.MustCompile(`(?s)/\*M!\d*(.*?)\*/`)
	comments  = regexp.MustCompile(`(?s)--[ \n][^\n]*|/\*.*?\*/`)
	literals  = regexp.MustCompile(`\\'|''`)
	remark    = regexp.MustCompile(`^(--|#|/\*([^!+M]|M[^!]))`)
	tokens    = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|/\*M?!\d*|/\*.*?\*/|(?:--[ \t]|#)[^\n]*|--(?:\r?\n|$)|[\w$@.]+|\S`)
)

// Procedures returns, by name, the CREATE statement of each procedure that
// the migrations leave installed.
func Procedures(migrations []Migration) map[string]string {
	procedures := map[string]string{}
	for _, migration := range migrations {
		for _, statement := range migration.Statements {
			if match := creates.FindStringSubmatch(statement); match != nil {
				procedures[match[1]] = statement
			} else if match := drops.FindStringSubmatch(statement); match != nil {
				delete(procedures, match[1])
			}
		}
	}
	return procedures
}

// Code reduces SQL to its words, so that two texts that differ only in comments
// and layout compare equal. The comments that a server runs, /*! */ and /*M! */,
// are code, and so are an optimizer's hints.
func Code(text string) string {
	var words []string
	for _, token := range tokens.FindAllString(text, -1) {
		if !remark.MatchString(token) {
			words = append(words, token)
		}
	}
	return strings.Join(words, " ")
}

// Body reduces a CREATE PROCEDURE statement, or a body as a server shows it,
// to what decides its behaviour, so that the two can be compared. Clients and
// servers differ in the comments and quotes that they keep. With mariaDB, the
// text in /*M! */ comments counts as code.
func Body(text string, mariaDB bool) string {
	if mariaDB {
		text = mariaOnly.ReplaceAllString(text, "$1")
	}
	text = comments.ReplaceAllString(text, " ")
	if start := strings.Index(text, "BEGIN"); start >= 0 {
		text = text[start:]
	}
	text = strings.ReplaceAll(literals.ReplaceAllString(text, "'"), "'", "")
	return strings.TrimSuffix(strings.Join(strings.Fields(text), " "), ";")
}

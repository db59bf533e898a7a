package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

const (
	header = "-- Code generated from procedures/ by \"make generate\". DO NOT EDIT.\n"
	about  = `-- A procedure stands only in the migration that last changed it, so run them all.
-- The Down half drops the procedures that this version introduced, and restores nothing.
-- MariaDB skips a comment for MySQL 5.7, and runs one that starts with M!.
`
	aboutAlone = `-- One pipeline owns this file in a database. If it fails with "already exists", another does: only call the procedure.
`
	enter = `-- A procedure keeps the mode and the character set of the session that created it.
SET @dblock_sql_mode = @@sql_mode, @dblock_client = @@character_set_client, @dblock_collation = @@collation_connection;
` + sqltext.SetCreationMode + ";\n\n"
	leave = `SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
SET @dblock_sql_mode = NULL, @dblock_client = NULL, @dblock_collation = NULL;
`
	unrecord = `-- goose deletes this version's row without a key.
SET sql_safe_updates = FALSE;
`
)

// render drops, then replaces, then adds, so that a new procedure never runs beside the older text of another.
func render(s step) string {
	var replaced, added []string
	for _, name := range slices.Sorted(maps.Keys(s.creates)) {
		if slices.Contains(s.introduces, name) {
			added = append(added, sqltext.Replace(s.creates[name])...)
		} else {
			replaced = append(replaced, sqltext.Replace(s.creates[name])...)
		}
	}
	return header + about + halves(slices.Concat(drop(s.retires...), replaced, added), drop(s.introduces...))
}

// renderAlone is a migration of the lock-only install. It drops nothing, and so fails where the procedure exists.
func renderAlone(create string) string {
	return header + aboutAlone + halves([]string{create}, drop(sqltext.Creates(create)))
}

func halves(up, down []string) string {
	return "\n" + sqltext.UpHalf + enter + sqltext.Goose(up) + leave + "\n" + sqltext.DownHalf + sqltext.Goose(down) + unrecord
}

func drop(names ...string) (statements []string) {
	for _, name := range names {
		statements = append(statements, "DROP PROCEDURE IF EXISTS "+name)
	}
	return statements
}

var security = regexp.MustCompile(`SQL SECURITY \w+`)

// stamp puts the version of the migration that installs a procedure in its COMMENT,
// which an account that may only call it can read.
func stamp(create string, version int64) (string, error) {
	at := security.FindStringIndex(create)
	if at == nil {
		return "", fmt.Errorf("%s has no SQL SECURITY clause", sqltext.Creates(create))
	}
	return fmt.Sprintf("%s COMMENT 'dblock schema %d'%s", create[:at[1]], version, create[at[1]:]), nil
}

package main

import (
	"maps"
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
	return "\n-- +goose Up\n" + enter + sqltext.Goose(up) + leave + "\n-- +goose Down\n" + sqltext.Goose(down)
}

func drop(names ...string) (statements []string) {
	for _, name := range names {
		statements = append(statements, "DROP PROCEDURE IF EXISTS "+name)
	}
	return statements
}

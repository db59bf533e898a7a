package main

import (
	"maps"
	"slices"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

const (
	header = "-- Code generated from procedures/ by \"make generate\". DO NOT EDIT.\n"
	enter  = `-- A procedure keeps the mode and the character set of the session that created it.
SET @dblock_sql_mode = @@sql_mode, @dblock_client = @@character_set_client, @dblock_collation = @@collation_connection;
` + sqltext.SetCreationMode + `;

-- MariaDB skips a comment for MySQL 5.7, and runs one that starts with M!.
`
	leave = `SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
SET @dblock_sql_mode = NULL, @dblock_client = NULL, @dblock_collation = NULL;
`
)

// render returns the migration between two sets of procedures, or nothing if their code is the same.
func render(installed, wanted map[string]string) string {
	up := change(installed, wanted)
	if up == "" {
		return ""
	}
	return header + "\n-- +goose Up\n" + enter + up + leave + "\n-- +goose Down\n" + enter + change(wanted, installed) + leave
}

// change drops, then replaces, then adds, so that a procedure never runs beside an older text than its own.
func change(from, to map[string]string) string {
	var dropped, replaced, added []string
	for _, name := range slices.Sorted(maps.Keys(from)) {
		if to[name] == "" {
			dropped = append(dropped, "DROP PROCEDURE IF EXISTS "+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(to)) {
		if from[name] == "" {
			added = append(added, sqltext.Replace(to[name])...)
		} else if sqltext.Code(from[name]) != sqltext.Code(to[name]) {
			replaced = append(replaced, sqltext.Replace(to[name])...)
		}
	}
	return sqltext.Goose(slices.Concat(dropped, replaced, added))
}

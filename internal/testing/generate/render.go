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
` + sqltext.SetCreationMode + ";\n"
	leave = `
SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
SET @dblock_sql_mode = NULL, @dblock_client = NULL, @dblock_collation = NULL;
`
)

// render returns the migration between two sets of procedures, or nothing if their code is the same.
func render(_ int64, installed, wanted map[string]string) string {
	up := change(installed, wanted)
	if up == "" {
		return ""
	}
	return header + "\n-- +goose Up\n" + enter + up + leave + "\n-- +goose Down\n" + enter + change(wanted, installed) + leave
}

// change adds before it replaces, and drops last: a procedure may call another.
func change(from, to map[string]string) string {
	var added, replaced, dropped string
	for _, name := range slices.Sorted(maps.Keys(to)) {
		if from[name] == "" {
			added += replace(name, to[name])
		} else if sqltext.Code(from[name]) != sqltext.Code(to[name]) {
			replaced += replace(name, to[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(from)) {
		if to[name] == "" {
			dropped += "\nDROP PROCEDURE IF EXISTS " + name + ";\n"
		}
	}
	return added + replaced + dropped
}

func replace(name, create string) string {
	return "\nDROP PROCEDURE IF EXISTS " + name + ";\n-- +goose StatementBegin\n" + create + ";\n-- +goose StatementEnd\n"
}

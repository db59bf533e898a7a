// Package sqltext reads the text of dblock's own migrations and procedures.
// It is no general SQL parser.
package sqltext

import (
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
)

// These lines divide a migration's file.
const (
	UpHalf     = "-- +goose Up\n"
	GuardStart = "-- The guard, written by \"make generate\". It fails, with nothing changed, if this or a later migration would do harm.\n"
	GuardEnd   = "-- End of the guard.\n\n"
	DownHalf   = "-- +goose Down\n"
)

var tables = regexp.MustCompile(`\nCREATE TABLE IF NOT EXISTS (dblock_\w+)`)

// Migration is a goose file.
type Migration struct {
	Version int64
	Name    string
	// Text is the whole file but for its guard.
	Text string
	// Guard begins the Up half, Statements are the rest of it, and Undo is the Down half.
	// Each statement keeps the comments above it and loses its last semicolon.
	Guard, Statements, Undo []string
}

// Migrations reads every migration in fsys, in order.
func Migrations(fsys fs.FS) ([]Migration, error) {
	names, err := fs.Glob(fsys, "*.sql")
	if err != nil {
		return nil, err
	}
	var migrations []Migration
	for _, name := range names {
		number, _, _ := strings.Cut(name, "_")
		version, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("migration %s does not start with its version", name)
		}
		file, err := fs.ReadFile(fsys, name)
		if err != nil {
			return nil, err
		}
		migrations = append(migrations, Parse(version, name, string(file)))
	}
	return migrations, nil
}

// Parse reads the text of one goose file.
func Parse(version int64, name, text string) Migration {
	before, rest, _ := strings.Cut(strings.ReplaceAll(text, "\r\n", "\n"), GuardStart)
	guard, after, _ := strings.Cut(rest, GuardEnd)
	_, halves, _ := strings.Cut(before+after, UpHalf)
	up, down, _ := strings.Cut(halves, DownHalf)
	return Migration{version, name, before + after, split(guard), split(up), split(down)}
}

// Tables names the tables of dblock's own that the migrations create.
func Tables(migrations []Migration) []string {
	var names []string
	for _, migration := range migrations {
		for _, match := range tables.FindAllStringSubmatch(migration.Text, -1) {
			names = append(names, match[1])
		}
	}
	return names
}

// Goose writes statements as the half of a goose file that reads back as them.
func Goose(statements []string) string {
	var text strings.Builder
	for _, statement := range statements {
		if strings.Contains(statement, ";") {
			text.WriteString("-- +goose StatementBegin\n" + statement + ";\n-- +goose StatementEnd\n\n")
		} else {
			text.WriteString(statement + ";\n")
		}
	}
	return text.String()
}

// split does as goose does, whose parser is not exported.
func split(text string) []string {
	var statements []string
	var current strings.Builder
	flush := func() {
		statements = append(statements, strings.TrimSuffix(strings.TrimSpace(current.String()), ";"))
		current.Reset()
	}
	inBlock := false
	for line := range strings.Lines(text) {
		switch trimmed := strings.TrimSpace(line); trimmed {
		case "-- +goose StatementBegin":
			inBlock = true
		case "-- +goose StatementEnd":
			inBlock = false
			flush()
		default:
			current.WriteString(line)
			if !inBlock && strings.HasSuffix(trimmed, ";") && !strings.HasPrefix(trimmed, "--") {
				flush()
			}
		}
	}
	return statements
}

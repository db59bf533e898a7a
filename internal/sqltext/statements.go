// Package sqltext reads the text of dblock's own migrations and procedures.
// It is no general SQL parser.
package sqltext

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// Migration is the Up half of a goose file.
type Migration struct {
	Version int64
	Name    string
	// Text is the whole file.
	Text string
	// Statements keep the comments above them and lose their last semicolon.
	Statements []string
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
		text, err := fs.ReadFile(fsys, name)
		if err != nil {
			return nil, err
		}
		migrations = append(migrations, Migration{version, name, string(text), upStatements(string(text))})
	}
	return migrations, nil
}

// upStatements splits as goose does, whose parser is not exported.
func upStatements(text string) []string {
	_, text, _ = strings.Cut(strings.ReplaceAll(text, "\r\n", "\n"), "-- +goose Up\n")
	text, _, _ = strings.Cut(text, "-- +goose Down\n")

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

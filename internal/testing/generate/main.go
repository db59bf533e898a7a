// Command generate writes the migration that takes the last release's
// procedures to those in procedures/. Run it with "make generate".
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// released is the last version that users may have applied. A generated migration after it is rewritten.
const released = 4

func main() {
	report, err := generate(".", released)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
}

func generate(root string, released int64) (report string, err error) {
	folder := filepath.Join(root, "sql")
	migrations, err := sqltext.Migrations(os.DirFS(folder))
	if err != nil {
		return "", err
	}
	var kept, drafts []sqltext.Migration
	for _, migration := range migrations {
		if migration.Version > released && strings.HasPrefix(migration.Text, header) {
			drafts = append(drafts, migration)
		} else {
			kept = append(kept, migration)
		}
	}
	version := kept[len(kept)-1].Version + 1
	wanted, err := readProcedures(filepath.Join(root, "procedures"), version)
	if err != nil {
		return "", err
	}
	name, text := fmt.Sprintf("%05d_procedures.sql", version), render(sqltext.Procedures(kept), wanted)
	if text == "" && len(drafts) == 0 || len(drafts) == 1 && drafts[0].Name == name && sqltext.Code(drafts[0].Text) == sqltext.Code(text) {
		return "sql/ is up to date", nil
	}
	for _, draft := range drafts {
		if err := os.Remove(filepath.Join(folder, draft.Name)); err != nil {
			return "", err
		}
	}
	if text == "" {
		return "the procedures are the last release's, and need no migration", nil
	}
	return "wrote sql/" + name, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644)
}

// readProcedures returns each CREATE statement by name, stamped with version.
func readProcedures(folder string, version int64) (map[string]string, error) {
	files, err := filepath.Glob(filepath.Join(folder, "*.sql"))
	if err != nil {
		return nil, err
	}
	procedures := map[string]string{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		name, create := strings.TrimSuffix(filepath.Base(file), ".sql"), strings.TrimSuffix(strings.TrimSpace(string(text)), ";")
		if sqltext.Creates(create) != name {
			return nil, fmt.Errorf("%s has no line that starts with CREATE PROCEDURE %s", file, name)
		}
		if procedures[name], err = sqltext.Stamp(create, version); err != nil {
			return nil, err
		}
	}
	return procedures, nil
}

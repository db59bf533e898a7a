// Command generate writes the procedures in procedures/ into the migrations in
// sql/ and sql/lock. Run it with "make generate".
//
// A procedure stands only in the migration that last changed it. A released
// migration keeps those whose code is still today's, and the others move to a
// new one, which is rewritten until it is released too.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// released is the last version that users may have applied.
const released = 6

func main() {
	changes, err := generate(".", released)
	if err == nil {
		err = write(".", changes)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("files changed:", slices.Sorted(maps.Keys(changes)))
}

// generate returns the new text of each file that is out of date, by its path from root. One that must go has no text.
func generate(root string, released int64) (map[string]string, error) {
	wanted, err := readProcedures(filepath.Join(root, "procedures"))
	if err != nil {
		return nil, err
	}
	files, err := migrationsFor(wanted, filepath.Join(root, "sql"), released)
	if err != nil {
		return nil, err
	}
	changes := map[string]string{}
	for name, text := range files {
		path := filepath.Join("sql", name)
		if old, _ := os.ReadFile(filepath.Join(root, path)); string(old) != text {
			changes[path] = text
		}
	}
	return changes, nil
}

func write(root string, changes map[string]string) (err error) {
	for path, text := range changes {
		if text == "" {
			err = os.Remove(filepath.Join(root, path))
		} else {
			err = os.WriteFile(filepath.Join(root, path), []byte(text), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

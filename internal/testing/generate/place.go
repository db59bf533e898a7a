package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/sqlcode"
)

// step is a generated migration.
type step struct {
	version int64
	// creates has the CREATE statement of each procedure that the step was the last to change.
	creates map[string]string
	// introduces names the procedures that no earlier step had, and retires those that no later one has.
	introduces, retires []string
}

func (s step) name() string { return fmt.Sprintf("%05d_procedures.sql", s.version) }

// readStep takes what a released step introduced from its Down half, which therefore never changes.
func readStep(migration sqltext.Migration) step {
	return step{
		version:    migration.Version,
		creates:    sqltext.Procedures([]sqltext.Migration{migration}),
		introduces: droppedForGood(migration.Undo),
		retires:    droppedForGood(migration.Statements),
	}
}

func droppedForGood(statements []string) (names []string) {
	for _, statement := range statements {
		if name := sqltext.Drops(statement, false); name != "" {
			names = append(names, name)
		} else {
			names = without(names, sqltext.Creates(statement))
		}
	}
	return names
}

func without(names []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}

// migrationsFor returns the text of each generated file in folder, by name. One that must go has no text.
func migrationsFor(wanted map[string]string, folder string, released int64) (map[string]string, error) {
	migrations, err := sqltext.Migrations(os.DirFS(folder))
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	var steps []step
	var whole []sqltext.Migration
	var last int64
	for _, migration := range migrations {
		switch generated := strings.HasPrefix(migration.Text, header); {
		case generated && migration.Version > released:
			files[migration.Name] = ""
			continue
		case generated:
			steps = append(steps, readStep(migration))
		default:
			whole = append(whole, migration)
		}
		last = migration.Version
	}
	if steps, err = place(wanted, steps, last+1); err != nil {
		return nil, err
	}

	current := map[string]string{}
	for _, s := range steps {
		maps.Copy(current, s.creates)
	}
	// The first migration drops the old recipe's proc_dm_lock, whose callers cannot wait for a later one.
	steps[0].creates["proc_dm_lock"] = current["proc_dm_lock"]
	for _, s := range steps {
		whole = append(whole, sqltext.Parse(s.version, s.name(), render(s)))
	}
	// goose may begin at any migration, so each has a guard, the hand-written ones too.
	slices.SortFunc(whole, func(a, b sqltext.Migration) int { return cmp.Compare(a.Version, b.Version) })
	for i, migration := range whole {
		files[migration.Name] = withGuard(whole, i)
	}
	// These two are released, and pinned in sql/released_test.go: a fix to the pair needs a further file.
	if _, err := os.Stat(filepath.Join(folder, "lock")); err == nil {
		files["lock/00002_proc_dm_lock.sql"] = renderAlone(current["proc_dm_lock"])
		files["lock/00003_proc_dm_unlock.sql"] = renderAlone(current["proc_dm_unlock"])
	}
	return files, nil
}

// place leaves in the released steps the procedures that are unchanged, and adds a step with the rest, if there are any.
func place(wanted map[string]string, steps []step, version int64) ([]step, error) {
	changed := maps.Clone(wanted)
	var installed []string
	for _, s := range steps {
		installed = append(without(installed, s.retires...), s.introduces...)
		for name, create := range s.creates {
			// A later stamp marks the first step's copy of proc_dm_lock.
			if sqlcode.Of(create) == sqlcode.Of(wanted[name]) && sqltext.Stamped(create) <= s.version {
				delete(changed, name)
			} else {
				delete(s.creates, name)
			}
		}
	}

	names := slices.Sorted(maps.Keys(wanted))
	next := step{version: version, creates: changed, introduces: without(names, installed...), retires: without(installed, names...)}
	for name, create := range changed {
		var err error
		if next.creates[name], err = stamp(create, version); err != nil {
			return nil, err
		}
	}
	if len(next.creates) == 0 && len(next.retires) == 0 {
		return steps, nil
	}
	return append(steps, next), nil
}

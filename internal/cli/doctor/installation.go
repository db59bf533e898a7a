package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

const reinstall = `reinstall with "dblock migrate script | mysql --comments DATABASE", which keeps all locks`

func (e *exam) schema() string {
	state, err := migrate.Status(e.ctx, e.db)
	e.state = state
	switch {
	case err != nil:
		e.unable("the version", "SELECT on dblock_migrations", err)
	case state.Version == 0:
		e.report(Failed, `dblock is not installed: run "dblock migrate up"`)
		return ""
	case state.Version < state.Latest:
		e.report(Failed, `version %d is behind this release's %d: run "dblock migrate up"`, state.Version, state.Latest)
	case state.Version > state.Latest:
		e.report(Warning, "version %d is newer than this release's %d, which still works with it: upgrade dblock", state.Version, state.Latest)
	}
	before := len(e.findings)
	var hidden []string
	for _, want := range expectedTables() {
		if err == nil && want.since > state.Version {
			continue
		}
		if denied(e.table(want)) {
			hidden = append(hidden, want.name)
		}
	}
	if len(hidden) > 0 {
		e.report(Unchecked, "the engine and key of %s: that needs SELECT on each", strings.Join(hidden, ", "))
	}
	// The procedures read the tables for an account that cannot, and miss a column that is gone.
	if !slices.ContainsFunc(e.findings[before:], func(f Finding) bool { return f.Level == Failed }) {
		if _, err := e.probe().raised(1054, 1146, 1267); err != nil {
			e.report(Failed, "the tables are not as the procedures need them (%v): undo that change, or restore them from a backup", err)
		}
	}
	return fmt.Sprintf("version %d is up to date", state.Version)
}

// table reports what is wrong with a table, and returns the error from looking. That the account may not is left to the caller.
func (e *exam) table(want table) error {
	name := want.name
	// information_schema cannot tell a missing table from a hidden one.
	_, err := e.rows("SELECT 1 FROM " + name + " LIMIT 0")
	var found [][]string
	if err == nil {
		found, err = e.rows(`SELECT engine, (SELECT GROUP_CONCAT(LOWER(column_name) ORDER BY seq_in_index SEPARATOR ', ') FROM information_schema.statistics
				WHERE table_schema = DATABASE() AND table_name = '` + name + `' AND index_name = 'PRIMARY')
			FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '` + name + `'`)
	}
	switch {
	case number(err) == 1146 || (err == nil && len(found) == 0):
		e.report(Failed, "the table %s is missing: %s", name, reinstall)
	case number(err) == 1205:
		e.report(Unchecked, "the table %s, which is locked", name)
	case denied(err):
	case err != nil:
		e.unable("the engine and key of "+name, "SELECT on it", err)
	case found[0][0] != "InnoDB":
		e.report(Failed, "the table %s is %s, which has no transactions: run ALTER TABLE %[1]s ENGINE = InnoDB", name, found[0][0])
	case !want.keyedBy(found[0][1]):
		e.report(Failed, "the table %s has lost its primary key on (%s): add it again", name, want.key)
	}
	return err
}

func (e *exam) procedures() string {
	found, err := e.rows(`SELECT LOWER(routine_name), routine_definition, 0 /*M!101108 + 1 */, security_type
		FROM information_schema.routines WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE'`)
	if err != nil {
		e.unable("their names", "EXECUTE on the database", err)
		return ""
	}
	want, installed := expected(), expectedAt(e.state.Version)
	same := func(row []string, text string) bool { return sqltext.Installed(row[1], text, row[2] == "1") }
	forbidden, _ := e.probe().raised(1370)
	var missing, unseen, hidden, altered []string
	for _, name := range slices.Sorted(maps.Keys(want)) {
		i := slices.IndexFunc(found, func(row []string) bool { return row[0] == name })
		switch {
		case i < 0 && slices.Contains(forbidden, name):
			unseen = append(unseen, name)
		case i < 0:
			missing = append(missing, name)
		case found[i][3] != "DEFINER":
			altered = append(altered, name)
		case found[i][1] == "":
			hidden = append(hidden, name)
		case !same(found[i], want[name]) && !same(found[i], installed[name]):
			altered = append(altered, name)
		}
	}
	if len(missing) == len(want) {
		e.report(Failed, `all are missing: run "dblock migrate up"`)
	} else if len(missing) > 0 {
		e.report(Failed, `missing: %s: run "dblock migrate up"`, strings.Join(missing, ", "))
	}
	if e.state.Version > e.state.Latest {
		e.report(Unchecked, "their text is a newer release's")
	} else if len(altered) > 0 {
		e.report(Failed, "altered, so that they differ from this release's: %s: %s", strings.Join(altered, ", "), reinstall)
	}
	if len(unseen) > 0 {
		e.report(Unchecked, "whether %d of them exist: this account has no right to them", len(unseen))
	}
	if len(hidden) > 0 {
		e.report(Unchecked, "the text of %d procedures: only their definer or an administrator can read it", len(hidden))
	}
	return fmt.Sprintf("all %d are as released", len(want))
}

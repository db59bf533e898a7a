package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/migrate"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

const reinstall = `reinstall with "dblock migrate script | mysql --comments DATABASE", which keeps all locks`

// expected has each procedure's text, by name.
var expected = sync.OnceValue(func() map[string]string {
	known, err := sqltext.Migrations(migrations.FS)
	if err != nil {
		panic(err) // they are embedded, and tested
	}
	return sqltext.Procedures(known)
})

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
	e.table("config_log_quartz")
	e.table("dblock_runs")
	// The procedures read the tables for an account that cannot, and miss a column that is gone.
	if !slices.ContainsFunc(e.findings[before:], func(f Finding) bool { return f.Level == Failed }) {
		if _, err := e.probe().raised(1054, 1146, 1267); err != nil {
			e.report(Failed, "the tables are not as the procedures need them (%v): undo that change, or restore them from a backup", err)
		}
	}
	return fmt.Sprintf("version %d is up to date", state.Version)
}

func (e *exam) table(name string) {
	// information_schema cannot tell a missing table from a hidden one.
	_, err := e.rows("SELECT 1 FROM " + name + " LIMIT 0")
	var found [][]string
	if err == nil {
		found, err = e.rows(`SELECT engine, (SELECT COUNT(*) FROM information_schema.statistics
				WHERE table_schema = DATABASE() AND table_name = '` + name + `' AND index_name = 'PRIMARY' AND column_name IN ('target_type', 'target_id'))
			FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '` + name + `'`)
	}
	switch {
	case number(err) == 1146 || (err == nil && len(found) == 0):
		e.report(Failed, "the table %s is missing: %s", name, reinstall)
	case number(err) == 1205:
		e.report(Unchecked, "the table %s, which is locked", name)
	case err != nil:
		e.unable("the engine and key of "+name, "SELECT on it", err)
	case found[0][0] != "InnoDB":
		e.report(Failed, "the table %s is %s, which has no transactions: run ALTER TABLE %[1]s ENGINE = InnoDB", name, found[0][0])
	case found[0][1] != "2":
		e.report(Failed, "the table %s has lost its primary key on target_type and target_id: add it again", name)
	}
}

func (e *exam) procedures() string {
	found, err := e.rows(`SELECT LOWER(routine_name), routine_definition, 0 /*M!101108 + 1 */, security_type
		FROM information_schema.routines WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE'`)
	if err != nil {
		e.unable("their names", "EXECUTE on the database", err)
		return ""
	}
	want := expected()
	var missing, hidden, altered []string
	for _, name := range slices.Sorted(maps.Keys(want)) {
		i := slices.IndexFunc(found, func(row []string) bool { return row[0] == name })
		switch {
		case i < 0:
			missing = append(missing, name)
		case found[i][3] != "DEFINER":
			altered = append(altered, name)
		case found[i][1] == "":
			hidden = append(hidden, name)
		case !sqltext.Installed(found[i][1], want[name], found[i][2] == "1"):
			altered = append(altered, name)
		}
	}
	if len(missing) == len(want) {
		e.report(Failed, `all are missing, or this account has no right to them: run "dblock migrate up"`)
	} else if len(missing) > 0 {
		e.report(Failed, `missing, or hidden from this account: %s: run "dblock migrate up"`, strings.Join(missing, ", "))
	}
	if e.state.Version > e.state.Latest {
		e.report(Unchecked, "their text is a newer release's")
	} else if len(altered) > 0 {
		e.report(Failed, "altered, so that they differ from this release's: %s: %s", strings.Join(altered, ", "), reinstall)
	}
	if len(hidden) > 0 {
		e.report(Unchecked, "the text of %d procedures: only their definer or an administrator can read it", len(hidden))
	}
	return fmt.Sprintf("all %d are as released", len(want))
}

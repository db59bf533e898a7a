package doctor

import (
	"fmt"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
)

const (
	migrateUp = `run "dblock migrate up"`
	reinstall = `reinstall with "dblock migrate script | mysql --comments DATABASE", which keeps all locks`
)

func (e *exam) schema() string {
	found, err := installed.Read(e.ctx, e.db)
	if err == nil {
		e.found = found
	}
	e.probed = e.probe()
	if err != nil {
		e.unable("what is installed", "EXECUTE on the database", err)
		return ""
	}
	version, latest := found.Version, installed.Latest()
	switch {
	case found.LockOnly && version > 0:
		e.report(Warning, "lock only, but sql/lock was run under the full install's version table: "+
			"run RENAME TABLE dblock_migrations TO dblock_lock_migrations, or for the full install, %s", migrateUp)
	case found.LockOnly:
		e.report(OK, "lock only: proc_dm_lock and proc_dm_unlock; for leases, ticks and the other commands, %s", migrateUp)
	case found.VersionErr != nil:
		e.unable("the version", "SELECT on dblock_migrations", found.VersionErr)
	case version == 0:
		e.report(Failed, "dblock is not installed: %s", migrateUp)
		return ""
	case version < latest:
		e.report(Failed, "version %d is behind this release's %d: %s", version, latest, migrateUp)
	case version > latest:
		e.report(Warning, "version %d is newer than this release's %d, which still works with it: upgrade dblock", version, latest)
	}
	e.tables()
	return fmt.Sprintf("version %d is up to date", version)
}

// behind reports whether the schema is an earlier release's. Its procedures tell an account that may not read the version.
func (e *exam) behind() bool {
	if e.found.VersionErr != nil {
		return len(e.found.Names(installed.Older)) > 0
	}
	return !e.found.LockOnly && e.found.Version < installed.Latest()
}

func (e *exam) procedures() string {
	found := e.found
	if found.Procedures == nil {
		e.report(Unchecked, "what is installed could not be found out")
		return ""
	}
	fault := func(what string, condition installed.Condition, cure string) {
		if names := found.Names(condition); len(names) > 0 {
			e.report(Failed, "%s: %s: %s", what, some(names), cure)
		}
	}
	doubt := func(format string, condition installed.Condition) {
		if names := found.Names(condition); len(names) > 0 {
			e.report(Unchecked, format, len(names))
		}
	}
	cure := migrateUp
	if found.LockOnly {
		cure = "create them again from sql/lock, or for the full install, " + migrateUp
	} else {
		fault("missing", installed.Missing, cure)
		doubt("whether %d of them exist: this account has no right to them", installed.Hidden)
	}
	fault("left from an earlier release", installed.Older, cure)
	fault("altered, or stale since the server was upgraded", installed.Altered, cure)
	fault("not made by dblock", installed.Foreign, `see what "dblock migrate check" says, and then `+migrateUp)
	doubt("the text of %d procedures, which is a newer release's", installed.Later)
	doubt("the text of %d procedures: only their definer or an administrator can read it", installed.Unread)
	return fmt.Sprintf("all %d are as released", len(found.Names(installed.Current)))
}

// some names procedures, unless they are all there are.
func some(names []string) string {
	if len(names) == len(installed.Wanted()) {
		return "all the procedures"
	}
	return strings.Join(names, ", ")
}

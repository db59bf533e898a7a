package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// missing names the procedures that the account does not see.
func missing(schema installed.Schema) []string {
	return schema.Names(installed.Missing, installed.Hidden)
}

// stale names the procedures that are there, and that [Up] must replace or drop.
func stale(schema installed.Schema) []string {
	return schema.Names(installed.Older, installed.Altered, installed.Foreign)
}

func warnHidden(warn func(string), names []string) {
	warn("these procedures are missing or hidden from this account, which may not create them: " + strings.Join(names, ", "))
}

// requireCurrent judges the schema by its procedures, for an account that may not read the version table.
func requireCurrent(schema installed.Schema, warn func(string)) error {
	if later := schema.Names(installed.Later); len(later) > 0 {
		return newer("a later release made " + later[0])
	}
	right, hidden := schema.Names(installed.Current, installed.Unread), schema.Names(installed.Hidden)
	if len(right) == 0 || len(right)+len(hidden) < len(schema.Procedures) {
		return &refusal{fmt.Sprintf(`the schema is not this release's, and this account may not change it: `+
			`run "dblock migrate up" as the migrating account (%v)`, schema.VersionErr), schema.VersionErr}
	}
	if len(hidden) > 0 {
		warnHidden(warn, hidden)
	}
	return nil
}

// foresee fails, before anything has changed, if replacing the stale procedures would stop half way or lose what is the user's.
func (u upgrade) foresee(ctx context.Context, conn connection, schema installed.Schema) error {
	var dropped, added []string
	for _, name := range stale(schema) {
		if err := mayReplace(ctx, conn, name); err != nil {
			return err
		}
		// MariaDB replaces a procedure without dropping it. The grants on a retired one are of no more use.
		if installed.Wanted()[name] != "" && (!schema.MariaDB || slices.Contains(sqltext.Dropped(pending(schema), true), name)) {
			dropped = append(dropped, name)
		}
	}
	for _, name := range schema.Names(installed.Foreign) {
		if name != "proc_dm_lock" && (schema.Version == 0 || schema.LockOnly) {
			return &refusal{reason: name + " is a procedure of yours, and dblock needs its name. Create it under another, and drop it"}
		}
	}
	if schema.Procedures["proc_dm_lock"] == installed.Foreign {
		if shown, err := read(ctx, conn, showLock); err == nil && shown[0][2] == "" {
			u.warn("this account cannot read the old proc_dm_lock, so its text will not be kept: make sure that it counts in minutes")
		}
	}
	if len(pending(schema)) > 0 {
		added = schema.Names(installed.Missing)
	}
	return u.foreseeGrants(ctx, conn, dropped, added)
}

// mayMend reports whether there are stale procedures that this account can replace. It must be able to
// create what it drops, and to be its definer.
func (u upgrade) mayMend(ctx context.Context, conn connection, schema installed.Schema) (bool, error) {
	if len(stale(schema)) == 0 {
		return false, nil
	}
	lacking := slices.DeleteFunc(lackingRights(ctx, conn), func(right string) bool {
		return right == "CREATE" || right == "ALTER" || right == "DROP"
	})
	if len(lacking) > 0 {
		u.warn(fmt.Sprintf("these procedures are not this release's, and this account lacks %s to replace them: %s",
			strings.Join(lacking, ", "), strings.Join(stale(schema), ", ")))
		return false, nil
	}
	return true, u.foresee(ctx, conn, schema)
}

// mend installs the procedures that are missing or stale although no migration is pending, and says so.
// It also gives back the grants that a killed run left waiting.
func (u upgrade) mend(ctx context.Context, conn connection, schema installed.Schema) error {
	replaces, err := u.mayMend(ctx, conn, schema)
	if err != nil {
		return err
	}
	if names := stale(schema); replaces {
		if err := u.install(ctx, conn, schema, names); err != nil {
			return err
		}
		u.warn("these procedures were not this release's, and have been replaced: " + strings.Join(names, ", "))
	}
	if names := missing(schema); len(names) > 0 {
		if err := u.install(ctx, conn, schema, names); denied(err) {
			warnHidden(u.warn, names)
		} else if err != nil {
			return err
		} else {
			u.warn("these procedures were missing, and have been installed again: " + strings.Join(names, ", "))
		}
	}
	return u.giveBack(ctx, conn)
}

func (u upgrade) install(ctx context.Context, conn connection, schema installed.Schema, names []string) error {
	for _, name := range names {
		statements := []string{sqltext.SetCreationMode}
		switch create := installed.Wanted()[name]; {
		case create == "":
			statements = append(statements, "DROP PROCEDURE IF EXISTS "+name)
		case slices.Contains(missing(schema), name):
			statements = append(statements, create)
		default:
			statements = append(statements, sqltext.Replace(create)...)
		}
		if err := u.apply(ctx, conn, schema, statements); err != nil {
			return fmt.Errorf("%s could not be installed: %w", name, err)
		}
	}
	return nil
}

package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// visibleProcedures returns the procedures that this account has some right to, each with the
// version that is stamped on it. That is -1 for one that dblock did not create, such as the old recipe's.
func visibleProcedures(ctx context.Context, conn connection) (map[string]int64, error) {
	rows, err := read(ctx, conn, `SELECT LOWER(routine_name), routine_comment, collation_connection FROM information_schema.routines
		WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE'`)
	visible := map[string]int64{}
	for _, row := range rows {
		if visible[row[0]] = sqltext.Stamped(row[1]); row[2] != sqltext.Collation {
			visible[row[0]] = -1
		}
	}
	return visible, err
}

// missingProcedures names those of this release that the account does not see.
func missingProcedures(ctx context.Context, conn connection) ([]string, error) {
	visible, err := visibleProcedures(ctx, conn)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(sqltext.Procedures(known()))), func(name string) bool {
		_, seen := visible[name]
		return seen
	}), nil
}

// requireCurrent judges the schema by its procedures, for an account that may not read the version table.
// It returns those that are hidden from the account, and fails with cause unless the others are this release's.
func requireCurrent(ctx context.Context, conn connection, cause error) (hidden []string, err error) {
	visible, err := visibleProcedures(ctx, conn)
	if err != nil {
		return nil, err
	}
	for _, version := range visible {
		if version > latest() {
			return nil, newer(version)
		}
	}
	wanted, current := sqltext.Procedures(known()), true
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if version, seen := visible[name]; seen {
			current = current && version == sqltext.Stamped(wanted[name])
		} else {
			hidden = append(hidden, name)
		}
	}
	// An account that may call any procedure sees them all, so those are missing.
	missing := len(hidden) > 0 && hasNumber(run(ctx, conn, "CALL "+scratch+"none()"), errNoRoutine)
	if !current || missing || len(hidden) == len(wanted) {
		return nil, &refusal{fmt.Sprintf(`the schema is not this release's, and this account may not change it: `+
			`run "dblock migrate up" as the migrating account (%v)`, cause), cause}
	}
	return hidden, nil
}

func hiddenWarning(names []string) string {
	return "these procedures are missing or hidden from this account, which may not create them: " + strings.Join(names, ", ")
}

// reinstallMissing creates the procedures that an up-to-date schema lacks, and
// says so. It leaves the others alone, since they may be in use.
func reinstallMissing(ctx context.Context, conn connection, warn func(string)) error {
	missing, err := missingProcedures(ctx, conn)
	if err != nil || len(missing) == 0 {
		return err
	}
	wanted := sqltext.Procedures(known())
	for _, name := range missing {
		if err := run(ctx, conn, sqltext.SetCreationMode, wanted[name]); denied(err) {
			warn(hiddenWarning(missing))
			return nil
		} else if err != nil {
			return fmt.Errorf("%s is missing, and could not be created: %w", name, err)
		}
	}
	warn("these procedures were missing, and have been installed again: " + strings.Join(missing, ", "))
	return nil
}

// Package migrate installs, upgrades and removes dblock's tables and
// procedures in the database that a *sql.DB is connected to.
//
// Any number of nodes may call [Up] at once, and a call that was killed is
// finished by the next one.
package migrate

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// ErrNewerSchema means that a later release of dblock has migrated the
// database. Nothing was changed, and this release's calls still work on it.
var ErrNewerSchema = errors.New("the schema is newer than this release of dblock")

// selectAdopted fails unless config_log_quartz is dblock's.
const selectAdopted = "SELECT grant_state, tick_max_attempts, run_detail FROM config_log_quartz LIMIT 0"

// Result says what [Up] did.
type Result struct {
	// Applied names the migrations that this call ran, in order.
	Applied []string
	// SetAside counts the rows in the table dblock_set_aside, if this call ran
	// any migration: the old recipe's duplicates and rows without a usable name.
	SetAside int64
	// Warnings are things that an operator should see to.
	Warnings []string
}

// Up brings the schema to this release's version. It adopts the old recipe's
// table if there is one, keeping its rows and its live locks, or else leaves the
// old procedure working. It also puts back procedures that are missing, as they
// are after restoring a default mysqldump.
//
// On a current schema it does nothing, and needs no right but EXECUTE.
func Up(ctx context.Context, db *sql.DB) (Result, error) {
	return UpWithWarnings(ctx, db, func(string) {})
}

// UpWithWarnings is [Up], and also passes each warning to warn as it arises.
// One about a grant that will be lost comes before the procedure is dropped.
func UpWithWarnings(ctx context.Context, db *sql.DB, warn func(warning string)) (Result, error) {
	var result Result
	note := func(warning string) {
		result.Warnings = append(result.Warnings, warning)
		warn(warning)
	}
	var u upgrade
	// goose would make its version table before taking the lock, where nodes collide.
	err := locked(ctx, db, func(ctx context.Context, conn *sql.Conn) error {
		_, err := readState(ctx, conn)
		if denied(err) {
			hidden, err := requireCurrent(ctx, conn, err)
			if len(hidden) > 0 {
				note(hiddenWarning(hidden))
			}
			return err
		} else if err != nil {
			return err
		}
		if u.grants, err = newKeeper(ctx, conn, note); err != nil {
			return err
		}
		return prepareVersionTable(ctx, conn)
	})
	if err != nil || u.grants == nil {
		return result, failure(err)
	}
	provider, err := newProvider(db, u.apply)
	if err != nil {
		return result, failure(err)
	}
	if result.Applied, err = outcome(provider.Up(ctx)); err != nil {
		return result, err
	}
	err = locked(ctx, db, func(ctx context.Context, conn *sql.Conn) error {
		// Another node may have migrated down since this one's turn.
		if state, err := readState(ctx, conn); err != nil || len(state.Pending) > 0 {
			return err
		}
		err := errors.Join(reinstallMissing(ctx, conn, note), u.grants.giveBack(ctx, conn))
		if err == nil && len(result.Applied) > 0 {
			result.SetAside, err = countSetAside(ctx, conn)
		}
		return err
	})
	return result, failure(err)
}

// Down removes the procedures and names the migrations that it undid. The
// tables stay with all their rows, and a later [Up] goes on from them.
func Down(ctx context.Context, db *sql.DB) ([]string, error) {
	state, err := Status(ctx, db)
	if err != nil || state.Version == 0 {
		return nil, err
	}
	provider, err := newProvider(db, nil)
	if err == nil {
		err = locked(ctx, db, prepareVersionTable)
	}
	if err != nil {
		return nil, failure(err)
	}
	return outcome(provider.DownTo(ctx, 0))
}

// Drop is [Down], and then drops the tables with every lock and run in them.
// A table of the old recipe that was never adopted is left alone.
func Drop(ctx context.Context, db *sql.DB) ([]string, error) {
	undone, err := Down(ctx, db)
	if err != nil {
		return undone, err
	}
	return undone, failure(locked(ctx, db, func(ctx context.Context, conn *sql.Conn) error {
		tables := append(sqltext.Tables(known()), "dblock_set_aside", "dblock_migrations", grantsTable)
		if err := run(ctx, conn, selectAdopted); err == nil {
			tables = append(tables, "config_log_quartz")
		} else if !hasNumber(err, errNoTable, errNoColumn) {
			return err
		}
		return errors.Join(run(ctx, conn, "DROP TABLE IF EXISTS "+strings.Join(tables, ", ")), dropScratch(ctx, conn))
	}))
}

func countSetAside(ctx context.Context, conn *sql.Conn) (int64, error) {
	var count int64
	err := conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM dblock_set_aside").Scan(&count)
	if hasNumber(err, errNoTable) {
		return 0, nil
	}
	return count, err
}

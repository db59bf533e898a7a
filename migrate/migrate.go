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
	"fmt"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// ErrNewerSchema means that a later release of dblock has migrated the
// database. Nothing was changed, and this release's calls still work on it.
var ErrNewerSchema = errors.New("the schema is newer than this release of dblock")

// selectOurTable fails unless config_log_quartz is dblock's, of either install.
const selectOurTable = "SELECT grant_state, granted_at, pause_reason FROM config_log_quartz LIMIT 0"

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

// Up makes the schema this release's, going by what is in the database. It completes
// the lock-only install, and adopts the old recipe's table, keeping the rows and the
// live locks, or else leaves the old procedure working. It installs each procedure that
// is missing or differs, as after a restore or an upgrade of the server, and leaves the
// others alone. It stops rather than lose a grant that it can see.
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
	u := upgrade{warn: note}
	var schema installed.Schema
	err := locked(ctx, db, func(ctx context.Context, conn *sql.Conn) (err error) {
		if schema, err = installed.Read(ctx, conn); err != nil {
			return err
		} else if schema.VersionErr != nil {
			return requireCurrent(schema, note)
		} else if len(pending(schema)) == 0 {
			return u.mend(ctx, conn, schema)
		}
		return u.prepare(ctx, conn, schema)
	})
	if err != nil || schema.VersionErr != nil || len(pending(schema)) == 0 {
		return result, failure(err)
	}

	provider, err := newProvider(db, u.migrate)
	if err != nil {
		return result, failure(err)
	}
	if result.Applied, err = outcome(provider.Up(ctx)); err != nil {
		return result, err
	}
	err = locked(ctx, db, func(ctx context.Context, conn *sql.Conn) error {
		// Another node may have migrated down since this one's turn.
		schema, err := installed.Read(ctx, conn)
		if err != nil || len(pending(schema)) > 0 {
			return err
		}
		if err = u.mend(ctx, conn, schema); err == nil && len(result.Applied) > 0 {
			result.SetAside, err = countSetAside(ctx, conn)
		}
		return err
	})
	return result, failure(err)
}

// done counts the migrations that need not be run. That is fewer than are recorded if
// their tables are missing, or if the old recipe's procedure is back and must be adopted again.
func done(schema installed.Schema) int64 {
	if schema.LockOnly || schema.Procedures["proc_dm_lock"] == installed.Foreign {
		return 0
	}
	return min(schema.Complete, installed.Latest())
}

func pending(schema installed.Schema) []sqltext.Migration {
	return installed.Migrations()[done(schema):]
}

// prepare looks for what would stop the pending migrations, and has the version table show that they are pending.
func (u upgrade) prepare(ctx context.Context, conn connection, schema installed.Schema) error {
	if err := u.foresee(ctx, conn, schema); err != nil {
		return err
	}
	switch {
	case schema.Version == 0:
		// goose would make its table before taking the lock, where nodes collide.
		return run(ctx, conn, createVersionTable, fmt.Sprintf(recordVersion, 0))
	case done(schema) == schema.Version:
		return nil
	case done(schema) == 0:
		// The record stays as it is if the first migration would refuse.
		_, refused := rehearseFirst(ctx, conn)
		if err := errors.Join(refused, dropScratch(ctx, conn)); err != nil {
			return err
		}
	}
	u.warn(fmt.Sprintf("dblock_migrations records version %d, which the database does not have: migrating from version %d",
		schema.Version, done(schema)))
	return run(ctx, conn, fmt.Sprint("DELETE FROM dblock_migrations WHERE version_id > ", done(schema)))
}

func countSetAside(ctx context.Context, conn *sql.Conn) (int64, error) {
	var count int64
	err := conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM dblock_set_aside").Scan(&count)
	if hasNumber(err, errNoTable) {
		return 0, nil
	}
	return count, err
}

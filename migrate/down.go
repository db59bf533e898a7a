package migrate

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// lockVersionTable is where goose records the migrations of sql/lock.
const lockVersionTable = "dblock_lock_migrations"

// Down removes the procedures of either install, and names the migrations that it
// undid. The tables stay with all their rows, and a later [Up] goes on from them.
// A procedure that dblock did not make is left alone.
func Down(ctx context.Context, db *sql.DB) ([]string, error) {
	return down(ctx, db, removeAll)
}

// DownToLock is [Down], but keeps proc_dm_lock and proc_dm_unlock, which go on working.
func DownToLock(ctx context.Context, db *sql.DB) ([]string, error) {
	return down(ctx, db, func(ctx context.Context, conn connection, schema installed.Schema) error {
		for _, name := range installed.Pair {
			if !slices.Contains(installed.Ours, schema.Procedures[name]) {
				return errors.New("dblock's " + name + ` is not installed, so there is no lock to keep: run "dblock migrate up" first`)
			}
		}
		if schema.LockOnly {
			return nil
		}
		return removeAllBut(ctx, conn, schema, installed.Pair)
	})
}

// Drop is [Down], and then drops the tables with every lock and run in them. It leaves
// config_log_quartz if that was never adopted, or while the old recipe's procedure is there to use it.
func Drop(ctx context.Context, db *sql.DB) ([]string, error) {
	return down(ctx, db, func(ctx context.Context, conn connection, schema installed.Schema) error {
		if err := removeAll(ctx, conn, schema); err != nil {
			return err
		}
		tables := append(sqltext.Tables(installed.Migrations()),
			"dblock_set_aside", "dblock_old_procedure", "dblock_migrations", lockVersionTable, grantsTable)
		err := run(ctx, conn, selectOurTable)
		if err == nil && schema.Procedures["proc_dm_lock"] != installed.Foreign {
			tables = append(tables, "config_log_quartz")
		} else if err != nil && !hasNumber(err, errNoTable, errNoColumn) {
			return err
		}
		return run(ctx, conn, "DROP TABLE IF EXISTS "+strings.Join(tables, ", "))
	})
}

// down runs remove in its turn, unless the schema is a later release's.
func down(ctx context.Context, db *sql.DB, remove func(context.Context, connection, installed.Schema) error) ([]string, error) {
	var undone []string
	err := locked(ctx, db, func(ctx context.Context, conn *sql.Conn) error {
		schema, err := installed.Read(ctx, conn)
		if err = errors.Join(err, schema.VersionErr); err != nil {
			return err
		}
		if later := schema.Names(installed.Later); len(later) > 0 {
			return newer("a later release made " + later[0])
		}
		if err = remove(ctx, conn, schema); err == nil && !schema.LockOnly {
			undone = names(installed.Migrations()[:schema.Version])
			slices.Reverse(undone)
		}
		return err
	})
	return undone, failure(err)
}

func removeAll(ctx context.Context, conn connection, schema installed.Schema) error {
	if err := removeAllBut(ctx, conn, schema, nil); err != nil {
		return err
	}
	// goose can then run sql/lock again.
	return forgetVersions(ctx, conn, lockVersionTable)
}

// removeAllBut goes by the procedures that are there, so that it also finishes a run that was killed.
func removeAllBut(ctx context.Context, conn connection, schema installed.Schema, kept []string) error {
	var drops []string
	// The server refuses to drop a hidden one, which keeps this account from recording that it is gone.
	for _, name := range append(schema.Names(installed.Ours...), schema.Names(installed.Hidden)...) {
		if slices.Contains(kept, name) {
			continue
		}
		if err := mayReplace(ctx, conn, name); err != nil {
			return err
		}
		drops = append(drops, "DROP PROCEDURE IF EXISTS "+name)
	}
	if err := run(ctx, conn, drops...); err != nil {
		return err
	}
	return errors.Join(forgetVersions(ctx, conn, "dblock_migrations"), dropScratch(ctx, conn))
}

func forgetVersions(ctx context.Context, conn connection, table string) error {
	if err := run(ctx, conn, "DELETE FROM "+table+" WHERE version_id > 0"); !hasNumber(err, errNoTable) {
		return err
	}
	return nil
}

package migrate

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// The table is as goose makes it. A kill can leave it without its row for
// version 0, and goose then refuses to go on.
const (
	createVersionTable = `CREATE TABLE IF NOT EXISTS dblock_migrations (
  id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT,
  version_id BIGINT NOT NULL,
  is_applied BOOLEAN NOT NULL,
  tstamp DATETIME NULL DEFAULT CURRENT_TIMESTAMP,
  PRIMARY KEY (id)
)`
	recordVersion = `INSERT INTO dblock_migrations (version_id, is_applied) SELECT %[1]d, TRUE FROM DUAL
 WHERE NOT EXISTS (SELECT 1 FROM dblock_migrations WHERE version_id = %[1]d)`
)

// State compares a database's schema with this release.
type State struct {
	// Version is the schema's version: 0 if dblock is not installed, or only its lock is.
	Version int64
	// Latest is the version that [Up] brings it to.
	Latest int64
	// Applied and Pending name this release's migrations, in order.
	Applied, Pending []string
	// LockOnly is set if the database has proc_dm_lock and proc_dm_unlock alone,
	// from sql/lock or after [DownToLock]. [Up] adds the rest.
	LockOnly bool
}

// Status reads the schema's version. It changes nothing.
func Status(ctx context.Context, db *sql.DB) (State, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return State{}, failure(err)
	}
	defer func() { _ = conn.Close() }()
	// goose's Status would create the table, and needs parseTime.
	schema, err := installed.Read(ctx, conn)
	// Where autocommit is off, reading has opened a transaction.
	if err = cmp.Or(err, run(context.WithoutCancel(ctx), conn, commit)); err == nil && !schema.LockOnly {
		err = schema.VersionErr
	}
	state := State{Latest: installed.Latest(), LockOnly: schema.LockOnly}
	if err != nil {
		return state, failure(err)
	}
	if !schema.LockOnly {
		state.Version = schema.Version
	}
	all, applied := installed.Migrations(), min(state.Version, state.Latest)
	state.Applied, state.Pending = names(all[:applied]), names(all[applied:])
	return state, nil
}

func names(migrations []sqltext.Migration) (names []string) {
	for _, migration := range migrations {
		names = append(names, migration.Name)
	}
	return names
}

// refuseNewer lets an account that may not read the version pass, since it can change nothing either.
func refuseNewer(ctx context.Context, conn connection) error {
	var version int64
	err := conn.QueryRowContext(ctx, installed.SelectVersion).Scan(&version)
	if denied(err) || hasNumber(err, errNoTable) {
		return nil
	} else if version > installed.Latest() {
		return newer(fmt.Sprintf("version %d, against %d", version, installed.Latest()))
	}
	return err
}

func newer(evidence string) error {
	return fmt.Errorf("%w (%s) and was left alone: migrate it with the newer release", ErrNewerSchema, evidence)
}

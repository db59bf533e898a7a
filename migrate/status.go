package migrate

import (
	"context"
	"database/sql"
	"fmt"
	"sync"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// known has this release's migrations. Their versions count from 1, without a gap.
var known = sync.OnceValue(func() []sqltext.Migration {
	all, err := sqltext.Migrations(migrations.FS)
	if err != nil {
		panic(err) // they are embedded, and tested
	}
	return all
})

func latest() int64 { return int64(len(known())) }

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
	selectVersion = "SELECT IFNULL(MAX(version_id), 0) FROM dblock_migrations WHERE is_applied"
)

// State compares a database's schema with this release.
type State struct {
	// Version is the schema's version: 0 if dblock is not installed.
	Version int64
	// Latest is the version that [Up] brings it to.
	Latest int64
	// Applied and Pending name this release's migrations, in order.
	Applied, Pending []string
}

// Status reads the schema's version. It changes nothing.
func Status(ctx context.Context, db *sql.DB) (State, error) {
	// The transaction is so that none stays open where autocommit is off.
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return State{}, failure(err)
	}
	defer func() { _ = tx.Rollback() }()
	state, err := readState(ctx, tx)
	return state, failure(err)
}

// readState does without goose's Status, which creates the table and needs parseTime.
func readState(ctx context.Context, conn connection) (State, error) {
	state := State{Latest: latest()}
	err := conn.QueryRowContext(ctx, selectVersion).Scan(&state.Version)
	if err != nil && !hasNumber(err, errNoTable) {
		return state, err
	}
	for _, migration := range known() {
		if migration.Version <= state.Version {
			state.Applied = append(state.Applied, migration.Name)
		} else {
			state.Pending = append(state.Pending, migration.Name)
		}
	}
	return state, nil
}

// refuseNewer lets an account that may not read the version pass, since it can change nothing either.
func refuseNewer(ctx context.Context, conn *sql.Conn) error {
	state, err := readState(ctx, conn)
	if denied(err) {
		return nil
	} else if err == nil && state.Version > state.Latest {
		return newer(state.Version)
	}
	return err
}

func newer(version int64) error {
	return fmt.Errorf("%w (version %d, against %d) and was left alone: migrate it with the newer release", ErrNewerSchema, version, latest())
}

func prepareVersionTable(ctx context.Context, conn *sql.Conn) error {
	// Reading first lets an account that cannot write see that there is nothing to do.
	var ready bool
	err := conn.QueryRowContext(ctx, "SELECT COUNT(*) > 0 FROM dblock_migrations WHERE version_id = 0").Scan(&ready)
	if ready || (err != nil && !hasNumber(err, errNoTable)) {
		return err
	}
	return run(ctx, conn, createVersionTable, fmt.Sprintf(recordVersion, 0))
}

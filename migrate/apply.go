package migrate

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

const showLock = "SHOW CREATE PROCEDURE proc_dm_lock"

// newProvider has goose choose the migrations, take the turn and record the versions. Their statements
// are run here, since there is work to do between the dropping of a procedure and its creation.
func newProvider(db *sql.DB, up func(context.Context, connection, sqltext.Migration) error) (*goose.Provider, error) {
	var migrations []*goose.Migration
	for _, migration := range installed.Migrations() {
		migrations = append(migrations, goose.NewGoMigration(migration.Version,
			&goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error { return up(ctx, tx, migration) }}, nil))
	}
	return goose.NewProvider(goose.DialectMySQL, db, nil,
		goose.WithGoMigrations(migrations...),
		goose.WithTableName("dblock_migrations"),
		// Otherwise the host application's Go migrations would join ours.
		goose.WithDisableGlobalRegistry(true),
		goose.WithSessionLocker(&session{}))
}

// outcome names the migrations that goose has run, and says why it stopped.
func outcome(results []*goose.MigrationResult, err error) (names []string, _ error) {
	if partial, ok := errors.AsType[*goose.PartialError](err); ok {
		results, err = partial.Applied, fmt.Errorf("dblock: %w", stopped(migrationName(partial.Failed.Source.Version), partial.Err))
	} else {
		err = failure(err)
	}
	for _, result := range results {
		names = append(names, migrationName(result.Source.Version))
	}
	return names, err
}

func migrationName(version int64) string { return installed.Migrations()[version-1].Name }

// upgrade is one call of [Up].
type upgrade struct{ warn func(string) }

func (u upgrade) migrate(ctx context.Context, conn connection, migration sqltext.Migration) error {
	schema, err := installed.Read(ctx, conn)
	if err != nil {
		return err
	}
	var old [][]string
	if migration.Version == 1 && schema.Procedures["proc_dm_lock"] == installed.Foreign {
		if old, err = read(ctx, conn, showLock); err != nil {
			return err
		}
		// The migration keeps this text.
		if _, err := conn.ExecContext(ctx, "SET @dblock_shown = ?", old[0][2]); err != nil {
			return err
		}
	}
	if err := u.apply(ctx, conn, schema, migration.Statements); err != nil {
		return u.recover(ctx, conn, old, err)
	}
	return nil
}

// apply runs statements, but none about a procedure that is right already, or is a later release's.
func (u upgrade) apply(ctx context.Context, conn connection, schema installed.Schema, statements []string) error {
	for _, statement := range statements {
		switch schema.Procedures[cmp.Or(sqltext.Creates(statement), sqltext.Drops(statement, false))] {
		case installed.Current, installed.Unread, installed.Later:
		default:
			if err := u.step(ctx, conn, statement, schema.MariaDB); err != nil {
				return err
			}
		}
	}
	return nil
}

// step runs one statement, and carries the grants on a procedure from its DROP to its CREATE.
func (u upgrade) step(ctx context.Context, conn connection, statement string, mariaDB bool) error {
	if name := sqltext.Drops(statement, mariaDB); name != "" {
		if err := saveGrants(ctx, conn, name); err != nil {
			return err
		}
	}
	if err := runStep(ctx, conn, statement); err != nil || sqltext.Creates(statement) == "" {
		return err
	}
	return u.giveBack(ctx, conn)
}

// recover does what it can after a statement has failed, and returns that failure. If the connection has gone,
// so has the chance, and the next run takes over.
func (u upgrade) recover(ctx context.Context, conn connection, old [][]string, cause error) error {
	if restoreRecipe(ctx, conn, old) {
		u.warn("the old proc_dm_lock had been dropped, and has been put back")
	}
	_ = u.giveBack(ctx, conn)
	_ = dropScratch(ctx, conn)
	if denied(cause) {
		if lacking := lackingRights(ctx, conn); len(lacking) > 0 {
			return fmt.Errorf("%w: this account lacks %s on the database", cause, strings.Join(lacking, ", "))
		}
	}
	return cause
}

// restoreRecipe creates the old procedure again from its SHOW CREATE, if the adoption met something
// that its rehearsal could not, such as a full disk. The table is then as that procedure knows it.
func restoreRecipe(ctx context.Context, conn connection, shown [][]string) bool {
	if len(shown) == 0 || !hasNumber(run(ctx, conn, showLock), errNoRoutine) ||
		!hasNumber(run(ctx, conn, selectOurTable), errNoColumn) {
		return false
	}
	mode, create, collation := shown[0][1], shown[0][2], shown[0][4]
	// The text is sent back in the character set that it was read in.
	const asItWas = "SET sql_mode = '%s', character_set_client = @@character_set_results, collation_connection = %s"
	if run(ctx, conn, fmt.Sprintf(asItWas, mode, collation)) != nil {
		return false
	}
	err := run(ctx, conn, create)
	if _, rest, found := strings.Cut(create, " PROCEDURE "); found && hasNumber(err, errNeedsPrivilege) {
		err = run(ctx, conn, "CREATE PROCEDURE "+rest) // with this account as its definer
	}
	return err == nil
}

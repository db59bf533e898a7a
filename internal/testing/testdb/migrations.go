package testdb

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// Latest stands for the newest version of the schema.
const Latest = math.MaxInt64

// Install brings the schema up to a version, and returns d. It runs the
// migrations as goose would, but without it: whatever this package imports
// enters the go.sum of everybody who imports package dblock.
func (d *Database) Install(version int64) *Database {
	d.t.Helper()
	require.NoError(d.t, applyMigrations(d.Config, version))
	return d
}

func applyMigrations(config *mysql.Config, upTo int64) (err error) {
	known, err := sqltext.Migrations(migrations.FS)
	if err != nil {
		return err
	}
	ctx, db := context.Background(), open(config)
	defer func() { err = errors.Join(err, db.Close()) }()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()

	if _, err := conn.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS dblock_migrations (id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
		version_id BIGINT NOT NULL, is_applied BOOLEAN NOT NULL, tstamp DATETIME NULL DEFAULT CURRENT_TIMESTAMP)`); err != nil {
		return err
	}
	var current int64
	if err := conn.QueryRowContext(ctx, "SELECT IFNULL(MAX(version_id), -1) FROM dblock_migrations").Scan(&current); err != nil {
		return err
	}
	// goose begins with a row for version 0.
	for _, migration := range append([]sqltext.Migration{{}}, known...) {
		if migration.Version <= current || migration.Version > upTo {
			continue
		}
		record := fmt.Sprintf(`INSERT INTO dblock_migrations (version_id, is_applied) SELECT %d, TRUE FROM DUAL
			WHERE NOT EXISTS (SELECT 1 FROM dblock_migrations WHERE version_id = %[1]d)`, migration.Version)
		for _, statement := range append(migration.Statements, record, "COMMIT") {
			if _, err := conn.ExecContext(ctx, statement); err != nil {
				return fmt.Errorf("migration %s: %w", migration.Name, err)
			}
		}
	}
	return nil
}

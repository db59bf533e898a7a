package testdb

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// Latest stands for the newest version of the schema.
const Latest = math.MaxInt64

// A folder is some migrations, and the table in which goose records them.
type folder struct {
	files        fs.FS
	versionTable string
}

var (
	full     = folder{migrations.FS, "dblock_migrations"}
	lockOnly = folder{os.DirFS(filepath.Join(Root(), "sql", "lock")), "dblock_lock_migrations"}
)

// Install runs today's migrations up to a version, and returns d. Short of [Latest] that is an install
// that stopped early, and no release's schema: package released has those.
func (d *Database) Install(version int64) *Database {
	d.t.Helper()
	require.NoError(d.t, full.apply(d.Config, version))
	return d
}

// InstallLockOnly runs the migrations in sql/lock, and returns d.
func (d *Database) InstallLockOnly() *Database {
	d.t.Helper()
	require.NoError(d.t, lockOnly.apply(d.Config, Latest))
	return d
}

// apply runs the migrations as goose would, but without it: whatever this package
// imports enters the go.sum of everybody who imports package dblock.
func (f folder) apply(config *mysql.Config, upTo int64) error {
	known, err := sqltext.Migrations(f.files)
	if err != nil {
		return err
	}
	current, err := f.version(config)
	if err != nil {
		return err
	}
	// goose begins with a row for version 0.
	for _, migration := range append([]sqltext.Migration{{}}, known...) {
		if migration.Version <= current || migration.Version > upTo {
			continue
		}
		record := fmt.Sprintf(`INSERT INTO %[1]s (version_id, is_applied) SELECT %[2]d, TRUE FROM DUAL
			WHERE NOT EXISTS (SELECT 1 FROM %[1]s WHERE version_id = %[2]d)`, f.versionTable, migration.Version)
		if err := inOneSession(config, append(migration.Statements, record, "COMMIT")); err != nil {
			return fmt.Errorf("migration %s: %w", migration.Name, err)
		}
	}
	return nil
}

// version makes goose's table if need be, and returns the last version in it, or -1.
func (f folder) version(config *mysql.Config) (version int64, err error) {
	db := open(config)
	_, err = db.Exec("CREATE TABLE IF NOT EXISTS " + f.versionTable + ` (id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
		version_id BIGINT NOT NULL, is_applied BOOLEAN NOT NULL, tstamp DATETIME NULL DEFAULT CURRENT_TIMESTAMP)`)
	if err == nil {
		err = db.QueryRow("SELECT IFNULL(MAX(version_id), -1) FROM " + f.versionTable).Scan(&version)
	}
	return version, errors.Join(err, db.Close())
}

func inOneSession(config *mysql.Config, statements []string) error {
	db := open(config)
	db.SetMaxOpenConns(1)
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			return errors.Join(err, db.Close())
		}
	}
	return db.Close()
}

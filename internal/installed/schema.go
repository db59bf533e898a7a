package installed

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

const (
	errDatabaseDenied = 1044
	errNoColumn       = 1054
	errTableDenied    = 1142
	errNoTable        = 1146
	errNoRoutine      = 1305
)

// SelectVersion reads the schema's version from goose's table.
const SelectVersion = "SELECT IFNULL(MAX(version_id), 0) FROM dblock_migrations WHERE is_applied"

// Querier is a *sql.DB, a *sql.Conn or a *sql.Tx.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Schema is what one account can see of dblock in a database.
type Schema struct {
	// Version is the one that is recorded, or 0.
	Version int64
	// VersionErr is the server's refusal, if the account may not read the version.
	VersionErr error
	// Complete is the last version, up to Version, whose tables all exist.
	Complete int64
	// LockOnly is set if the database has the [Pair] and no more. Version is then 0, unless
	// sql/lock was run under the full install's version table.
	LockOnly bool
	// Procedures has each of this release's procedures, and any retired one that is still there.
	Procedures map[string]Condition
	// MariaDB is false for MySQL.
	MariaDB bool
}

// Read looks at the connection's database. It waits for no lock on the tables of locks and runs.
func Read(ctx context.Context, q Querier) (Schema, error) {
	var s Schema
	err := q.QueryRowContext(ctx, SelectVersion).Scan(&s.Version)
	if n := number(err); n == errTableDenied || n == errDatabaseDenied {
		s.VersionErr = err
	} else if err != nil && n != errNoTable {
		return s, err
	}
	if s.Complete, err = lastComplete(ctx, q, s.Version); err != nil {
		return s, err
	}
	if err := s.readProcedures(ctx, q); err != nil {
		return s, err
	}
	// An account with grants on the pair alone sees the same of either install, unless it may read the version.
	sure := s.VersionErr == nil || len(s.Names(Hidden)) == 0
	s.LockOnly = sure && slices.Equal(s.Names(Ours...), Pair) && (s.Version == 0 || s.Complete < s.Version)
	return s, nil
}

// Names lists, in order, the procedures that are in one of these conditions.
func (s Schema) Names(conditions ...Condition) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Procedures)), func(name string) bool {
		return !slices.Contains(conditions, s.Procedures[name])
	})
}

func lastComplete(ctx context.Context, q Querier, version int64) (int64, error) {
	if version == 0 {
		return 0, nil
	}
	if missing, err := absent(ctx, q, sqltext.NotAdopted, "SELECT run_detail FROM config_log_quartz"); missing || err != nil {
		return 0, err
	}
	for i := range min(version, Latest()) {
		for _, table := range sqltext.Tables(Migrations()[i : i+1]) {
			if missing, err := absent(ctx, q, sqltext.LacksTable(table), "SELECT 1 FROM "+table); missing || err != nil {
				return i, err
			}
		}
	}
	return version, nil
}

// absent asks information_schema first, which takes no lock. That also leaves out what is hidden from the account, so a query decides.
func absent(ctx context.Context, q Querier, unlisted, query string) (missing bool, err error) {
	if err := q.QueryRowContext(ctx, "SELECT "+unlisted).Scan(&missing); !missing || err != nil {
		return false, err
	}
	_, err = q.ExecContext(ctx, query+" LIMIT 0")
	return number(err) == errNoTable || number(err) == errNoColumn, nil
}

func number(err error) uint16 {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return server.Number
	}
	return 0
}

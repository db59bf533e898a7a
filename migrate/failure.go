package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// verdict marks the statement of 00001 that ends its rehearsal, and fails if that met an obstacle.
const verdict = "PREPARE dblock_verdict"

// refusal is an obstacle that was met before anything was dropped.
type refusal struct {
	reason string
	// cause is the server's error, if there was one.
	cause error
}

func (r *refusal) Error() string { return r.reason }
func (r *refusal) Unwrap() error { return r.cause }

// runStep runs a statement of a migration. SQL cuts the text of a refusal short, so it is read again in full.
func runStep(ctx context.Context, conn connection, statement string) error {
	err := run(ctx, conn, statement)
	if !hasNumber(err, errNoColumn) || !strings.Contains(statement, verdict) {
		return err
	}
	var refused refusal
	var number sql.Null[uint16]
	if conn.QueryRowContext(ctx, "SELECT @dblock_refusal, @dblock_errno").Scan(&refused.reason, &number) != nil {
		return err
	}
	if number.Valid {
		refused.cause = &mysql.MySQLError{Number: number.V, Message: refused.reason}
	}
	return &refused
}

// lasting reports whether the same migration would meet err again.
func lasting(err error) bool {
	_, refused := errors.AsType[*refusal](err)
	_, answered := errors.AsType[*mysql.MySQLError](err)
	return (refused || answered) && !hasNumber(err, errLockWait, errDeadlock, errInterrupted, errKilled)
}

// stopped says why a migration did not finish, and whether to run it again.
func stopped(name string, err error) error {
	_, refused := errors.AsType[*refusal](err)
	switch {
	case !lasting(err):
		return fmt.Errorf("migration %s stopped, and is safe to run again: %w", name, err)
	case refused:
		return fmt.Errorf("migration %s stops before it drops anything: %w", name, err)
	case hasNumber(err, errNoVariable):
		return fmt.Errorf("migration %s needs a newer server, such as MariaDB 11.4.2: %w", name, err)
	}
	return fmt.Errorf("migration %s cannot finish until this is mended: %w", name, err)
}

func failure(err error) error {
	if hasNumber(err, errNoDatabase) {
		return fmt.Errorf("dblock: the DSN names no database: add one after the slash: %w", err)
	}
	if err != nil {
		return fmt.Errorf("dblock: migrate: %w", err)
	}
	return nil
}

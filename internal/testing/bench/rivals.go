package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// bareTable has the least that a lock table can. Its row "held" is locked for good.
var bareTable = []string{
	`CREATE TABLE bare (name VARCHAR(64) PRIMARY KEY, until DATETIME(6) NOT NULL, since DATETIME(6), holder VARCHAR(255))`,
	`INSERT INTO bare (name, until) SELECT n, '2020-01-01' FROM ` + numbers(smallTable),
	`INSERT INTO bare (name, until) VALUES ('held', '9999-01-01')`,
}

const (
	bareLock   = "UPDATE bare SET until = UTC_TIMESTAMP(6) + INTERVAL 1 MINUTE WHERE name = ? AND until <= UTC_TIMESTAMP(6)"
	bareUnlock = "UPDATE bare SET until = UTC_TIMESTAMP(6) WHERE name = ?"
)

// changes returns a check on how many rows a statement changed.
func changes(want int64) func(sql.Result, error) error {
	return func(result sql.Result, err error) error {
		if err != nil {
			return err
		}
		if got, err := result.RowsAffected(); err != nil || got != want {
			return errors.Join(fmt.Errorf("a statement changed %d rows, not %d", got, want), err)
		}
		return nil
	}
}

func prepareFloor(s *site, _ int) (operation, error) {
	db, _, err := s.database(bareTable...)
	if err != nil {
		return nil, err
	}
	lock, lockErr := db.Prepare(bareLock)
	unlock, unlockErr := db.Prepare(bareUnlock)
	return func(ctx context.Context, name string) error {
		return errors.Join(changes(1)(lock.ExecContext(ctx, name)), changes(1)(unlock.ExecContext(ctx, name)))
	}, errors.Join(lockErr, unlockErr)
}

func prepareBareRefusal(s *site, _ int) (operation, error) {
	db, _, err := s.database(bareTable...)
	if err != nil {
		return nil, err
	}
	lock, err := db.Prepare(bareLock)
	return func(ctx context.Context, _ string) error { return changes(0)(lock.ExecContext(ctx, "held")) }, err
}

// answersYes checks that a query's only value is 1.
func answersYes(row *sql.Row) error {
	var yes bool
	if err := row.Scan(&yes); err != nil || yes {
		return err
	}
	return errors.New("a query answered 0, not 1")
}

// onOneConnection lends an operation a connection for all of its statements.
func onOneConnection(db *sql.DB, use func(context.Context, *sql.Conn, string) error) operation {
	return func(ctx context.Context, name string) error {
		conn, err := db.Conn(ctx)
		if err != nil {
			return err
		}
		return errors.Join(use(ctx, conn, name), conn.Close())
	}
}

// prepareShedLock sends what ShedLock's JdbcTemplate provider does, with database
// time, for a lock whose row exists: each UPDATE as text, in a transaction of its own.
func prepareShedLock(s *site, _ int) (operation, error) {
	db, _, err := s.database(bareTable...)
	return onOneConnection(db, func(ctx context.Context, conn *sql.Conn, name string) error {
		for _, update := range []string{
			`UPDATE bare SET until = UTC_TIMESTAMP(3) + INTERVAL 60000000 MICROSECOND, since = UTC_TIMESTAMP(3), holder = 'bench'
			  WHERE name = '` + name + `' AND until <= UTC_TIMESTAMP(3)`,
			`UPDATE bare SET until = GREATEST(since + INTERVAL 0 MICROSECOND, UTC_TIMESTAMP(3)) WHERE name = '` + name + `' AND holder = 'bench'`,
		} {
			for _, statement := range []string{"SET autocommit=0", update, "COMMIT", "SET autocommit=1"} {
				var rows int64
				if statement == update {
					rows = 1
				}
				if err := changes(rows)(conn.ExecContext(ctx, statement)); err != nil {
					return err
				}
			}
		}
		return nil
	}), err
}

func prepareGetLock(s *site, _ int) (operation, error) {
	db, _, err := s.database()
	return onOneConnection(db, func(ctx context.Context, conn *sql.Conn, name string) error {
		return errors.Join(answersYes(conn.QueryRowContext(ctx, "SELECT GET_LOCK('"+name+"', 0)")),
			answersYes(conn.QueryRowContext(ctx, "SELECT RELEASE_LOCK('"+name+"')")))
	}), err
}

// prepareRecipe unlocks by setting the expiry back, as the recipe's callers do.
func prepareRecipe(s *site, rows int) (operation, error) {
	db, err := s.legacy(rows)
	return onOneConnection(db, func(ctx context.Context, conn *sql.Conn, name string) error {
		if _, err := conn.ExecContext(ctx, "CALL proc_dm_lock('bench', '"+name+"', 1, @until)"); err != nil {
			return err
		}
		return errors.Join(answersYes(conn.QueryRowContext(ctx, "SELECT @until IS NOT NULL")),
			changes(1)(conn.ExecContext(ctx, `UPDATE config_log_quartz
			    SET expire_date = NOW() - INTERVAL 1 SECOND, updated_by = 'sys', updated_date = NOW()
			  WHERE target_type = 'bench' AND target_id = '`+name+`' AND expire_date > NOW()`)))
	}), err
}

package migrate

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"time"
)

// A named lock belongs to the whole server, and its name has at most 64 characters.
const lockName = "CONCAT('dblock_migrate_', HEX(CRC32(IFNULL(DATABASE(), ''))))"

const commit = "COMMIT AND NO CHAIN NO RELEASE"

// session makes migrations take turns, and gives the connection back to the
// application's pool as it was. The lock is on the connection that runs the
// DDL, so it lasts until a killed client's last statement has really ended.
type session struct {
	mode, client, collation string
	// limits is the rest of what a migration sets, as assignments.
	limits string
}

// SessionLock is half of goose's SessionLocker.
func (s *session) SessionLock(ctx context.Context, conn *sql.Conn) error {
	err := conn.QueryRowContext(ctx, `SELECT @@sql_mode, @@character_set_client, @@collation_connection,
		CONCAT('lock_wait_timeout = ', @@lock_wait_timeout, ', innodb_lock_wait_timeout = ', @@innodb_lock_wait_timeout,
		       ', group_concat_max_len = ', @@group_concat_max_len, ', sql_safe_updates = ', @@sql_safe_updates + 0)`).
		Scan(&s.mode, &s.client, &s.collation, &s.limits)
	if err != nil {
		return err
	}
	// Short waits, so that a DSN's read timeout does not end a long one.
	for got := false; !got; {
		err := conn.QueryRowContext(ctx, "SELECT IFNULL(GET_LOCK("+lockName+", 1), 0)").Scan(&got)
		if noNamedLocks(err) {
			break
		} else if err != nil {
			return err
		}
	}
	// With autocommit off, the session may have a snapshot from before its turn. goose's table has no key on the version.
	if err = run(ctx, conn, commit, "SET sql_safe_updates = FALSE"); err == nil {
		err = refuseNewer(ctx, conn)
	}
	if err != nil {
		return errors.Join(err, s.SessionUnlock(ctx, conn))
	}
	return nil
}

// SessionUnlock is the other half. A migration that failed has not restored the settings itself.
func (s *session) SessionUnlock(ctx context.Context, conn *sql.Conn) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, ended := conn.ExecContext(ctx, commit)
	_, restored := conn.ExecContext(ctx, "SET sql_mode = ?, character_set_client = ?, collation_connection = ?, "+s.limits,
		s.mode, s.client, s.collation)
	_, released := conn.ExecContext(ctx, "DO RELEASE_LOCK("+lockName+")")
	if noNamedLocks(released) {
		released = nil
	}
	if errors.Join(ended, restored, released) != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // closing it does all three
	}
	return ended
}

// noNamedLocks reports whether a cluster has refused GET_LOCK or RELEASE_LOCK, as some Galera setups do.
// Percona XtraDB Cluster has no number of its own for that.
func noNamedLocks(err error) bool {
	return hasNumber(err, errNotSupported) || hasNumber(err, errUnknown) && strings.Contains(err.Error(), "_LOCK")
}

// locked runs f in its turn, on one connection.
func locked(ctx context.Context, db *sql.DB, f func(context.Context, *sql.Conn) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	var s session
	if err := s.SessionLock(ctx, conn); err != nil {
		return err
	}
	return errors.Join(f(ctx, conn), s.SessionUnlock(ctx, conn))
}

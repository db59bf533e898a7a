package daemon

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// These are all that a health check says: the cause is in the log, and not for whoever asks.
var (
	errSilent   = errors.New("the database does not answer")
	errReadOnly = errors.New("the database is read-only")
)

// health tells whether this node could get a lock.
type health struct {
	db    *sql.DB
	locks *dblock.Client
	// checking has any number of requests share one connection, so that they cannot starve the jobs.
	checking singleflight.Group
}

func (h *health) check() error {
	_, err, _ := h.checking.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if _, err := h.locks.Now(ctx); err != nil {
			return nil, errSilent
		}
		return nil, h.writable(ctx)
	})
	return err
}

func (h *health) writable(ctx context.Context) error {
	conn, err := h.db.Conn(ctx)
	if err != nil {
		return errSilent
	}
	defer func() { _ = conn.Close() }()
	var writable bool
	if conn.QueryRowContext(ctx, "SELECT CONCAT(@@global.read_only) IN ('0', 'OFF')").Scan(&writable) != nil {
		return errSilent
	} else if !writable {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // a new connection may lead to the new primary
		return errReadOnly
	}
	return nil
}

func (h *health) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if err := h.check(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

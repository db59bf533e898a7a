package daemon

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/singleflight"
)

const (
	// answerTime is how long a health check waits for the database.
	answerTime = 2 * time.Second
	// probeTime is how long a probe keeps its connection. The server ends a wait for a lock
	// sooner, so only a probe on a dead connection is given up, and none pile up in a stall.
	probeTime = 10 * time.Second
	// probe is an UPDATE of no row, since no grant has this token. It meets whatever would keep a real one out.
	probe = "CALL proc_dm_renew('dblock', 'healthz', -1, 1)"
)

// These are all that a health check says: the cause is in the log, and not for whoever asks.
var (
	errSilent   = errors.New("the database does not answer")
	errReadOnly = errors.New("the database is read-only")
	errFails    = errors.New("the database refuses dblock's calls")
)

// readOnlyErrors are the server's numbers under read_only and innodb_read_only.
var readOnlyErrors = []uint16{31006, 1015, 1036, 1290, 1792, 1836, 1874}

// health tells whether this node could get a lock.
type health struct {
	db *sql.DB
	// probing has any number of requests share one connection, so that they cannot starve the jobs.
	probing singleflight.Group
}

func (h *health) check() error {
	select {
	case answer := <-h.probing.DoChan("", func() (any, error) { return nil, h.probe() }):
		return answer.Err
	case <-time.After(answerTime):
		return errSilent
	}
}

func (h *health) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), probeTime)
	defer cancel()
	conn, err := h.db.Conn(ctx)
	if err != nil {
		return errSilent
	}
	defer func() { _ = conn.Close() }()
	_, err = conn.ExecContext(ctx, probe)
	switch server, answered := errors.AsType[*mysql.MySQLError](err); {
	case err == nil:
		return nil
	case !answered || server.Number == 1205:
		return errSilent
	case slices.Contains(readOnlyErrors, server.Number):
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // a new connection may lead to the new primary
		return errReadOnly
	}
	return errFails
}

func (h *health) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if err := h.check(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

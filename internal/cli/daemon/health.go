package daemon

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// answerTime is how long a health check waits for the database.
const answerTime = 3 * time.Second

// probe is an UPDATE of no row, since no grant has this token. It meets whatever would keep a real one out.
var probe = wire.NewCall("proc_dm_renew", wire.Text("dblock"), wire.Text("healthz"), wire.Number(-1), wire.Number(1))

// These are all that a health check says: the cause is in the log, and not for whoever asks.
var (
	errSilent    = errors.New("the database does not answer")
	errReadOnly  = errors.New("the database is read-only")
	errUnwritten = errors.New("the database has not recorded this node's report")
)

// health tells whether this node could get a lock.
type health struct {
	pool *wire.Pool
	// scheduler makes real writes, which unlike the probe meet a full disk.
	scheduler *schedule.Scheduler
	// probing has any number of requests share one connection, so that they cannot starve the jobs.
	probing singleflight.Group
}

func (h *health) check() error {
	_, err, _ := h.probing.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), answerTime)
		defer cancel()
		// The server itself ends the wait for a lock, so probes do not pile up in a stall.
		policy := wire.Policy{Row: "healthz", FailOnStall: true, RetryFor: 200 * time.Millisecond}
		_, _, err := wire.Query(ctx, h.pool, probe, policy, func(wire.Row) (any, error) { return nil, nil })
		return nil, err
	})
	switch {
	case errors.Is(err, dblock.ErrReadOnly):
		return errReadOnly
	case err != nil:
		return errSilent
	case h.scheduler.Health() != nil:
		return errUnwritten
	}
	return nil
}

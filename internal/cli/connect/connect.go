// Package connect turns the command's connection flags into a pool.
package connect

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

const (
	// DefaultMaxConnections bounds the pool, unless a flag does.
	DefaultMaxConnections = 16
	// MostConnections is the most that any server allows.
	MostConnections = 100_000
)

const (
	// patience is how long a server may stay silent, unless the DSN's timeout is longer.
	patience = 5 * time.Second
	// longestPatience is ample for a server that holds connections while it wakes.
	longestPatience = time.Minute
	// idleTime is just long enough for a node to keep the one connection that it reports in on.
	idleTime = 6 * time.Second
)

// Flags say where the database is.
type Flags struct {
	DSN, DSNFile string
	// CA, Cert and Key are PEM files.
	CA, Cert, Key string
	// MaxConnections is zero for the default.
	MaxConnections int
}

// BriefWait is how long a call may wait for a row or a table, under BriefWaits.
const BriefWait = 5 * time.Second

// BriefWaits are session variables under which the server itself ends a call that
// waits for a lock. Such a call cannot take effect long after dblock has gone.
func BriefWaits() map[string]string {
	seconds := fmt.Sprint(BriefWait.Seconds())
	return map[string]string{"innodb_lock_wait_timeout": seconds, "lock_wait_timeout": seconds}
}

// Database is a pool.
type Database struct {
	*sql.DB
	source *connector
	// pool is held so that its timeout lasts: package wire forgets a pool that nobody has.
	pool *wire.Pool
}

// Open prepares a pool, without connecting. variables are set in each session, unless the DSN sets them.
func (f Flags) Open(variables map[string]string) (*Database, error) {
	source := &connector{flags: f, variables: variables, files: files{}}
	if err := source.refresh(); err != nil {
		return nil, err
	}
	db, size := sql.OpenDB(source), cmp.Or(f.MaxConnections, DefaultMaxConnections)
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	db.SetConnMaxIdleTime(idleTime)
	pool := wire.For(db)
	pool.SetConnectTimeout(source.config().Timeout)
	return &Database{db, source, pool}, nil
}

// Check fails if the server is dead or turns the account away, or is silent for five seconds or the DSN's timeout.
func (d *Database) Check(ctx context.Context) error { return d.check(ctx, patience) }

func (d *Database) check(ctx context.Context, limit time.Duration) error {
	config := d.source.config()
	limit = max(limit, config.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, silence{config.Addr, limit})
	defer cancel()
	d.source.log.last.Store(nil)
	err := timedOut(ctx, d.PingContext(ctx))
	if _, silent := errors.AsType[silence](err); silent || err == nil {
		return err
	}
	return fmt.Errorf("cannot connect to the database at %s: %w", config.Addr, d.source.log.explain(err))
}

// Await is Check, but tries again until the deadline while the failure may pass, as when
// the server is starting, waking or full. It calls waiting once, if it has to wait.
func (d *Database) Await(ctx context.Context, deadline time.Time, waiting func(error)) error {
	limit := patience
	for first := true; ; first = false {
		err := d.check(ctx, limit)
		if err == nil || ctx.Err() != nil || Misconfigured(err) || !time.Now().Before(deadline) {
			return err
		}
		if first {
			waiting(err)
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(min(time.Until(deadline), 250*time.Millisecond+rand.N(500*time.Millisecond))):
		}
		// Each attempt may take longer than the last, in case every login is slow.
		left := time.Until(deadline).Round(time.Second)
		limit = max(min(2*limit, longestPatience, left), time.Second)
	}
}

// Watch returns a context that ends if the server stops answering. It is for
// work, such as a migration, that may rightly take any time.
func (d *Database) Watch(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(2 * time.Second):
			}
			if err := d.Check(ctx); err != nil && number(err) == 0 {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Package connect turns the command's connection flags into a pool.
package connect

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"time"
)

// DefaultMaxConnections bounds the pool, unless a flag does.
const DefaultMaxConnections = 16

const (
	// patience is how long a server may stay silent.
	patience = 5 * time.Second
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
}

// Open prepares a pool, without connecting. variables are set in each session, unless the DSN sets them.
func (f Flags) Open(variables map[string]string) (*Database, error) {
	source := &connector{flags: f, variables: variables, files: files{}}
	if _, err := source.refresh(); err != nil {
		return nil, err
	}
	db, size := sql.OpenDB(source), cmp.Or(f.MaxConnections, DefaultMaxConnections)
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	db.SetConnMaxIdleTime(idleTime)
	return &Database{db, source}, nil
}

// Check fails within seconds if the server is dead or silent, or turns the account away.
func (d *Database) Check(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	d.source.log.last.Store(nil)
	err := d.PingContext(limited)
	switch {
	case err == nil:
		return nil
	case ctx.Err() == nil && limited.Err() != nil:
		return fmt.Errorf("the database at %s timed out: no answer in %v", d.source.address(), patience)
	}
	return fmt.Errorf("cannot connect to the database at %s: %w", d.source.address(), d.source.log.explain(err))
}

// AwaitRoom is Check, but tries again until the deadline while the server or the account has
// too many connections. It calls waiting once, if it has to wait.
func (d *Database) AwaitRoom(deadline time.Time, waiting func(error)) error {
	for first := true; ; first = false {
		err := d.Check(context.Background())
		if !crowded(err) || !time.Now().Before(deadline) {
			return err
		}
		if first {
			waiting(err)
		}
		time.Sleep(min(time.Until(deadline), 250*time.Millisecond+rand.N(500*time.Millisecond)))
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
			if err := d.Check(ctx); err != nil && !answered(err) {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

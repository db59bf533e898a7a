// Package connect turns the command's connection flags into a pool.
package connect

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/go-sql-driver/mysql"
)

// patience is how long a server may stay silent.
const patience = 5 * time.Second

// Flags say where the database is.
type Flags struct {
	DSN, DSNFile string
	// CA, Cert and Key are PEM files.
	CA, Cert, Key string
}

// Database is a pool, and the address to name in errors.
type Database struct {
	*sql.DB
	address string
	log     *driverLog
}

// Open prepares a pool, without connecting. variables are set in each session, unless the DSN sets them.
func (f Flags) Open(variables map[string]string) (*Database, error) {
	dsn, err := f.read()
	if err != nil {
		return nil, err
	}
	config, err := parse(dsn)
	if err != nil {
		return nil, err
	}
	if err := f.applyTLS(config); err != nil {
		return nil, err
	}
	log := &driverLog{}
	config.Logger = log
	for name, value := range variables {
		if _, set := config.Params[name]; !set {
			if err := config.Apply(mysql.AddParam(name, value)); err != nil {
				return nil, err
			}
		}
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	db.SetConnMaxIdleTime(2 * time.Minute) // before a firewall forgets the connection
	return &Database{db, config.Addr, log}, nil
}

// Check fails within seconds if the server is dead or silent, or turns the account away.
func (d *Database) Check(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	d.log.last.Store(nil)
	err := d.PingContext(limited)
	switch {
	case err == nil:
		return nil
	case ctx.Err() == nil && limited.Err() != nil:
		return fmt.Errorf("the database at %s timed out: no answer in %v", d.address, patience)
	}
	return fmt.Errorf("cannot connect to the database at %s: %w", d.address, d.log.explain(err))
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

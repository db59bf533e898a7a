package connect

import (
	"context"
	"database/sql/driver"
	"fmt"
	"sync"

	"github.com/go-sql-driver/mysql"
)

// A connector reads the DSN's file and the TLS files for each new connection, so that they can be rotated.
type connector struct {
	flags     Flags
	variables map[string]string
	log       driverLog

	mu    sync.Mutex
	files files
	// latest and addr come from the last reading that made sense.
	latest driver.Connector
	addr   string
}

// Connect goes by the last good reading while a file is missing or half written.
func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	latest, unreadable := c.refresh()
	conn, err := latest.Connect(ctx)
	if err != nil && unreadable != nil {
		err = fmt.Errorf("%w (as the files were before: %w)", err, unreadable)
	}
	return conn, err
}

func (c *connector) Driver() driver.Driver { return &mysql.MySQLDriver{} }

func (c *connector) address() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.addr
}

// refresh returns the latest good connector, with the error if this reading did not give one.
func (c *connector) refresh() (driver.Connector, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	config, err := c.configure()
	if err != nil {
		return c.latest, err
	}
	fresh, err := mysql.NewConnector(config)
	if err == nil {
		c.latest, c.addr = fresh, config.Addr
	}
	return c.latest, err
}

func (c *connector) configure() (*mysql.Config, error) {
	dsn, err := c.flags.read(c.files)
	if err != nil {
		return nil, err
	}
	config, err := parse(dsn)
	if err != nil {
		return nil, err
	}
	config.Logger = &c.log
	if config.Params == nil {
		config.Params = map[string]string{}
	}
	for name, value := range c.variables {
		if _, set := config.Params[name]; !set {
			config.Params[name] = value
		}
	}
	return config, c.flags.applyTLS(config, c.files)
}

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
	// latest is the last reading that made sense.
	latest *mysql.Config
}

// Connect goes by the last good reading while a file is missing or half written.
func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	unreadable := c.refresh()
	conn, err := connect(ctx, c.config())
	if err != nil && unreadable != nil {
		err = fmt.Errorf("%w (as the files were before: %w)", err, unreadable)
	}
	return conn, err
}

func (c *connector) Driver() driver.Driver { return &mysql.MySQLDriver{} }

// connect logs in, within the DSN's timeout: the driver applies that only to dialling.
func connect(ctx context.Context, config *mysql.Config) (driver.Conn, error) {
	if config.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, config.Timeout, silence{config.Addr, config.Timeout})
		defer cancel()
	}
	conn, err := logIn(ctx, config)
	// The driver falls back only if the server offers no TLS. MySQL 5.7 can offer a kind that Go does not speak.
	// This is found out afresh each time, so that one broken handshake does not leave every later connection in the clear.
	if config.TLSConfig == preferred && brokeHandshake(err) {
		config.TLS, config.TLSConfig = nil, "false"
		conn, err = logIn(ctx, config)
	}
	return conn, timedOut(ctx, err)
}

func logIn(ctx context.Context, config *mysql.Config) (driver.Conn, error) {
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return connector.Connect(ctx)
}

// config returns a copy of the last good reading.
func (c *connector) config() *mysql.Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest.Clone()
}

func (c *connector) refresh() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	config, err := c.configure()
	if err == nil {
		c.latest = config
	}
	return err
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

// Package testdb gives tests, benchmarks and the demo a real MySQL or MariaDB server.
//
// DBLOCK_TEST_SERVER picks where it comes from: "dsn" (the server in
// DBLOCK_TEST_DSN), "docker", "local" (the first server on this machine), or a
// name that fetch.sh knows, such as "mysql-8.4". Unset, the first three are
// tried in that order.
package testdb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/go-sql-driver/mysql"
)

// Server is a running server and an account that may do anything on it.
type Server struct {
	Config *mysql.Config
	// Local is nil unless this process runs the server as its child.
	Local *Local

	// container is the name of its Docker container, if it has one.
	container string
	shared    bool
	stop      func() error
}

// Source says where [Start] gets its server: "dsn", "docker", "local" or a server's name.
func Source() string {
	switch {
	case os.Getenv("DBLOCK_TEST_SERVER") != "":
		return os.Getenv("DBLOCK_TEST_SERVER")
	case os.Getenv("DBLOCK_TEST_DSN") != "":
		return "dsn"
	case dockerAnswers():
		return "docker"
	}
	return "local"
}

// Start returns a server that is ready for connections.
func Start() (*Server, error) {
	switch source := Source(); source {
	case "dsn":
		return useDSN(os.Getenv("DBLOCK_TEST_DSN"))
	case "docker":
		return startDocker(nil, nil)
	default:
		return StartLocal(Options{Name: source})
	}
}

// Close stops the server and deletes its data, unless it came from DBLOCK_TEST_DSN.
func (s *Server) Close() error { return s.stop() }

// useDSN takes turns with other processes on a shared server, since some tests change global settings.
func useDSN(dsn string) (*Server, error) {
	if dsn == "" {
		return nil, errors.New("DBLOCK_TEST_SERVER is dsn, but DBLOCK_TEST_DSN is not set")
	}
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, fmt.Errorf("DBLOCK_TEST_DSN: %w", err)
	}
	if err := awaitServer(config, 5*time.Second, nil); err != nil {
		return nil, fmt.Errorf("DBLOCK_TEST_DSN: %w", err)
	}
	db := open(config)
	turn, err := db.Conn(context.Background())
	if err == nil {
		_, err = turn.ExecContext(context.Background(), "DO GET_LOCK('dblock_tests', 3600)")
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Server{Config: config, stop: func() error { return errors.Join(turn.Close(), db.Close()) }}, nil
}

func rootConfig(address string) *mysql.Config {
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr = "root", "tcp", address
	return config
}

func open(config *mysql.Config) *sql.DB {
	config = config.Clone()
	config.Logger = log.New(io.Discard, "", 0)
	connector, err := mysql.NewConnector(config)
	if err != nil {
		panic(err) // every config here was parsed or built by the driver
	}
	return sql.OpenDB(connector)
}

func awaitServer(config *mysql.Config, patience time.Duration, exited <-chan struct{}) error {
	db := open(config)
	defer func() { _ = db.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		err := db.PingContext(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return errors.New("the server exited")
		case <-ctx.Done():
			return fmt.Errorf("no server answers at %s: %w", config.Addr, err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

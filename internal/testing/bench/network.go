package main

import (
	"context"
	"net"

	"github.com/go-sql-driver/mysql"
)

// watched returns config with a dialer that calls before ahead of each request, which the driver sends as one write.
func watched(config *mysql.Config, before func()) *mysql.Config {
	config = config.Clone()
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return watchedConn{conn, before}, err
	}
	return config
}

type watchedConn struct {
	net.Conn
	before func()
}

func (c watchedConn) Write(p []byte) (int, error) {
	c.before()
	return c.Conn.Write(p)
}

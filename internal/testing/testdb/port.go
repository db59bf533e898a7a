package testdb

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// These ports are below those that the system gives out, so that no connection takes one while its listener is down.
const firstPort, ports = 10000, 22000

var (
	// Each process counts on from a place of its own.
	portOffset = rand.Int64N(ports)
	portsTried atomic.Int64
)

// FreePort finds a TCP port on loopback that nothing listens on, and that it has not returned before.
func FreePort() (port int, err error) {
	for range 100 {
		port = firstPort + int((portOffset+portsTried.Add(1))%ports)
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}

package testdb

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
)

// Fault is what a [Proxy] does to one request.
type Fault int

const (
	// LoseReply lets the server answer, and then closes the connection instead of passing that on.
	LoseReply Fault = iota + 1
	// LoseRequest closes the connection before the server sees the request.
	LoseRequest
	// Silence lets the request through, and passes nothing back from then on.
	Silence
)

// Proxy stands between a client and the server, and breaks requests that it
// picks by their text, which a proxy that sees only bytes and times cannot.
type Proxy struct {
	// Database goes through the proxy.
	*Database

	mu       sync.Mutex
	target   string
	down     bool
	rule     func(request []byte) Fault
	requests int
	open     map[net.Conn]bool
}

// Proxy starts a proxy to the database, until the test ends.
func (d *Database) Proxy() *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(d.t, err)
	p := &Proxy{target: d.Config.Addr, open: map[net.Conn]bool{}}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.serve(d.Config.Net, client) })
		}
	})
	d.t.Cleanup(func() {
		_ = listener.Close()
		p.SetDown(true)
		running.Wait()
	})
	p.Database = d.At(listener.Addr().String())
	p.Config.TLSConfig = "false" // rules read the requests, which the command would otherwise encrypt
	return p
}

// Inject applies fault to the next request that contains text. The channel is closed when it has.
func (p *Proxy) Inject(text string, fault Fault) <-chan struct{} {
	done := make(chan struct{})
	p.SetRule(func(request []byte) Fault {
		if !bytes.Contains(request, []byte(text)) {
			return 0
		}
		p.rule = nil
		close(done)
		return fault
	})
	return done
}

// SetRule has rule pick the fault for each request, or 0 for none. Calls to it do not overlap.
func (p *Proxy) SetRule(rule func(request []byte) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

// SetDown cuts every connection and turns new ones away, or ends that.
func (p *Proxy) SetDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
	for conn := range p.open {
		if down {
			_ = conn.Close()
		}
	}
}

// SetTarget sends new connections to another address. Open ones stay where they are.
func (p *Proxy) SetTarget(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = address
}

// Requests counts what clients have sent, which is their round trips.
func (p *Proxy) Requests() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests
}

func (p *Proxy) serve(network string, client net.Conn) {
	p.mu.Lock()
	p.open[client] = true
	down, target := p.down, p.target
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.open, client)
		_ = client.Close()
	}()
	if down {
		return
	}
	server, err := net.Dial(network, target)
	if err != nil {
		return
	}
	var fault atomic.Int32
	var replies sync.WaitGroup
	replies.Go(func() {
		forward(server, func(reply []byte) bool {
			if fault.Load() == 0 {
				_, err := client.Write(reply)
				return err == nil
			}
			return Fault(fault.Load()) == Silence
		})
		_ = client.Close()
	})
	forward(client, func(request []byte) bool {
		fault.CompareAndSwap(0, int32(p.judge(request)))
		if Fault(fault.Load()) == LoseRequest {
			return false
		}
		_, err := server.Write(request)
		return err == nil
	})
	_ = server.Close()
	replies.Wait()
}

func (p *Proxy) judge(request []byte) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests++
	if p.rule == nil {
		return 0
	}
	return p.rule(request)
}

func forward(from net.Conn, pass func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
	}
}

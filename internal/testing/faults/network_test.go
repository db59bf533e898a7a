//go:build faults

package faults

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
)

const (
	healthy int32 = iota
	slow
	// lossy closes a connection in place of one packet in four.
	lossy
	// silent swallows a connection's packets, and closes it only afterwards.
	silent
)

// switchable is a toxic that stays in place and changes its mode, because
// toxiproxy can deadlock if a toxic is added or removed as a connection dies.
type switchable struct{ mode atomic.Int32 }

func init() { toxics.Register("switchable", new(switchable)) }

func (s *switchable) Pipe(stub *toxics.ToxicStub) {
	defer func() {
		stub.Close()
		for range stub.Input { // lets the proxy's reader end
		}
	}()
	for chunk := range stub.Input {
		switch s.mode.Load() {
		case slow:
			time.Sleep(rand.N(ttl / 2))
		case lossy:
			if rand.IntN(4) == 0 {
				return
			}
		case silent:
			for s.mode.Load() == silent {
				time.Sleep(10 * time.Millisecond)
			}
			return
		}
		if stub.WriteOutput(chunk, 10*time.Second) != nil {
			return
		}
	}
}

// A link is one client's way to its server.
type link struct {
	*toxiproxy.Proxy
	requests, replies *switchable
}

func newLink(t *testing.T, server string) *link {
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(api, "client", freeAddresses(t, 1)[0], server)
	add := func(stream string) *switchable {
		toxic, err := proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "switchable", "stream": "` + stream + `"}`))
		require.NoError(t, err)
		return toxic.Toxic.(*switchable)
	}
	l := &link{proxy, add("upstream"), add("downstream")}
	require.NoError(t, proxy.Start())
	t.Cleanup(proxy.Stop)
	return l
}

// cut closes every connection.
func (l *link) cut() error { return l.lead(l.Upstream) }

// lead sends the client to another server, as a router does after a failover.
func (l *link) lead(server string) error {
	l.Stop()
	l.Upstream = server
	// A process that is being started has a copy of the old listener until it runs its program.
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		if err := l.Start(); !errors.Is(err, syscall.EADDRINUSE) || time.Since(start) > time.Minute {
			return err
		}
	}
}

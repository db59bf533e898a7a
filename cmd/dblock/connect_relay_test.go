//go:build linux

package main

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
)

// startTLSRelay puts TLS in front of the host's database, whose own settings
// the tests cannot choose, and returns its address. With no config it offers no TLS.
// It counts the logins that come in plain text.
func startTLSRelay(h host, config *tls.Config, plain *atomic.Int32) string {
	// Once the server has cached the account, it asks for nothing that depends on TLS.
	require.NoError(h.t, h.db.Ping())
	return startRelay(h, func(client, server net.Conn) { relayTLS(client, server, config, plain) })
}

// startSlowRelay holds back the greeting of the host's database, as a server does that is waking, and returns its address.
func startSlowRelay(h host, delay time.Duration) string {
	return startRelay(h, func(client, server net.Conn) {
		time.Sleep(delay)
		splice(client, server)
	})
}

func startRelay(h host, relay func(client, server net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(h.t, err)
	h.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				if server, err := net.Dial(h.db.Config.Net, h.db.Config.Addr); err == nil {
					relay(client, server)
					_ = server.Close()
				}
				_, _ = io.Copy(io.Discard, client) // closing with unread data could lose an alert
				_ = client.Close()
			}()
		}
	}()
	return listener.Addr().String()
}

func relayTLS(client, server net.Conn, config *tls.Config, plain *atomic.Int32) {
	const sequence, payload, offersTLS = 3, 4, 0x08 // the flag is in the capabilities' second byte
	greeting := readMySQLPacket(server)
	if greeting == nil {
		return
	}
	// The version is followed by its NUL, a connection's id, eight bytes of salt, a filler and the capabilities.
	flags := &greeting[payload+bytes.IndexByte(greeting[payload:], 0)+15]
	if *flags &^= offersTLS; config != nil {
		*flags |= offersTLS
	}
	_, _ = client.Write(greeting)
	request := readMySQLPacket(client)
	if request == nil {
		return
	}
	if request[payload+1]&offersTLS == 0 {
		plain.Add(1)
		_, _ = server.Write(request)
		splice(client, server)
		return
	}
	client = tls.Server(client, config)

	// The server has not seen the request for TLS, so until the login ends it counts one packet less.
	for first := true; ; first = false {
		packet := readMySQLPacket(client)
		if packet == nil {
			return
		}
		if packet[sequence]--; first {
			packet[payload+1] &^= offersTLS
		}
		_, _ = server.Write(packet)
		for again := true; again; again = bytes.Equal(packet[payload:], []byte{1, 3}) { // "cached", which an OK follows
			if packet = readMySQLPacket(server); packet == nil {
				return
			}
			packet[sequence]++
			_, _ = client.Write(packet)
		}
		if packet[payload] == 0 {
			break
		}
	}
	splice(client, server)
}

func splice(client, server net.Conn) {
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	_, _ = io.Copy(server, client)
}

// readMySQLPacket returns a packet with its header, or nil.
func readMySQLPacket(r io.Reader) []byte {
	header := make([]byte, 4)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil
	}
	body := make([]byte, int(header[0])|int(header[1])<<8|int(header[2])<<16)
	if _, err := io.ReadFull(r, body); err != nil {
		return nil
	}
	return append(header, body...)
}

//go:build linux

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestConnectingWithTLS(t *testing.T) {
	promise := promisesOn(t, testdb.Empty)
	authority, stranger := issueCertificate(t, "authority", nil), issueCertificate(t, "stranger", nil)
	named, nameless := issueCertificate(t, "server", &authority, net.IPv4(127, 0, 0, 1)), issueCertificate(t, "server", &authority)

	// watched returns a host that reaches the database through a relay, and has the authority's certificate in "ca".
	// It also returns the count of logins in plain text.
	watched := func(h host, server *tls.Config, params string) (host, *atomic.Int32) {
		config, plain := h.db.Config, new(atomic.Int32)
		link := url.URL{
			Scheme: "mysql", User: url.UserPassword(config.User, config.Passwd),
			Host: startTLSRelay(h, server, plain), Path: config.DBName, RawQuery: params,
		}
		h.putCertificate("ca", authority)
		h.putCertificate("stranger", stranger)
		// The system's own authorities are slow to load under the race detector.
		return h.with("DBLOCK_DSN="+link.String(), "SSL_CERT_FILE=stranger", "SSL_CERT_DIR=none"), plain
	}
	behind := func(h host, server *tls.Config, params string) host {
		h, _ = watched(h, server, params)
		return h
	}

	promise("TLS is used where it is offered, unless it is turned off", func(t *testing.T, h host) {
		server := &tls.Config{Certificates: []tls.Certificate{nameless}}
		for params, encrypted := range map[string]bool{"": true, "ssl-mode=PREFERRED": true, "tls=false": false, "ssl-mode=DISABLED": false} {
			h, plain := watched(h, server, params)
			h.ok("migrate", "status")
			require.Equal(t, encrypted, plain.Load() == 0, params)
		}
		behind(h, nil, "").ok("migrate", "status")
	})

	promise("TLS that is too old is passed over, unless TLS was asked for", func(t *testing.T, h host) {
		server := &tls.Config{Certificates: []tls.Certificate{named}, MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}
		behind(h, server, "").ok("migrate", "status")
		behind(h, server, "tls=preferred").ok("migrate", "status")
		for params, flags := range map[string][]string{
			"tls=true": nil, "ssl-mode=REQUIRED": nil, "ssl-mode=VERIFY_CA": nil, "tls=true&allowFallbackToPlaintext=true": nil,
			"": {"--tls-ca", "ca"}, "tls=preferred": {"--tls-ca", "ca"},
		} {
			h, plain := watched(h, server, params)
			h.fails("TLS 1.2 or later", append([]string{"migrate", "status"}, flags...)...)
			require.Zero(t, plain.Load(), params)
		}
	})

	promise("a public authority vouches only for the name that it signed", func(_ *testing.T, h host) {
		for _, certificate := range []tls.Certificate{named, nameless} {
			h := behind(h, &tls.Config{Certificates: []tls.Certificate{certificate}}, "ssl-mode=VERIFY_CA")
			h.ok("migrate", "status", "--tls-ca", "ca")
			if h = h.with("SSL_CERT_FILE=ca"); len(certificate.Leaf.IPAddresses) > 0 {
				h.ok("migrate", "status")
			} else {
				h.fails("connect by a name in the certificate", "migrate", "status")
			}
		}
	})

	promise("a private authority is trusted when given, and no other", func(_ *testing.T, h host) {
		h = behind(h, &tls.Config{Certificates: []tls.Certificate{named}}, "tls=true")
		h.ok("migrate", "status", "--tls-ca", "ca")
		h.fails("certificate authority with --tls-ca", "migrate", "status")
		h.fails("unknown authority", "migrate", "status", "--tls-ca", "stranger")
	})

	promise("the server's name is checked, unless only its signer is to be", func(_ *testing.T, h host) {
		server := &tls.Config{Certificates: []tls.Certificate{nameless}}
		behind(h, server, "ssl-mode=PREFERRED").fails("check only its signer", "migrate", "status", "--tls-ca", "ca")
		behind(h, server, "ssl-mode=VERIFY_CA").fails("unknown authority", "migrate", "status", "--tls-ca", "stranger")
		h = behind(h, server, "tls=skip-verify")
		h.ok("migrate", "status", "--tls-ca", "ca")
		h.fails("unknown authority", "migrate", "status", "--tls-ca", "stranger")
	})

	promise("a client certificate is presented", func(_ *testing.T, h host) {
		clients := x509.NewCertPool()
		clients.AddCert(authority.Leaf)
		h = behind(h, wantingClients(named, clients), "")
		h.putCertificate("client", issueCertificate(h.t, "client", &authority))
		h.ok("migrate", "status", "--tls-ca", "ca", "--tls-cert", "client", "--tls-key", "client.key")
		h.fails("check --tls-cert and --tls-key", "migrate", "status", "--tls-ca", "ca")
	})

	promise("a daemon picks up rotated files", func(t *testing.T, h host) {
		var trusted atomic.Pointer[tls.Config]
		trust := func(signer tls.Certificate) {
			clients := x509.NewCertPool()
			clients.AddCert(signer.Leaf)
			server := issueCertificate(t, "server", &signer, net.IPv4(127, 0, 0, 1))
			trusted.Store(wantingClients(server, clients))
		}
		trust(authority)
		h = h.on(testdb.Migrated(t))
		proxy := h.db.Proxy()
		current := func(*tls.ClientHelloInfo) (*tls.Config, error) { return trusted.Load(), nil }
		h = behind(h.on(proxy.Database), &tls.Config{GetConfigForClient: current}, "")
		h.putCertificate("client", issueCertificate(t, "client", &authority))
		h.writeCrontab("@yearly true")
		daemon := h.startCron("--listen", "127.0.0.1:0", "--tls-ca", "ca", "--tls-cert", "client", "--tls-key", "client.key")
		daemon.awaitPage("/healthz", "200 OK")

		trust(stranger)
		proxy.SetDown(true)
		proxy.SetDown(false)
		daemon.await("unknown authority")
		daemon.awaitPage("/healthz", "503")
		h.putCertificate("ca", stranger)
		h.putCertificate("client", issueCertificate(t, "client", &stranger))
		daemon.awaitPage("/healthz", "200 OK")
		daemon.stopCron()
	})

	promise("a TLS flag never falls back to plain text", func(_ *testing.T, h host) {
		behind(h, nil, "tls=preferred").fails("does not support TLS", "migrate", "status", "--tls-ca", "ca")
	})
}

func wantingClients(server tls.Certificate, clients *x509.CertPool) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{server}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients}
}

// issueCertificate makes an authority's own certificate if signer is nil.
func issueCertificate(t *testing.T, name string, signer *tls.Certificate, addresses ...net.IP) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: addresses, IsCA: signer == nil, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// putCertificate writes the files NAME and NAME.key.
func (h host) putCertificate(name string, certificate tls.Certificate) {
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	require.NoError(h.t, err)
	h.putFile(name, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})))
	h.putFile(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

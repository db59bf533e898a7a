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

	// behind returns a host that reaches the database through a relay, and has the authority's certificate in "ca".
	behind := func(h host, server *tls.Config, params string) host {
		config := h.db.Config
		link := url.URL{Scheme: "mysql", User: url.UserPassword(config.User, config.Passwd), Host: startTLSRelay(h, server), Path: config.DBName, RawQuery: params}
		h.putCertificate("ca", authority)
		h.putCertificate("stranger", stranger)
		// The system's own authorities are slow to load under the race detector.
		return h.with("DBLOCK_DSN="+link.String(), "SSL_CERT_FILE=stranger", "SSL_CERT_DIR=none")
	}

	promise("a private authority is trusted when given, and no other", func(_ *testing.T, h host) {
		h = behind(h, &tls.Config{Certificates: []tls.Certificate{named}}, "tls=true")
		h.ok("migrate", "status", "--tls-ca", "ca")
		h.fails("certificate authority with --tls-ca", "migrate", "status")
		h.fails("unknown authority", "migrate", "status", "--tls-ca", "stranger")
	})

	promise("the server's name is checked, unless only its signer is to be", func(_ *testing.T, h host) {
		server := &tls.Config{Certificates: []tls.Certificate{nameless}}
		behind(h, server, "ssl-mode=PREFERRED").fails("check only its signer", "migrate", "status", "--tls-ca", "ca")
		behind(h, server, "ssl-mode=VERIFY_CA").fails("unknown authority", "migrate", "status")
		h = behind(h, server, "tls=skip-verify")
		h.ok("migrate", "status", "--tls-ca", "ca")
		h.fails("unknown authority", "migrate", "status", "--tls-ca", "stranger")
	})

	promise("a client certificate is presented", func(_ *testing.T, h host) {
		clients := x509.NewCertPool()
		clients.AddCert(authority.Leaf)
		h = behind(h, &tls.Config{Certificates: []tls.Certificate{named}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients}, "")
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
			trusted.Store(&tls.Config{Certificates: []tls.Certificate{server}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients})
		}
		trust(authority)
		h = h.on(testdb.Migrated(t))
		proxy := h.db.Proxy()
		h = behind(h.on(proxy.Database), &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return trusted.Load(), nil }}, "")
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

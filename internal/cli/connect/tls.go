package connect

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"github.com/go-sql-driver/mysql"
)

// Values of mysql.Config.TLSConfig.
const (
	preferred = "preferred"
	// verifyCA is our own. It checks the host's name too unless an authority is given, since a public one signs for anybody.
	verifyCA = "verify-ca"
)

// applyTLS adds the files, which a DSN cannot name. Any of them makes TLS a must.
// With no setting at all, TLS is preferred over a network, as by the mysql client.
func (f Flags) applyTLS(config *mysql.Config, from files) error {
	if f.CA == "" && f.Cert == "" && f.Key == "" {
		if config.TLSConfig == "" && config.Net != "unix" {
			config.TLSConfig = preferred
		}
		return nil
	}
	if config.TLSConfig == "false" {
		return errors.New("the DSN turns TLS off, and a --tls flag needs it: drop one of them")
	}
	if config.TLS == nil || config.AllowFallbackToPlaintext {
		host, _, _ := net.SplitHostPort(config.Addr)
		if config.Net == "unix" {
			host = "localhost"
		}
		config.TLS, config.TLSConfig, config.AllowFallbackToPlaintext = &tls.Config{ServerName: host}, "true", false
	}
	if (f.Cert == "") != (f.Key == "") {
		return errors.New("--tls-cert and --tls-key go together")
	}
	if f.Cert != "" {
		cert, noCert := from.read(f.Cert, pemLimit)
		key, noKey := from.read(f.Key, pemLimit)
		pair, err := tls.X509KeyPair(cert, key)
		if err := cmp.Or(noCert, noKey, err); err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.TLS.Certificates = []tls.Certificate{pair}
	}
	if f.CA != "" {
		pem, err := from.read(f.CA, pemLimit)
		if err != nil {
			return fmt.Errorf("--tls-ca: %w", err)
		}
		config.TLS.RootCAs = x509.NewCertPool()
		if !config.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--tls-ca: %s has no certificate in PEM form", f.CA)
		}
		if config.TLS.InsecureSkipVerify || config.TLSConfig == verifyCA {
			verifyChainOnly(config.TLS)
		}
	}
	return nil
}

// verifyChainOnly checks who signed the server's certificate, but not its name:
// those that MySQL makes for itself name no host.
func verifyChainOnly(config *tls.Config) {
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		intermediates := x509.NewCertPool()
		for _, certificate := range state.PeerCertificates[1:] {
			intermediates.AddCert(certificate)
		}
		options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: intermediates}
		if _, err := state.PeerCertificates[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
}

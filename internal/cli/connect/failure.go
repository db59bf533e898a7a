package connect

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// silence is a server that did not answer in time.
type silence struct {
	address string
	limit   time.Duration
}

func (s silence) Error() string {
	return fmt.Sprintf("the database at %s timed out: no answer in %v", s.address, s.limit)
}

func (silence) Unwrap() error { return context.DeadlineExceeded }

// timedOut replaces err by the silence that ended ctx, if one did.
func timedOut(ctx context.Context, err error) error {
	if silent, ok := errors.AsType[silence](context.Cause(ctx)); ok && err != nil {
		return silent
	}
	return err
}

// driverLog keeps the driver off standard error. For a connection that broke
// it returns only "invalid connection", and logs the reason.
type driverLog struct{ last atomic.Pointer[error] }

// Print implements mysql.Logger.
func (l *driverLog) Print(values ...any) {
	for _, value := range values {
		if err, ok := value.(error); ok {
			l.last.Store(&err)
		}
	}
}

// explain adds the reason and the cure to an error in connecting, where it lacks them.
func (l *driverLog) explain(err error) error {
	handshake := brokeHandshake(err)
	if reason := l.last.Swap(nil); reason != nil && number(err) == 0 && !errors.Is(err, *reason) {
		err = fmt.Errorf("%w: %w", err, *reason)
	}
	_, badName := errors.AsType[x509.HostnameError](err)
	_, badSigner := errors.AsType[x509.UnknownAuthorityError](err)
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case badName:
		return fmt.Errorf("%w: connect by a name in the certificate, or check only its signer with --tls-ca and tls=skip-verify", err)
	case badSigner:
		return fmt.Errorf("%w: give the server's certificate authority with --tls-ca", err)
	case op != nil && op.Op == "remote error": // the server broke off the handshake
		return fmt.Errorf("%w: check --tls-cert and --tls-key, and that the server has TLS 1.2 or later", err)
	case handshake:
		// It is not wrapped, since the EOF of a server whose TLS is too old would pass for an outage.
		return fmt.Errorf("the TLS handshake failed (%s): check the server's certificate, and that it has TLS 1.2 or later", err.Error())
	case number(err) == 3159:
		return fmt.Errorf("%w: pass --tls-ca, or add tls=true to the DSN", err)
	case number(err) == 1193:
		return fmt.Errorf("%w: remove that parameter from the DSN", err)
	}
	return err
}

// brokeHandshake reports whether err is from a TLS handshake that failed. crypto/tls exports no type
// for that, but once the driver has dialled, it turns the failure of any other read into ErrInvalidConn.
func brokeHandshake(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "dial"
	}
	return err != nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || strings.HasPrefix(err.Error(), "tls: "))
}

// number is that of a server's error, and 0 if err came from failing to reach one.
func number(err error) uint16 {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return server.Number
	}
	return 0
}

// Misconfigured reports whether waiting will not mend an error from [Database.Check].
func Misconfigured(err error) bool { return err != nil && !wire.MayPass(err) }

package connect

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestAFileReadsTheSameFromAnyEditor(t *testing.T) {
	for _, content := range []string{"/ü", "/ü\n", "\uFEFF/ü\r\n", "\n\t/ü \n\n", "\xff\xfe/\x00\xfc\x00\r\x00\n\x00"} {
		dsn, err := Flags{DSNFile: write(t, content)}.read(files{})
		require.NoError(t, err, "%q", content)
		require.Equal(t, "/ü", dsn)
	}
}

func TestABadFileOrFlagIsNamed(t *testing.T) {
	const dsn = "app@tcp(db)/shop"
	text := write(t, "hunter2")
	for flags, cause := range map[Flags]string{
		{DSNFile: text + ".absent"}:                           "--dsn-file: open",
		{DSNFile: t.TempDir()}:                                "--dsn-file: read",
		{DSNFile: write(t, "\n")}:                             "is empty",
		{DSNFile: write(t, "[client]\npassword=hunter2")}:     "on one line",
		{DSNFile: write(t, strings.Repeat("hunter2", 1e4))}:   "must be under 16 KiB",
		{DSNFile: write(t, strings.Repeat("x", 16<<10))}:      "must be under 16 KiB",
		{DSN: dsn, CA: write(t, strings.Repeat("x", 16<<20))}: "is too large",
		{DSN: dsn, CA: text + ".absent"}:                      "--tls-ca: open",
		{DSN: dsn, CA: text}:                                  "no certificate in PEM form",
		{DSN: dsn, Cert: text}:                                "go together",
		{DSN: dsn, Cert: text, Key: text}:                     "--tls-cert and --tls-key: tls:",
		{DSN: dsn + "?tls=false", CA: text}:                   "turns TLS off",
	} {
		_, err := flags.Open(nil)
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestOnlyWhatWaitingCannotMendIsMisconfigured(t *testing.T) {
	for err, want := range map[error]bool{
		&mysql.MySQLError{Number: 1045}:                                      true,
		&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}: true,
		&net.OpError{Op: "remote error", Err: io.EOF}:                        true,
		mysql.ErrNoTLS:                        true,
		&mysql.MySQLError{Number: 1040}:       false,
		&net.OpError{Op: "dial", Err: io.EOF}: false,
		silence{"db", patience}:               false,
		&mysql.MySQLError{Number: 3118}:       true,
		mysql.ErrUnknownPlugin:                true,
		errors.New("unknown collation"):       true,
	} {
		require.Equal(t, want, Misconfigured(fmt.Errorf("connecting: %w", err)), err)
	}
}

package testdb

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Private starts a server for this test alone, with more arguments on its command line.
// It is of the shared server's kind, or a local one if that came from DBLOCK_TEST_DSN.
func Private(t testing.TB, args ...string) *Server {
	t.Helper()
	return private(t, args, nil)
}

// Reader gives the test a migrated database on a server with innodb_read_only
// on and read_only off, as an Aurora reader has. Before that, prepare may write to it.
func Reader(t testing.TB, prepare func(*Database)) *Database {
	t.Helper()
	readOnly := []string{"--innodb-read-only", "--loose-innodb-change-buffering=none", "--loose-event-scheduler=OFF"}
	server := private(t, nil, readOnly)
	d := server.Migrated(t)
	if prepare != nil {
		prepare(d)
	}
	d.Run("SET GLOBAL innodb_fast_shutdown = 0") // a reader cannot finish what was left undone
	d.Run("SHUTDOWN")
	if local := server.Local; local != nil {
		<-local.exited
		local.Args = append(local.Args, readOnly...)
		require.NoError(t, local.Start())
	}
	require.Eventually(t, func() bool {
		var on bool
		return d.QueryRow("SELECT @@innodb_read_only IN (1, 'ON')").Scan(&on) == nil && on
	}, 3*time.Minute, 20*time.Millisecond)
	return d
}

func private(t testing.TB, args, afterShutdown []string) (server *Server) {
	t.Helper()
	var err error
	if Source() == "docker" {
		server, err = startDocker(args, afterShutdown)
	} else {
		server, err = StartLocal(Options{Name: LocalName(), Args: args})
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return server
}

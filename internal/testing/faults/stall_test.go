//go:build faults

package faults

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// A stall keeps a server from writing, until end is called.
type stall func(db *testdb.Database) (end func(), err error)

var (
	// globalReadLock is what a backup takes. Reads still answer.
	globalReadLock = locking("FLUSH TABLES WITH READ LOCK")
	// metadataLock is what an ALTER takes. Reads of the table wait too.
	metadataLock = locking("LOCK TABLES config_log_quartz WRITE")
)

func locking(statement string) stall {
	return func(db *testdb.Database) (func(), error) {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		conn, err := db.Conn(ctx)
		if err != nil {
			return nil, err
		}
		end := func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) } // the lock ends with its connection
		for _, statement := range []string{"SET lock_wait_timeout = 10", statement} {
			if _, err := conn.ExecContext(ctx, statement); err != nil {
				end()
				return nil, err
			}
		}
		return end, nil
	}
}

// briefly makes a stall one of the workload's faults.
func (s stall) briefly(r *round, client int, d time.Duration) error {
	end, err := s(r.nodeOf(client))
	if err != nil {
		return errMissed // the server is down, or a stopped client is in the way
	}
	time.Sleep(d)
	end()
	return nil
}

// smallDisk returns the argument that puts a server's binary log on a file system of its own, and a stall that fills it.
// A server that finds the disk full tries again only after a minute.
func smallDisk(t *testing.T) (argument string, fill stall) {
	const size = 64 << 20
	dir := t.TempDir()
	require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", size)))
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	filler := filepath.Join(dir, "filler")
	return "--log-bin=" + filepath.Join(dir, "binlog"), func(*testdb.Database) (func(), error) {
		if err := os.WriteFile(filler, make([]byte, size), 0o600); !errors.Is(err, syscall.ENOSPC) {
			return nil, errors.Join(errors.New("the disk did not fill"), err)
		}
		return func() { require.NoError(t, os.Remove(filler)) }, nil
	}
}

// lasting stalls a server for d, shows that it did, and returns when it writes again.
func (s stall) lasting(t *testing.T, db *testdb.Database, d time.Duration) {
	t.Helper()
	end, err := s(db)
	require.NoError(t, err)
	written := make(chan error, 1)
	go func() {
		// Enough rows to fill what is left of the log's last page.
		_, err := db.Exec(`INSERT INTO config_log_quartz (id_key, target_type, target_id)
			SELECT UUID(), 'probe', CONCAT(UUID(), REPEAT('.', 90)) FROM information_schema.collations LIMIT 100`)
		written <- err
	}()
	select {
	case err := <-written:
		end()
		require.FailNow(t, "the server did not stall", "%v", err)
	case <-time.After(d):
		end()
	}
	require.NoError(t, <-written)
}

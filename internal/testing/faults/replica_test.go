//go:build faults

package faults

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestReplicaGrantsNothingAndTheClientFindsItsWayBack(t *testing.T) {
	onEachServer(t, func(t *testing.T, name string) {
		primary, replica := startPair(t, name)
		ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
		defer cancel()
		held, err := dblock.New(primary.DB).Acquire(ctx, keyOf("held"), dblock.WithTTL(time.Hour))
		require.NoError(t, err)
		awaitGrant(t, replica, held)

		session := replica.Session()
		for _, lock := range []string{"free", "held"} {
			session.Fails(31006, "CALL proc_dm_lock('faults', ?, 1, @until)", lock)
			session.Fails(31006, "CALL proc_dm_acquire('faults', ?, 1000, NULL, NULL)", lock)
			session.Fails(31006, "CALL proc_dm_begin_run('faults', ?, 1, 1000, NULL, NULL, 1)", lock)
		}
		session.Fails(31006, "CALL proc_dm_renew('faults', 'held', ?, 1000)", held.Token())
		session.Fails(31006, "CALL proc_dm_release('faults', 'held', ?, NULL)", held.Token())
		require.Equal(t, "1", replica.Value("SELECT COUNT(*) FROM config_log_quartz"))

		// As with a change in DNS, open connections stay on the replica: the client must drop them.
		address := replica.Proxy()
		client := dblock.New(address.DB)
		for _, lock := range []string{"free", "held"} {
			_, err = client.Acquire(ctx, keyOf(lock), dblock.WithTTL(3*time.Second))
			require.ErrorIs(t, err, dblock.ErrReadOnly)
			require.NotErrorIs(t, err, dblock.ErrHeld)
		}
		require.NoError(t, address.Ping())
		address.SetTarget(primary.Config.Addr)

		lease, err := client.Acquire(ctx, keyOf("free"), dblock.WithTTL(time.Hour))
		require.NoError(t, err)
		awaitGrant(t, replica, lease) // so replication has survived too
		_, err = client.Acquire(ctx, keyOf("held"))
		require.ErrorIs(t, err, dblock.ErrHeld)
	})
}

// startPair leaves out super_read_only, so the replica itself would let the procedures' definer write.
func startPair(t *testing.T, name string) (primary, replica *testdb.Database) {
	source := startServer(t, name, "--server-id=1", "--log-bin=binlog")
	follower := startServer(t, name, "--server-id=2", "--read-only=1")
	_, port, err := net.SplitHostPort(source.Config.Addr)
	require.NoError(t, err)
	change := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', SOURCE_PORT = "
	if name == mariaDB {
		change = "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_PORT = "
	}
	execute(t, connect(t, follower), change+port, "START REPLICA")
	primary = source.Migrated(t)
	return primary, primary.At(follower.Config.Addr)
}

func awaitGrant(t *testing.T, replica *testdb.Database, lease *dblock.Lease) {
	t.Helper()
	await(t, "the grant to reach the replica", func() bool {
		var token int64
		err := replica.QueryRow("SELECT token FROM config_log_quartz WHERE target_id = ?", lease.Key().ID).Scan(&token)
		return err == nil && token == lease.Token()
	})
}

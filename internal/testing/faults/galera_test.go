//go:build faults

package faults

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// setup.sh installs both.
const (
	galeraLibrary = "/usr/lib/galera/libgalera_smm.so"
	galeraScripts = "/usr/local/lib/dblock-galera"
)

// endureOnGalera has the clients write to every node.
func (g *rig) endureOnGalera() {
	t := g.t
	cluster := startGalera(t, g.env)
	g.install(cluster[0].Server, cluster[1].Server, cluster[2].Server)
	// Galera does not support LOCK TABLES.
	g.endure(without(g.lanes, "metadata lock"), func() {
		for _, node := range g.nodes {
			g.awaitTransfers(node)
		}
		victim := (g.rounds - 1) % len(cluster)
		cluster[victim].kill()
		g.awaitTransfers(g.nodes[(victim+1)%len(cluster)])
		cluster[victim].start()
		g.awaitTransfers(g.nodes[victim])
	})

	conflicts := 0
	for _, node := range cluster {
		conflicts += node.conflicts()
	}
	require.Positive(t, conflicts, "the nodes never raced for a row")
	t.Logf("%d certification conflicts since the nodes last started", conflicts)
	requireSameData(t, g.nodes)
}

// requireSameData waits for the nodes to agree on the locks and the banks.
func requireSameData(t *testing.T, nodes []*testdb.Database) {
	const query = `SELECT (SELECT BIT_XOR(CRC32(CONCAT_WS(',', target_id, token, expires_at))) FROM config_log_quartz) AS locks,
		(SELECT BIT_XOR(CRC32(CONCAT_WS(',', bank, id, balance))) FROM accounts) AS accounts,
		(SELECT COUNT(*) FROM ledger) AS transfers`
	for _, node := range nodes[1:] {
		await(t, "the same data on "+node.Config.Addr, func() bool {
			return fmt.Sprint(node.Rows(query)) == fmt.Sprint(nodes[0].Rows(query))
		})
	}
}

type galeraNode struct {
	*testdb.Server
	t    *testing.T
	db   *sql.DB
	kill func()
}

func startGalera(t *testing.T, env []string) []*galeraNode {
	for _, path := range []string{galeraLibrary, filepath.Join(galeraScripts, "wsrep_sst_rsync")} {
		require.FileExists(t, path, "run internal/testing/faults/setup.sh as root")
	}
	var cluster []*galeraNode
	for range 3 {
		server := startServer(t, mariaDB)
		server.Local.Kill()
		node := &galeraNode{Server: server, t: t, db: connect(t, server), kill: func() {}}
		t.Cleanup(func() { node.kill() })
		cluster = append(cluster, node)
	}
	addresses := freeAddresses(t, 3*len(cluster))
	peers, addresses := addresses[:len(cluster)], addresses[len(cluster):]
	path := strings.Join([]string{rsyncWrapper(t), galeraScripts, filepath.Join(cluster[0].Local.Base, "bin"), os.Getenv("PATH")}, ":")

	for i, node := range cluster {
		node.Local.Env = slices.Concat(node.Local.Env, env, []string{"PATH=" + path})
		node.Local.Args = append(node.Local.Args, "--wsrep-on=ON", "--wsrep-provider="+galeraLibrary,
			"--binlog-format=ROW", "--innodb-autoinc-lock-mode=2", "--wsrep-sync-wait=3",
			"--wsrep-cluster-address=gcomm://"+strings.Join(peers, ","),
			fmt.Sprint("--wsrep-node-name=node", i), "--wsrep-node-address="+peers[i],
			"--wsrep-sst-method=rsync", "--wsrep-sst-receive-address="+addresses[2*i],
			"--wsrep-provider-options=gmcast.listen_addr=tcp://"+peers[i]+";ist.recv_addr="+addresses[2*i+1]+";gcache.size=32M")
		if i == 0 {
			node.start("--wsrep-new-cluster")
		} else {
			node.start()
		}
	}
	return cluster
}

// rsyncWrapper returns a folder with an rsync whose daemon keeps its user.
// Started by root it would become nobody, who cannot write to the data folder.
func rsyncWrapper(t *testing.T) string {
	dir := t.TempDir()
	const script = `#!/bin/sh
if [ "$1" = --daemon ] && [ "$(id -u)" = 0 ]; then set -- "$@" --dparam=uid=0 --dparam=gid=0; fi
exec /usr/bin/rsync "$@"
`
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rsync"), []byte(script), 0o700))
	return dir
}

// start returns once the node has caught up. The node gets a session of its
// own, since a failed state transfer signals its whole process group.
func (n *galeraNode) start(args ...string) {
	cmd := exec.Command(n.Local.Server, slices.Concat([]string{"--no-defaults"}, n.Local.Args, args)...)
	cmd.Env, cmd.SysProcAttr = n.Local.Env, &syscall.SysProcAttr{Setsid: true}
	exited, err := testdb.Spawn(cmd)
	require.NoError(n.t, err)
	n.kill = func() {
		_ = cmd.Process.Kill() // it may have exited already
		<-exited
	}
	await(n.t, n.Config.Addr+" to join", func() bool {
		select {
		case <-exited:
			require.FailNow(n.t, "the node exited", n.Config.Addr)
		default:
		}
		return n.status("wsrep_local_state_comment") == "Synced"
	})
}

func (n *galeraNode) status(name string) (value string) {
	_ = n.db.QueryRow("SHOW GLOBAL STATUS LIKE '"+name+"'").Scan(&name, &value) // a node that is down has none
	return value
}

func (n *galeraNode) conflicts() (count int) {
	for _, name := range []string{"wsrep_local_cert_failures", "wsrep_local_bf_aborts"} {
		count += int(testdb.Row{name: n.status(name)}.Int(name))
	}
	return count
}

func freeAddresses(t *testing.T, count int) (addresses []string) {
	for range count {
		port, err := testdb.FreePort()
		require.NoError(t, err)
		addresses = append(addresses, fmt.Sprint("127.0.0.1:", port))
	}
	return addresses
}

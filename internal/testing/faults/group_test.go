//go:build faults

package faults

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// endureOnGroup kills the primary of a Group Replication cluster in each round.
func (g *rig) endureOnGroup() {
	t := g.t
	var servers []*testdb.Server
	var members []*sql.DB
	var seeds []string
	for i := range 3 {
		server := g.startServer(mySQL, fmt.Sprint("--server-id=", i+1), "--report-host=127.0.0.1",
			"--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--plugin-load-add=group_replication.so",
			"--group-replication-group-name=6b1f0c52-7d0e-4c3a-9a55-0d6f3e8b2a41", "--group-replication-start-on-boot=OFF",
			"--group-replication-communication-stack=MYSQL", "--group-replication-recovery-get-public-key=ON",
			"--group-replication-consistency=BEFORE_ON_PRIMARY_FAILOVER")
		servers, members, seeds = append(servers, server), append(members, connect(t, server)), append(seeds, server.Config.Addr)
	}
	join := func(i int, first bool) {
		execute(t, members[i],
			"SET GLOBAL group_replication_local_address = '"+seeds[i]+"'",
			"SET GLOBAL group_replication_group_seeds = '"+strings.Join(seeds, ",")+"'",
			fmt.Sprint("SET GLOBAL group_replication_bootstrap_group = ", first))
		await(t, seeds[i]+" to join", func() bool {
			// It fails while the group is busy with another change, and once the member has started.
			_, _ = members[i].Exec("START GROUP_REPLICATION USER = 'root', PASSWORD = ''")
			return role(members[i]) != ""
		})
		execute(t, members[i], "SET GLOBAL group_replication_bootstrap_group = OFF")
	}
	primary := func() (i int) {
		await(t, "a primary", func() bool {
			i = slices.IndexFunc(members, func(member *sql.DB) bool { return role(member) == "PRIMARY" })
			return i >= 0
		})
		return i
	}
	for i := range members {
		join(i, i == 0)
	}

	g.install(servers...)
	g.leadTo(g.nodes[primary()])
	g.endure(g.lanes, func() {
		dead := primary()
		servers[dead].Local.Kill()
		// Clients go to a survivor at once, so they meet it before and during the election.
		g.leadTo(g.nodes[(dead+1)%len(members)])
		g.leadTo(g.nodes[primary()])
		g.awaitTransfers(g.writer)
		require.NoError(t, servers[dead].Local.Start())
		join(dead, false)
	})
	requireSameData(t, g.nodes)
}

// role is PRIMARY or SECONDARY, and empty for a member that is not online.
func role(member *sql.DB) (role string) {
	_ = member.QueryRow(`SELECT member_role FROM performance_schema.replication_group_members
		WHERE member_id = @@server_uuid AND member_state = 'ONLINE'`).Scan(&role)
	return role
}

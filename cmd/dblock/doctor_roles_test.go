//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// leastGrants reads a role's procedures from the page for DBAs.
func leastGrants(t *testing.T, role string) []string {
	page, err := os.ReadFile("../../docs/dba.md")
	require.NoError(t, err)
	row := regexp.MustCompile(`(?m)^\| ` + role + ` \|.*\|(.*)\|$`).FindSubmatch(page)
	require.NotNil(t, row, role)
	return regexp.MustCompile(`proc_dm_\w+`).FindAllString(string(row[1]), -1)
}

// granted makes an account that may call these procedures, and do nothing else.
func (h host) granted(procedures ...string) host {
	account := h.db.As("USAGE")
	for _, name := range procedures {
		h.db.Run(fmt.Sprintf("GRANT EXECUTE ON PROCEDURE %s TO %s", name, account.Config.User))
	}
	return h.on(account)
}

// roleWork does what the page says that each role may. admin is the same host with every right.
var roleWork = map[string]func(t *testing.T, h, admin host){
	"Classic caller": func(t *testing.T, h, _ host) {
		lock, err := dblock.New(h.db.DB).Lock(t.Context(), h.lockKey("classic"), time.Minute)
		require.NoError(t, err)
		require.NoError(t, lock.Unlock(t.Context()))
	},
	"Lease holder": func(t *testing.T, h, _ host) {
		lease, err := dblock.New(h.db.DB).Acquire(t.Context(), h.lockKey("lease"))
		require.NoError(t, err)
		require.NoError(t, lease.Renew(t.Context()))
		require.NoError(t, lease.Release(t.Context()))
	},
	"Job runner": func(t *testing.T, h, admin host) {
		job := func(ctx context.Context, lease *dblock.Lease) error { return lease.Renew(ctx) }
		require.NoError(t, dblock.New(h.db.DB).DoTick(t.Context(), h.lockKey("do"), time.Now(), job))
		require.Equal(t, result{0, "ran\n", ""}, h.run("run", "once", "--tick", "2020-01-01T00:00:00Z", "--", "echo", "ran"))
		require.Equal(t, result{}, h.run("run", "once", "--tick", "2020-01-01T00:00:00Z", "--", "echo", "ran"))
		admin.awaitRun("once", dblock.Succeeded)
	},
	"Node": func(t *testing.T, h, admin host) {
		h.writeCrontab(admin.overdue("nightly", "", "test -e released"))
		daemon := h.startCron("--listen", "127.0.0.1:0")
		admin.awaitRun("nightly", dblock.Failed)
		h.releaseJobs()
		admin.ok("trigger", "nightly", "--tick", overdueTick, "--wait=1m")
		daemon.awaitPage("/healthz", "200 OK")
		daemon.awaitPage("/metrics", "dblock_database_up 1", `dblock_last_success_timestamp_seconds{name="job/nightly"} 1`)
		require.NotContains(t, daemon.stopCron().stderr, "1370")
	},
	"Monitor": func(t *testing.T, h, admin host) {
		admin.ok("run", "watched", "--schedule", "@yearly", "--zone", "UTC", "--", "true")
		require.Equal(t, result{}, h.run("jobs", "--check", "watched"))
		h.ok("nodes")
		_, screen := h.onTerminal("jobs", "watched")
		require.Regexp(t, `job/watched +ok`, screen)
		monitor := h.start("jobs", "--listen", "127.0.0.1:0")
		monitor.awaitPage("/healthz", "200 OK")
		monitor.awaitPage("/metrics", "dblock_database_up 1", `name="job/watched"`)
		require.NotContains(t, monitor.stopCron().stderr, "1370")
	},
}

func TestEachRoleWorksWithItsLeastGrantsAndDoctorAcceptsThem(t *testing.T) {
	promise := promisesOn(t, testdb.Migrated)
	for role, work := range roleWork {
		promise(role, func(t *testing.T, admin host) {
			h := admin.granted(leastGrants(t, role)...)
			work(t, h, admin)
			d := h.diagnose().passes().finds("ok", "grants")
			require.NotRegexp(t, "GRANT|migrate up|force_unlock", d.stdout)
		})
	}
	promise("run --schedule", func(t *testing.T, admin host) {
		h := admin.granted(slices.Concat(leastGrants(t, "Job runner"), leastGrants(t, "Node"), []string{"proc_dm_status"})...)
		require.Equal(t, result{0, "ran\n", ""}, h.run("run", "timed", "--schedule", "@yearly", "--zone", "UTC", "--", "echo", "ran"))
		require.Contains(t, admin.ok("jobs", "timed"), "job/timed")
		h.diagnose().passes().finds("ok", "grants", "job runner and a node")
	})
}

func TestDoctorAsksForWhatARoleLacksAndNoMore(t *testing.T) {
	promise := promisesOn(t, testdb.Migrated)
	for role := range roleWork {
		promise(role, func(t *testing.T, admin host) {
			grants := leastGrants(t, role)
			h := admin.granted(grants[0])
			d := h.diagnose().finds("FAILED", "grants")
			require.NotContains(t, d.stdout, "migrate up", "they are there")

			asked := []string{grants[0]}
			for _, grant := range regexp.MustCompile(`GRANT EXECUTE ON PROCEDURE \S+\.(\w+) [^;]+`).FindAllStringSubmatch(d.stdout, -1) {
				admin.db.Run(grant[0])
				asked = append(asked, grant[1])
			}
			require.ElementsMatch(t, grants, asked)
			h.diagnose().passes().finds("ok", "grants").finds("not checked", "definer", "proc_dm_rights")
		})
	}
	promise("no role", func(_ *testing.T, admin host) {
		admin.granted("proc_dm_pause").diagnose().passes().finds("warning", "grants", "any role")
	})
}

//go:build faults

package faults

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// crowd is how many jobs or leases a busy client has.
const crowd = 200

// A tenant is a busy client with an account of its own, by which the server's count of its connections is read.
type tenant struct {
	// name is also the type of its locks.
	name string
	// pool is the bound on its pool, or 0 for none, and allowed the most connections that the server may see.
	pool, allowed int
	// start returns a check that the tenant is at work, on all of its locks.
	start func(t *testing.T, admin, db *testdb.Database, name string) (works func() bool)
}

var tenants = []tenant{
	{"jobs", 10, 20, startJobs},
	{"leases", 10, 20, startLeases},
	{"leases-unbounded", 0, 32, startLeases},
}

// cronTenant starts a process for each job, which is too much work to have on every server at once.
var cronTenant = tenant{"cron", 0, 16, startCron}

func TestStallsOfAMinuteKeepConnectionsBoundedAndLocksSafe(t *testing.T) {
	t.Parallel()
	onEachServer(t, func(t *testing.T, name string) {
		causes := map[string][]string{mySQL: {"global read lock", "full disk"}, mariaDB: {"metadata lock"}}[name]
		if *long {
			causes = []string{"global read lock", "metadata lock", "full disk"}
		}
		for _, cause := range causes {
			t.Run(cause, func(t *testing.T) {
				t.Parallel()
				logOnSmallDisk, fullDisk := smallDisk(t)
				g := newRig(t, &lockWorkload, startServer(t, name, logOnSmallDisk))
				s, d, tenants := metadataLock, time.Minute, tenants
				switch cause {
				case "global read lock":
					s, tenants = globalReadLock, append(slices.Clip(tenants), cronTenant)
				case "full disk":
					s, d = fullDisk, d-3*time.Second // there must be room again when the server's minute is up
				}

				accounts, works := map[string]tenant{}, map[string]func() bool{}
				for _, tenant := range tenants {
					db := g.writer.As("EXECUTE")
					db.SetMaxOpenConns(tenant.pool)
					accounts[db.Config.User], works[tenant.name] = tenant, tenant.start(t, g.writer, db, tenant.name)
				}
				peaks := watchConnections(t, g.writer)
				require.NoError(t, g.play(nil, func() {
					g.awaitTransfers(g.writer)
					s.lasting(t, g.writer, d)
					g.awaitTransfers(g.writer)
				}))
				for name, works := range works {
					await(t, name+" to be at work again", works)
				}
				for user, peak := range peaks() {
					if tenant, found := accounts[user]; found {
						t.Logf("%s: at most %d connections, of %d allowed", tenant.name, peak, tenant.allowed)
						assert.LessOrEqual(t, peak, tenant.allowed, "the connections of %s", tenant.name)
						delete(accounts, user)
					}
				}
				require.Empty(t, accounts, "these were never seen on the server")
			})
		}
	})
}

// watchConnections returns a function that ends the watch, and gives the most connections that each account has had.
func watchConnections(t *testing.T, db *testdb.Database) (peaks func() map[string]int) {
	most := map[string]int{}
	ctx, stop := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	session := db.Session()
	watching.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			rows, err := session.Try("SELECT user AS name, COUNT(*) AS n FROM " + sessions + " GROUP BY user")
			assert.True(t, err == nil || ctx.Err() != nil, "counting connections: %v", err)
			for _, row := range rows {
				most[row["name"]] = max(most[row["name"]], int(row.Int("n")))
			}
		}
	})
	return func() map[string]int {
		stop()
		watching.Wait()
		return most
	}
}

// background runs work until the test ends.
func background(t *testing.T, work func(context.Context)) {
	var working sync.WaitGroup
	working.Go(func() { work(t.Context()) })
	t.Cleanup(working.Wait)
}

// startLeases holds leases that a minute's stall must not end, and as many that it does end and that are asked for again.
func startLeases(t *testing.T, _, db *testdb.Database, name string) func() bool {
	client := dblock.New(db.DB)
	var leases [crowd]atomic.Pointer[dblock.Lease]
	ttls := [2]time.Duration{130 * time.Second, 20 * time.Second}
	for i := range leases {
		lasting, ttl := i%2 == 0, ttls[i%2]
		background(t, func(ctx context.Context) {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				_ = client.Do(ctx, dblock.Key{Type: name, ID: fmt.Sprint(i)}, func(job context.Context, lease *dblock.Lease) error {
					leases[i].Store(lease)
					defer leases[i].Store(nil)
					<-job.Done()
					assert.False(t, lasting && ctx.Err() == nil, "a stall of under half its time to live ended %v: %v", lease.Key(), context.Cause(job))
					return nil
				}, dblock.WithTTL(ttl))
			}
		})
	}
	works := func() bool {
		for i := range leases {
			if lease := leases[i].Load(); lease == nil || time.Until(lease.Deadline()) < ttls[i%2]*3/5 {
				return false
			}
		}
		return true
	}
	await(t, "the leases", works)
	return works
}

// haveSucceeded returns a check that every job of a type has succeeded lately: after the stall, if it is first made then.
func haveSucceeded(t *testing.T, db *testdb.Database, name string) func() bool {
	since := sync.OnceValue(func() time.Time { return time.Now().Add(-30 * time.Second) })
	client := dblock.New(db.DB)
	return func() bool {
		locks, err := client.Status(t.Context(), dblock.Key{Type: name})
		require.NoError(t, err)
		count := 0
		for _, lock := range locks {
			if lock.LastSuccess.After(since()) {
				count++
			}
		}
		return count == crowd
	}
}

func startJobs(t *testing.T, admin, db *testdb.Database, name string) func() bool {
	scheduler := schedule.New(dblock.New(db.DB), schedule.Options{})
	for i := range crowd {
		require.NoError(t, scheduler.Add(schedule.Job{
			Key: dblock.Key{Type: name, ID: fmt.Sprint(i)}, Cron: "@every 20s", Func: func(context.Context, *dblock.Lease) error { return nil },
		}))
	}
	background(t, func(ctx context.Context) { assert.NoError(t, scheduler.Run(ctx)) })
	return haveSucceeded(t, admin, name)
}

func startCron(t *testing.T, admin, db *testdb.Database, name string) func() bool {
	var text strings.Builder
	for i := range crowd {
		fmt.Fprintf(&text, "# dblock: name=%s/%d\n* * * * * true\n", name, i)
	}
	crontab := filepath.Join(t.TempDir(), "crontab")
	require.NoError(t, os.WriteFile(crontab, []byte(text.String()), 0o600))
	cmd := exec.Command(filepath.Join(testdb.Root(), "bin", "dblock"), "cron", crontab)
	cmd.Env = append(os.Environ(), "DBLOCK_DSN="+db.DSN())
	exited, err := testdb.Spawn(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, cmd.Process.Kill(), "dblock cron had exited")
		<-exited
	})
	return haveSucceeded(t, admin, name)
}

//go:build faults

package faults

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// A firewall that forgets its connections drops their packets for good, and lets new ones through.
func TestLeasesOutliveConnectionsThatDieWithoutAReset(t *testing.T) {
	t.Parallel()
	onEachServer(t, func(t *testing.T, name string) {
		const pool, ttl = 3, 20 * time.Second
		admin := startServer(t, name).Migrated(t)
		db := admin.As("EXECUTE")
		db.SetMaxOpenConns(pool)
		db.SetMaxIdleConns(pool)
		client := dblock.New(db.DB)
		var leases [5]atomic.Pointer[dblock.Lease]
		var lost atomic.Bool
		for i := range leases {
			background(t, func(ctx context.Context) {
				_ = client.Do(ctx, keyOf(fmt.Sprint(i)), func(job context.Context, lease *dblock.Lease) error {
					leases[i].Store(lease)
					<-job.Done()
					lost.Store(true)
					assert.Error(t, ctx.Err(), "%v was lost: %v", lease.Key(), context.Cause(job))
					return nil
				}, dblock.WithTTL(ttl))
			})
		}
		awaitRenewals := func() {
			since := time.Now()
			for i := range leases {
				await(t, "a renewal", func() bool {
					require.False(t, lost.Load(), "a lease was lost")
					lease := leases[i].Load()
					return lease != nil && lease.Deadline().After(since.Add(ttl))
				})
			}
		}

		// More die than the server may see at once, so a client that went on counting them would run out.
		var dead []string
		for awaitRenewals(); len(dead) <= 2*pool+2; awaitRenewals() {
			for _, row := range admin.Rows("SELECT host FROM information_schema.processlist WHERE user = ?", db.Config.User) {
				if address := row["host"]; !slices.Contains(dead, address) {
					heal, err := dropPackets(address)
					require.NoError(t, err)
					t.Cleanup(func() { require.NoError(t, heal()) })
					dead = append(dead, address)
				}
			}
		}
	})
}

func TestClientWorksAgainAfterALongPartition(t *testing.T) {
	t.Parallel()
	onEachServer(t, func(t *testing.T, name string) {
		admin := startServer(t, name).Migrated(t)
		way := newLink(t, admin.Config.Addr)
		db := admin.At(way.Listen)
		db.SetMaxOpenConns(10)
		works := startJobs(t, admin, db, "jobs")
		await(t, "the first runs", haveSucceeded(t, admin, "jobs"))

		heal, err := dropPackets(way.Listen)
		require.NoError(t, err)
		time.Sleep(45 * time.Second)
		require.False(t, haveSucceeded(t, admin, "jobs")(), "the partition stopped nothing")
		require.NoError(t, heal())
		await(t, "every job to run again", works)
	})
}

package schedule_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestFinishEndsTheRunAndItsRenewals(t *testing.T) {
	f := setUp(t)
	proxy := f.app.Proxy()
	renewed := make(chan (<-chan struct{}), 1)
	job := attempts(5, hourly("x", func(ctx context.Context, lease *dblock.Lease) error {
		if err := lease.Finish(ctx, insertTick(lease)); err != nil {
			return err
		}
		renewed <- proxy.Inject("proc_dm_renew", 0)
		time.Sleep(time.Until(lease.Deadline()))
		return context.Cause(ctx)
	}))
	job.TTL = shortTTL
	n := f.node(proxy.Database, schedule.Options{}, job).run()
	f.setClock(1)

	renewal := receive(t, renewed)
	require.Equal(t, "free succeeded", f.stored("x", "state")+" "+f.stored("x", "last_outcome"))
	n.awaitEvent("x", schedule.Succeeded)
	select {
	case <-renewal:
		require.Fail(t, "the lease was renewed after Finish")
	default:
	}
	require.Equal(t, []int64{at(1).UnixMilli()}, f.ledger())
}

// finishDespite has the first COMMIT meet fault, in a job that ignores what Finish returns.
func finishDespite(f *fixture, fault testdb.Fault) *node {
	proxy := f.app.Proxy()
	proxy.Inject("COMMIT", fault)
	n := f.node(proxy.Database, schedule.Options{}, attempts(2, hourly("x", func(ctx context.Context, lease *dblock.Lease) error {
		_ = lease.Finish(ctx, insertTick(lease))
		return nil
	}))).run()
	f.setClock(1)
	return n
}

func TestRunWhoseCommitFailedIsRecordedAsFailedAndRetried(t *testing.T) {
	f := setUp(t)
	n := finishDespite(f, testdb.LoseRequest)
	f.awaitHistory("x", "1#1 failed", "1#2 succeeded")
	require.ErrorIs(t, n.awaitEvent("x", schedule.Failed).Err, dblock.ErrCommitUnknown)
	require.Equal(t, []int64{at(1).UnixMilli()}, f.ledger())
}

func TestRunWhoseCommitLandedUnheardIsNotRepeated(t *testing.T) {
	f := setUp(t)
	n := finishDespite(f, testdb.LoseReply)
	require.ErrorIs(t, n.awaitEvent("x", schedule.Failed).Err, dblock.ErrCommitUnknown)
	f.setClock(2)
	f.awaitHistory("x", "1#1 succeeded", "2#1 succeeded")
	require.Equal(t, []int64{at(1).UnixMilli(), at(2).UnixMilli()}, f.ledger())
}

package dblock_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

var someTick = time.UnixMilli(1000)

// settle waits until the client has nothing left to do, here or on the server.
func (f fixture) settle(locks *dblock.Client) {
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	require.True(f.t, bridge.Pool(locks).Wait(ctx))
	require.Eventually(f.t, func() bool { return len(f.sessions(busy)) == 0 }, patience, 10*time.Millisecond)
}

func (f fixture) requireTickUnspent() {
	f.t.Helper()
	require.Empty(f.t, f.history())
	lease, err := f.locks.BeginRun(f.t.Context(), key, someTick)
	require.NoError(f.t, err)
	require.Equal(f.t, 1, lease.Attempt())
}

// giveUpInAStall cancels a BeginRun that the server then goes on with.
func (f fixture) giveUpInAStall(stall stall) {
	require.NoError(f.t, f.locks.Do(f.t.Context(), key, nothing))
	end := stall(f)
	ctx, cancel := context.WithCancel(f.t.Context())
	done := make(chan error, 1)
	go func() {
		_, err := f.locks.BeginRun(ctx, key, someTick)
		done <- err
	}()
	f.awaitCall()
	cancel()
	require.ErrorIs(f.t, <-done, context.Canceled)
	end()
	f.settle(f.locks)
}

func TestClaimThatIsGivenUpInAStallCostsNoAttempt(t *testing.T) {
	t.Parallel()
	for name, stall := range stalls {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.giveUpInAStall(stall)
			f.requireTickUnspent()
		})
	}
}

func TestClaimThatIsCancelledWhileItsGrantIsOnTheWayCostsNoAttempt(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	ctx, cancel := context.WithCancel(t.Context())
	sent := proxy.Inject("proc_dm_begin_run", testdb.Silence)
	go func() { <-sent; cancel() }()
	require.ErrorIs(t, locks.DoTick(ctx, key, someTick, failing), context.Canceled)
	f.settle(locks)
	f.requireTickUnspent()
}

func (f fixture) runCancelled() {
	ctx, cancel := context.WithCancel(f.t.Context())
	lease, err := f.locks.BeginRun(ctx, key, someTick, dblock.WithMinHold(time.Hour))
	require.NoError(f.t, err)
	cancel()
	err = lease.Run(ctx, func(context.Context, *dblock.Lease) error { panic("the job was started") })
	require.ErrorIs(f.t, err, context.Canceled)
	require.ErrorIs(f.t, err, wire.ErrNotStarted)
	require.Equal(f.t, "free", f.stored("state"))
}

func TestRunThatFindsItselfCancelledCostsNoAttempt(t *testing.T) {
	f := setUp(t)
	f.runCancelled()
	f.requireTickUnspent()
}

func TestLeaseThatHasWrittenIsNotHandedBack(t *testing.T) {
	f := setUp(t)
	ctx, cancel := context.WithCancel(t.Context())
	lease, err := f.locks.BeginRun(ctx, key, someTick)
	require.NoError(t, err)
	require.NoError(t, lease.Tx(ctx, write))
	cancel()
	require.ErrorIs(t, lease.Run(ctx, nothing), context.Canceled)
	require.Equal(t, []string{"failed"}, f.history())
}

func TestAttemptThatArrivesAfterItsLeaseHasEndedIsNotGranted(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	var late string
	proxy.SetRule(func(request []byte) testdb.Fault {
		if late != "" || !bytes.Contains(request, []byte("proc_dm_acquire")) {
			return 0
		}
		late = string(request[5:])
		return testdb.LoseRequest
	})
	require.NoError(t, locks.Do(t.Context(), key, nothing))
	f.settle(locks)
	proxy.SetRule(nil)
	require.Equal(t, "held", f.store.Rows(late)[0]["status"])
	require.Equal(t, "free", f.stored("state"))
}

// adopt grants a run as the scheduler would.
func (f fixture) adopt(g wire.Grant) *dblock.Lease {
	row := f.store.Rows("CALL proc_dm_begin_run('t', 'x', 1000, 60000, 'node', 'request', 1)")[0]
	g.Type, g.ID, g.RequestID, g.Token, g.Tick, g.Attempt = "t", "x", "request", row.Int("token"), someTick, 1
	return bridge.Adopt(f.locks, g)
}

func TestAdoptedLeaseWithLittleTimeLeftIsRenewedFirst(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.adopt(wire.Grant{Deadline: time.Now()}).Run(t.Context(), func(ctx context.Context, lease *dblock.Lease) error {
		require.Greater(t, time.Until(lease.Deadline()), dblock.DefaultTTL/2)
		return context.Cause(ctx)
	}))
}

func TestAdoptedLeaseRunsAndEndsWithoutACall(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	f.locks = locks
	require.NoError(t, proxy.Ping())
	before, ended := proxy.Requests(), false
	lease := f.adopt(wire.Grant{Deadline: time.Now().Add(time.Minute), End: func(context.Context) (bool, wire.Doubt) {
		ended = true
		return true, wire.NoDoubt
	}})
	require.NoError(t, lease.Run(t.Context(), nothing))
	require.True(t, ended)
	require.Equal(t, before, proxy.Requests())
}

func TestAdoptedLeaseEndsItselfIfItsOwnerCouldNot(t *testing.T) {
	f := setUp(t)
	lease := f.adopt(wire.Grant{Deadline: time.Now().Add(time.Minute), End: func(context.Context) (bool, wire.Doubt) {
		return false, wire.MayHaveRun
	}})
	require.NoError(t, lease.Run(t.Context(), nothing))
	require.Equal(t, []string{"succeeded"}, f.history())
}

package dblock_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestBrokenCallCostsTheJobNothing(t *testing.T) {
	t.Parallel()
	faults := map[string]testdb.Fault{"reply lost": testdb.LoseReply, "request lost": testdb.LoseRequest, "silent": testdb.Silence}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			proxy, locks := f.proxied()
			injected := []<-chan struct{}{proxy.Inject("proc_dm_begin_run", fault)}
			require.NoError(t, locks.DoTick(t.Context(), key, time.Now(), func(ctx context.Context, lease *dblock.Lease) error {
				injected = append(injected, proxy.Inject("proc_dm_renew", fault))
				err := outlive(ctx, lease, 1)
				injected = append(injected, proxy.Inject("proc_dm_end_run", fault))
				return err
			}, dblock.WithTTL(3*time.Second)))
			require.Equal(t, []string{"succeeded"}, f.history())

			injected = append(injected, proxy.Inject("proc_dm_acquire", fault))
			require.NoError(t, locks.Do(t.Context(), key, nothing, dblock.WithTTL(6*time.Second)))
			for _, done := range injected {
				<-done
			}
		})
	}
}

func TestReleaseWhoseReplyIsLostIsNotReportedAsALoss(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	lease, err := locks.Acquire(t.Context(), key, dblock.WithTTL(time.Minute))
	require.NoError(t, err)
	proxy.Inject("proc_dm_release", testdb.Silence)
	released := make(chan error)
	go func() { released <- lease.Release(t.Context()) }()
	f.acquire(dblock.WithWait())
	require.NoError(t, <-released)
}

func TestOutageShorterThanHalfTheLeaseCostsNothing(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	const ttl = 6 * time.Second
	require.NoError(t, locks.Do(t.Context(), key, func(ctx context.Context, lease *dblock.Lease) error {
		time.Sleep(ttl * 3 / 10) // just before a renewal is the worst time
		proxy.SetDown(true)
		time.AfterFunc(ttl*45/100, func() { proxy.SetDown(false) })
		err := outlive(ctx, lease, 1)
		proxy.SetDown(true) // and the release meets another
		time.AfterFunc(ttl/6, func() { proxy.SetDown(false) })
		return err
	}, dblock.WithTTL(ttl)))
	require.Equal(t, "free", f.stored("state"))
}

func TestJobIsCancelledBeforeItsLeaseCanRunOut(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	err := locks.Do(t.Context(), key, func(ctx context.Context, _ *dblock.Lease) error {
		proxy.SetRule(func([]byte) testdb.Fault { return testdb.LoseRequest })
		<-ctx.Done()
		require.Equal(t, "held", f.stored("state"))
		return ctx.Err()
	}, dblock.WithTTL(6*time.Second))
	require.ErrorIs(t, err, dblock.ErrLost)
}

func TestDatabaseFailureNeverLooksLikeARefusal(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	proxy.SetDown(true)
	err := locks.Do(t.Context(), key, nothing)
	_, refused := errors.AsType[*dblock.Refusal](err)
	require.Error(t, err)
	require.False(t, refused)

	time.AfterFunc(2500*time.Millisecond, func() { proxy.SetDown(false) })
	require.NoError(t, locks.Do(t.Context(), key, nothing, dblock.WithWait()), "a waiter outlives the outage")
}

func TestPassingServerErrorsAreRetried(t *testing.T) {
	f := setUp(t)
	f.store.Run("CREATE TABLE tries (n INT AUTO_INCREMENT PRIMARY KEY)") // a rollback does not give a number back
	numbers, signals := []int{1213, 1205, 1047, 1180, 1290, 1615}, ""
	cycle := len(numbers) + 1 // each error once, and then a success
	for i, n := range numbers {
		signals += fmt.Sprintf("IF LAST_INSERT_ID() %% %d = %d THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = %d; END IF; ", cycle, i+1, n)
	}
	f.store.Run(`CREATE TRIGGER faulty BEFORE UPDATE ON config_log_quartz FOR EACH ROW BEGIN
		INSERT INTO tries VALUES (NULL); ` + signals + `END`)
	require.NoError(t, f.locks.Do(t.Context(), key, func(context.Context, *dblock.Lease) error { return nil }))
	require.EqualValues(t, 2*cycle, f.store.Rows("SELECT MAX(n) AS n FROM tries")[0].Int("n"), "the grant and the release")
}

func TestReadOnlyServerIsNamedAndOutlived(t *testing.T) {
	f := setUpSerial(t)
	f.store.SetGlobal("read_only", "1")
	require.ErrorIs(t, f.locks.Do(t.Context(), key, nothing), dblock.ErrReadOnly)
	f.store.Run("SET GLOBAL read_only = 0")
	require.NoError(t, f.locks.Do(t.Context(), key, nothing))
}

func TestTransactionLeftOpenInThePoolDoesNotSwallowACall(t *testing.T) {
	f := setUp(t)
	db := f.app.With("autocommit=0")
	locks := f.client(db)
	db.Rows("SELECT * FROM ledger")
	lease, err := locks.Acquire(t.Context(), key)
	require.NoError(t, err)
	require.Equal(t, "held", f.stored("state"))
	db.Rows("SELECT * FROM ledger")
	require.NoError(t, lease.Release(t.Context()))
	require.Equal(t, "free", f.stored("state"))
}

func TestForcedLockWhoseEndIsUncertainIsLost(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	for _, successor := range []bool{false, true} {
		for procedure, tick := range map[string]bool{"proc_dm_release": false, "proc_dm_end_run": true} {
			job := func(context.Context, *dblock.Lease) error {
				f.store.Run("CALL proc_dm_force_unlock('t', 'x')")
				if successor {
					f.acquire()
				}
				proxy.Inject(procedure, testdb.LoseReply)
				return nil
			}
			if tick {
				require.ErrorIs(t, locks.DoTick(t.Context(), key, time.Time{}, job), dblock.ErrLost)
			} else {
				require.ErrorIs(t, locks.Do(t.Context(), key, job), dblock.ErrLost)
			}
			f.store.Run("CALL proc_dm_force_unlock('t', 'x')")
		}
	}
}

// outlast checks that job gets through a trouble that ends once the server has turned away several logins.
func (f fixture) outlast(proxy *testdb.Proxy, job func() error, mend func()) {
	before, done := proxy.Requests(), make(chan error, 1)
	go func() { done <- job() }()
	require.Eventually(f.t, func() bool { return len(done) > 0 || proxy.Requests() > before+20 }, patience, 10*time.Millisecond)
	mend()
	require.NoError(f.t, <-done)
}

func TestWaitOutlastsTooManyConnections(t *testing.T) {
	f := setUp(t)
	f.store.Run("ALTER USER " + f.app.Config.User + " WITH MAX_USER_CONNECTIONS 1")
	require.NoError(t, f.app.Ping())
	proxy, locks := f.proxied()
	require.Contains(t, []int{1203, 1226}, testdb.Number(locks.Do(t.Context(), key, nothing)))
	f.outlast(proxy, func() error { return locks.Do(t.Context(), key, nothing, dblock.WithWait()) }, func() { f.app.SetMaxIdleConns(0) })
}

func TestRefusedLoginIsAnOutageOnlyAfterAGoodStart(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	proxy.SetMaxIdleConns(0)
	lease, err := locks.Acquire(t.Context(), key)
	require.NoError(t, err)
	password := func(p string) { f.store.Run("ALTER USER " + f.app.Config.User + " IDENTIFIED BY '" + p + "'") }
	password("Another-password-1")
	require.Equal(t, 1045, testdb.Number(f.locks.Do(t.Context(), key, nothing, dblock.WithWait())))
	f.outlast(proxy, func() error { return lease.Renew(t.Context()) }, func() { password(f.app.Config.Passwd) })
}

func TestInnoDBReaderIsReadOnly(t *testing.T) {
	t.Parallel()
	require.ErrorIs(t, dblock.New(testdb.Reader(t, nil).DB).Do(t.Context(), key, nothing), dblock.ErrReadOnly)
}

func TestReaderAndProxyErrorsAreRetriedOnANewConnection(t *testing.T) {
	t.Parallel()
	for _, number := range []int{1015, 1792, 9001} {
		t.Run(fmt.Sprint(number), func(t *testing.T) {
			f := setUp(t)
			f.app.Run("SET @unfit = TRUE")
			f.store.Run(fmt.Sprintf(`CREATE TRIGGER faulty BEFORE UPDATE ON config_log_quartz FOR EACH ROW
				IF @unfit THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = %d; END IF`, number))
			require.NoError(t, f.locks.Pause(t.Context(), key, ""))
			require.NoError(t, f.locks.Resume(t.Context(), key))
			require.Equal(t, testdb.Null, f.app.Value("SELECT @unfit"))
		})
	}
}

func TestAccountIsToldWhichProcedureItLacks(t *testing.T) {
	f := setUp(t)
	err := f.client(f.store.As("SELECT")).Do(t.Context(), key, nothing)
	require.ErrorContains(t, err, "GRANT EXECUTE ON PROCEDURE proc_dm_acquire")
}

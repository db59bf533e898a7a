package dblock_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// failWrites has the next writes to a lock fail, each with one of the numbers, and returns how many writes there have been.
func (f fixture) failWrites(numbers ...int) (writes func() int64) {
	f.store.Run("CREATE TABLE writes (n INT AUTO_INCREMENT PRIMARY KEY)") // no rollback gives a number back
	signals := ""
	for i, n := range numbers {
		signals += fmt.Sprintf("IF LAST_INSERT_ID() = %d THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = %d; END IF; ", i+1, n)
	}
	f.store.Run(`CREATE TRIGGER faulty BEFORE UPDATE ON config_log_quartz FOR EACH ROW BEGIN
		INSERT INTO writes VALUES (NULL); ` + signals + `END`)
	return func() int64 {
		f.store.Run("INSERT INTO writes VALUES (NULL)")
		return f.store.Rows("SELECT MAX(n) - 1 AS n FROM writes")[0].Int("n")
	}
}

func TestSuccessIsRecordedThroughErrorsThatNoListNames(t *testing.T) {
	f := setUp(t)
	numbers := []int{3032, 3796, 1041, 1135, 1637, 9002, 9501, 1105, 24242}
	var writes func() int64
	require.NoError(t, f.locks.DoTick(t.Context(), key, someTick, func(context.Context, *dblock.Lease) error {
		writes = f.failWrites(numbers...)
		return nil
	}))
	require.Equal(t, []string{"succeeded"}, f.history())
	require.Greater(t, writes(), int64(len(numbers)))
}

func TestPermanentErrorIsNotRetriedOnAPoolThatHasWorked(t *testing.T) {
	f := setUp(t)
	lease := f.acquire()
	writes := f.failWrites(1644)
	require.Equal(t, 1644, testdb.Number(lease.Renew(t.Context())))
	require.EqualValues(t, 1, writes())
}

func TestCallThatIsNotSafeToRepeatIsNotRepeatedAfterAnUnknownError(t *testing.T) {
	f := setUp(t)
	f.acquire()
	writes := f.failWrites(24242)
	_, err := f.locks.ForceUnlock(t.Context(), key)
	require.Equal(t, 24242, testdb.Number(err))
	require.EqualValues(t, 1, writes())
}

func TestWaitEndsAtAWrongSetupOnAPoolThatHasNeverWorked(t *testing.T) {
	f := setUp(t)
	locked := f.store.As("EXECUTE")
	f.store.Run("ALTER USER " + locked.Config.User + " ACCOUNT LOCK")
	for name, db := range map[string]*testdb.Database{
		"locked account": locked, "zone": f.app.With("time_zone='Nowhere'"), "collation": f.app.With("collation=nonsense_ci"),
	} {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		require.Error(t, dblock.New(db.DB).Do(ctx, key, nothing, dblock.WithWait()), name)
		require.NoError(t, ctx.Err(), name)
		cancel()
	}
}

func TestReadOnlyIsNamedThoughTheDriverHidesIt(t *testing.T) {
	f := setUp(t)
	f.acquire(dblock.WithTTL(100 * time.Millisecond))
	f.store.Run(`CREATE TRIGGER reader BEFORE UPDATE ON config_log_quartz FOR EACH ROW SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1290`)
	locks := f.client(f.app.With("rejectReadOnly=true"))
	_, classic := locks.Lock(t.Context(), numbered(0), time.Minute)
	require.ErrorIs(t, classic, dblock.ErrReadOnly)
	require.ErrorIs(t, locks.Do(t.Context(), key, nothing), dblock.ErrReadOnly)
}

func TestSchemaThatIsTooOldGrantsNothingAndSaysToMigrate(t *testing.T) {
	f := setUp(t)
	f.store.Run("DROP PROCEDURE proc_dm_hand_back")
	f.store.Run("DROP PROCEDURE proc_dm_failures")
	err := f.locks.DoTick(t.Context(), key, someTick, nothing, dblock.WithWait())
	require.ErrorIs(t, err, dblock.ErrNotInstalled)
	require.ErrorContains(t, err, `older than this program: run "dblock migrate up"`)
	require.Empty(t, f.store.Rows("SELECT * FROM config_log_quartz"))
}

func TestAnswerThatLacksAColumnSaysToMigrate(t *testing.T) {
	f := setUp(t)
	lease := f.acquire()
	f.store.Run("DROP PROCEDURE proc_dm_renew")
	f.store.Run("CREATE PROCEDURE proc_dm_renew(a TEXT, b TEXT, c BIGINT, d BIGINT) SELECT 'renewed', 2, 1")
	require.ErrorIs(t, lease.Renew(t.Context()), dblock.ErrNotInstalled)
}

func TestLockOnlyDatabaseSaysToMigrateForWhateverNeedsMore(t *testing.T) {
	t.Parallel()
	locks := dblock.New(testdb.LockOnly(t).DB)
	lock, err := locks.Lock(t.Context(), key, time.Minute)
	require.NoError(t, err)
	require.NoError(t, lock.Unlock(t.Context()))
	_, listing := locks.Status(t.Context(), key)
	for _, err := range []error{listing, locks.Do(t.Context(), key, nothing, dblock.WithWait())} {
		require.ErrorIs(t, err, dblock.ErrNotInstalled)
		require.ErrorContains(t, err, `run "dblock migrate up"`)
	}
}

func TestSuccessIsRecordedThroughAnOutageThatOutlastsTheLease(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	lease, err := locks.BeginRun(t.Context(), key, someTick, dblock.WithTTL(time.Second))
	require.NoError(t, err)
	proxy.SetDown(true)
	time.AfterFunc(3*time.Second, func() { proxy.SetDown(false) })
	require.NoError(t, lease.End(t.Context(), nil))
	require.Equal(t, []string{"succeeded"}, f.history())
}

func TestWaitOutlastsAServerWhoseEveryLoginIsSlow(t *testing.T) {
	f := setUp(t)
	db := f.dialing(func() func() bool {
		time.Sleep(2500 * time.Millisecond)
		return func() bool { return true }
	})
	ctx, cancel := context.WithTimeout(t.Context(), patience/4)
	defer cancel()
	_, err := dblock.New(db).Acquire(ctx, key, dblock.WithTTL(3*time.Second), dblock.WithWait())
	require.NoError(t, err)
}

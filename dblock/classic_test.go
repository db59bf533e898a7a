package dblock_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestLockNeedsOnlyThePairAndItsExpiryIsRightUnderAnyDSN(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, testdb.LockOnly(t))
	f.store.LoadNewYork()
	stored := func() testdb.Row {
		return f.store.Rows(`SELECT grant_state, TIMESTAMPDIFF(SECOND, DATE '1970-01-01', expires_at) AS expires FROM config_log_quartz`)[0]
	}
	newYork := "time_zone=" + url.QueryEscape("'"+testdb.NewYork+"'")
	for _, params := range []string{
		"parseTime=false", "parseTime=true&loc=Asia%2FTokyo&" + newYork, "time_zone=%27%2B05:45%27&charset=latin1",
		"autocommit=0&clientFoundRows=true&interpolateParams=true&" + newYork,
	} {
		for _, at := range []string{
			"2027-06-01T12:00:00Z",
			"2027-03-14T06:59:00Z",                                                 // clocks go forward
			"2027-11-07T05:30:00Z", "2027-11-07T05:59:00Z", "2027-11-07T06:30:00Z", // and back
			"2037-08-01T00:00:00Z", "2038-01-19T03:13:00Z",
		} {
			now, err := time.Parse(time.RFC3339, at)
			require.NoError(t, err)
			locks := f.client(f.app.With(fmt.Sprintf("%s&timestamp=%d", params, now.Unix())))
			for _, d := range []time.Duration{2 * time.Minute, 200 * 24 * time.Hour} {
				lock, err := locks.Lock(t.Context(), key, d-59*time.Second)
				require.NoError(t, err, params)
				require.Equal(t, "current", stored()["grant_state"], "it is committed")
				require.Equal(t, time.Unix(stored().Int("expires"), 0).UTC(), lock.Expires, "%s at %s", params, at)
				require.WithinRange(t, lock.Expires, now.Add(d-4*time.Second), now.Add(d))

				_, err = locks.Lock(t.Context(), key, time.Minute)
				require.ErrorIs(t, err, dblock.ErrHeld)
				require.NoError(t, lock.Unlock(t.Context()))
				require.Equal(t, "released", stored()["grant_state"])
			}
		}
	}
}

func TestUnlockWorksAfterCancellationAndOnlyOnce(t *testing.T) {
	f := setUp(t)
	locks := f.client(f.app.With("timestamp=2000000000"))
	ctx, cancel := context.WithCancel(t.Context())
	first, err := locks.Lock(ctx, key, 0)
	require.NoError(t, err)
	require.EqualValues(t, 2000001800, first.Expires.Unix())
	cancel()
	require.NoError(t, first.Unlock(ctx))

	second, err := locks.Lock(t.Context(), key, 0)
	require.NoError(t, err)
	require.NoError(t, first.Unlock(ctx))
	require.Equal(t, "held", f.stored("state"))

	f.store.Run("CALL proc_dm_force_unlock('t', 'x')")
	require.ErrorIs(t, second.Unlock(t.Context()), dblock.ErrLost)
}

func TestLockWhoseReplyIsLostIsAnErrorAndNoRefusal(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	proxy.Inject("proc_dm_lock", testdb.LoseReply)
	_, err := locks.Lock(t.Context(), key, time.Minute)
	require.Error(t, err)
	require.NotErrorIs(t, err, dblock.ErrHeld)
}

// When a new row's transaction is rolled back, one of two callers that wait for it is a deadlock's victim.
func TestLockRepeatsACallThatADeadlockRolledBack(t *testing.T) {
	f := setUp(t)
	first := f.store.Session("BEGIN", "CALL proc_dm_lock('t', 'x', 1, @until)")
	results := make(chan error)
	for range 2 {
		locks := f.client(f.app.With("timeout=1m")) // a pool each, so that neither waits for the other in the client
		go func() {
			_, err := locks.Lock(t.Context(), key, time.Minute)
			results <- err
		}()
	}
	require.Eventually(t, func() bool {
		return f.store.Value(`SELECT COUNT(*) FROM information_schema.processlist
			WHERE db = DATABASE() AND id <> CONNECTION_ID() AND info LIKE '%INSERT INTO config_log_quartz%' AND time >= 3`) == "2"
	}, patience, 50*time.Millisecond, "the wait must outlast the time for which failures are retried")
	first.Run("ROLLBACK")

	a, b := <-results, <-results
	require.True(t, a == nil || b == nil, "%v, %v", a, b)
	require.ErrorIs(t, errors.Join(a, b), dblock.ErrHeld)
}

func TestUnlockRepeatsACallThatWasRolledBack(t *testing.T) {
	f := setUp(t)
	lock, err := f.locks.Lock(t.Context(), key, time.Minute)
	require.NoError(t, err)
	f.store.Run("CREATE TABLE tries (n INT AUTO_INCREMENT PRIMARY KEY)") // a rollback does not undo the count
	f.store.Run(`CREATE TRIGGER deadlock BEFORE UPDATE ON config_log_quartz FOR EACH ROW BEGIN
		INSERT INTO tries VALUES (NULL);
		IF LAST_INSERT_ID() = 1 THEN SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213; END IF;
	END`)
	require.NoError(t, lock.Unlock(t.Context()))
	require.Equal(t, "2", f.store.Value("SELECT n FROM tries"))
	require.Equal(t, "free", f.stored("state"))
}

func TestLockIsNotRefusedForASnapshotThatTheApplicationLeftInThePool(t *testing.T) {
	f := setUp(t)
	db := f.app.With("autocommit=0")
	db.Rows("SELECT * FROM ledger")
	for _, locks := range []*dblock.Client{f.locks, f.client(db)} {
		lock, err := locks.Lock(t.Context(), key, time.Minute)
		require.NoError(t, err)
		require.NoError(t, lock.Unlock(t.Context()))
	}
}

func TestUnlockOutlastsAShortOutage(t *testing.T) {
	f := setUp(t)
	proxy, locks := f.proxied()
	proxy.SetMaxIdleConns(0) // a call that breaks in mid-flight is not repeated
	lock, err := locks.Lock(t.Context(), key, time.Minute)
	require.NoError(t, err)
	proxy.SetDown(true)
	time.AfterFunc(3*time.Second, func() { proxy.SetDown(false) })
	require.NoError(t, lock.Unlock(t.Context()))
	require.Equal(t, "free", f.stored("state"))
}

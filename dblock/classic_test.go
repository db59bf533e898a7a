package dblock_test

import (
	"context"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestLockExpiryIsRightUnderAnyDSN(t *testing.T) {
	f := setUp(t)
	f.store.LoadNewYork()
	newYork := "time_zone=" + url.QueryEscape("'"+testdb.NewYork+"'")
	for _, params := range []string{
		"parseTime=false", "parseTime=true&loc=Asia%2FTokyo&" + newYork, "time_zone=%27%2B05:45%27&charset=latin1",
		"autocommit=0&clientFoundRows=true&interpolateParams=true&" + newYork,
	} {
		for _, at := range []string{"2027-06-01T12:00:00Z", "2027-03-14T06:59:00Z", "2027-11-07T05:30:00Z", "2027-11-07T06:30:00Z", "2038-01-19T03:13:00Z"} {
			now, err := time.Parse(time.RFC3339, at)
			require.NoError(t, err)
			locks := f.client(f.app.With(fmt.Sprintf("%s&timestamp=%d", params, now.Unix())))
			lock, err := locks.Lock(t.Context(), key, 61*time.Second)
			require.NoError(t, err, params)
			require.Equal(t, now.Add(2*time.Minute), lock.Expires, params)
			require.Equal(t, "held", f.stored("state"), "it is committed")

			_, err = locks.Lock(t.Context(), key, time.Minute)
			require.ErrorIs(t, err, dblock.ErrHeld)
			require.NoError(t, lock.Unlock(t.Context()))
			require.Equal(t, "free", f.stored("state"))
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
	require.Equal(t, "held", f.stored("state"), "the two share a receipt")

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

package dblock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

func TestEachGivesWhatTheListsDoThroughALostReply(t *testing.T) {
	f := setUp(t)
	for i := range 3 {
		require.NoError(t, f.locks.DoTick(t.Context(), numbered(i), someTick, nothing))
	}
	proxy, locks := f.proxied()
	want, err := locks.History(t.Context(), dblock.Key{}, 2)
	require.NoError(t, err)
	var runs []dblock.Run
	proxy.Inject("proc_dm_history", testdb.LoseReply)
	require.NoError(t, locks.EachRun(t.Context(), dblock.Key{}, 2, func(run dblock.Run) error {
		runs = append(runs, run)
		return nil
	}))
	require.Len(t, runs, 2)
	require.Equal(t, want, runs)

	var keys []dblock.Key
	require.NoError(t, locks.EachStatus(t.Context(), dblock.Key{Type: "t"}, func(s dblock.Status) error {
		keys = append(keys, s.Key)
		return nil
	}))
	require.Equal(t, []dblock.Key{numbered(0), numbered(1), numbered(2)}, keys)
}

// longList makes the status a list of 10,000 locks and 80 MB, which is more than the sockets can hold.
func (f fixture) longList() {
	f.store.Run("CREATE TABLE ten (n INT)")
	f.store.Run("INSERT INTO ten VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)")
	f.store.Run("DROP PROCEDURE proc_dm_status")
	f.store.Run(`CREATE PROCEDURE proc_dm_status(a TEXT, b TEXT)
		SELECT 't', REPEAT('x', 8000), 'free', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM ten a, ten b, ten c, ten d`)
}

func TestEachStopsWhenItsCallerDoes(t *testing.T) {
	f := setUp(t)
	f.longList()
	enough := errors.New("enough")
	require.Equal(t, enough, f.locks.EachStatus(t.Context(), key, func(dblock.Status) error { return enough }))
	require.PanicsWithValue(t, "boom", func() {
		_ = f.locks.EachStatus(t.Context(), key, func(dblock.Status) error { panic("boom") })
	})
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, f.locks.EachStatus(ctx, key, func(dblock.Status) error { cancel(); return nil }), context.Canceled)
}

func TestEachIsNotRepeatedOnceRowsHaveCome(t *testing.T) {
	f := setUp(t)
	f.longList()
	proxy, locks := f.proxied()
	rows, asked := 0, 0
	require.Error(t, locks.EachStatus(t.Context(), key, func(dblock.Status) error {
		if rows++; rows == 1 {
			proxy.SetDown(true)
			proxy.SetDown(false)
			proxy.SetRule(func([]byte) testdb.Fault { return testdb.LoseRequest })
			asked = proxy.Requests()
		}
		return nil
	}))
	require.Equal(t, asked, proxy.Requests())
}

func TestEachIsNotCutForASlowCaller(t *testing.T) {
	f := setUpSerial(t)
	f.longList()
	usual := wire.Streaming
	defer func() { wire.Streaming = usual }()
	wire.Streaming.Timeout = 2 * time.Second
	rows, enough := 0, errors.New("enough")
	require.Equal(t, enough, f.locks.EachStatus(t.Context(), key, func(dblock.Status) error {
		if rows++; rows == 1 {
			time.Sleep(5 * wire.Streaming.Timeout / 2)
		} else if rows == 1000 {
			return enough
		}
		return nil
	}))
}

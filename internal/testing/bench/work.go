package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// An operation is what a client does over and over: mostly, one lock and its
// unlock. It fails if it does not get the answer that it is meant to measure.
type operation func(ctx context.Context, lock string) error

type preparation func(s *site, locks int) (operation, error)

type work struct {
	name string
	// locks is how many locks the clients share out and go round. 0 gives each client one.
	locks   int
	prepare preparation
}

const (
	floor       = "floor: two bare UPDATEs"
	lease       = "dblock: Acquire, Release"
	shedLock    = "ShedLock's statements"
	refused     = "dblock: refused"
	bareRefused = "bare UPDATE: refused"
	classic     = "dblock: Lock, Unlock, 10,000 rows"
	classicOnly = "dblock: Lock, Unlock, 10,000 rows, sql/lock"
	oldRecipe   = "old recipe, 10,000 rows"
	fewRows     = "dblock: Acquire, Release, small table"
	manyRows    = "dblock: Acquire, Release, large table"
)

func allWork() []work {
	return []work{
		{floor, 0, prepareFloor},
		{lease, 0, withClient(acquireAndRelease)},
		{shedLock, 0, prepareShedLock},
		{"dblock: Do", 0, withClient(do)},
		{"dblock: DoTick, with history", 0, withClient(doRun)},
		{"GET_LOCK, RELEASE_LOCK", 0, prepareGetLock},
		{bareRefused, 0, prepareBareRefusal},
		{refused, 0, prepareRefusal},
		{classic, 10_000, withClient(lockAndUnlock)},
		{classicOnly, 10_000, prepareLockOnly},
		{oldRecipe, 10_000, prepareRecipe},
		{fewRows, 1_000, withClient(acquireAndRelease)},
		{manyRows, *tableSize, withClient(acquireAndRelease)},
	}
}

// smallTable is the number of rows for work in which each client keeps to one lock.
const smallTable = 100

// lockFor names the lock of a client's nth operation. No two clients share one.
func (w work) lockFor(client, clients, n int) string {
	if w.locks == 0 {
		return strconv.Itoa(client)
	}
	const stride = 7919 // a prime, so that the steps go all over the table and reach every row
	return strconv.Itoa(n*stride%(w.locks/clients)*clients + client)
}

func key(lock string) dblock.Key { return dblock.Key{Type: "bench", ID: lock} }

func withClient(use func(context.Context, *dblock.Client, dblock.Key) error) preparation {
	return func(s *site, rows int) (operation, error) {
		db, _, err := s.migrated(max(rows, smallTable))
		locks := dblock.New(db)
		return func(ctx context.Context, lock string) error { return use(ctx, locks, key(lock)) }, err
	}
}

func acquireAndRelease(ctx context.Context, locks *dblock.Client, key dblock.Key) error {
	lease, err := locks.Acquire(ctx, key)
	if err != nil {
		return err
	}
	return lease.Release(ctx)
}

func nothing(context.Context, *dblock.Lease) error { return nil }

func do(ctx context.Context, locks *dblock.Client, key dblock.Key) error {
	return locks.Do(ctx, key, nothing)
}

func doRun(ctx context.Context, locks *dblock.Client, key dblock.Key) error {
	return locks.DoTick(ctx, key, time.Time{}, nothing)
}

func lockAndUnlock(ctx context.Context, locks *dblock.Client, key dblock.Key) error {
	lock, err := locks.Lock(ctx, key, time.Minute)
	if err != nil {
		return err
	}
	return lock.Unlock(ctx)
}

func prepareLockOnly(s *site, rows int) (operation, error) {
	db, err := s.lockOnly(rows)
	locks := dblock.New(db)
	return func(ctx context.Context, lock string) error { return lockAndUnlock(ctx, locks, key(lock)) }, err
}

func prepareRefusal(s *site, _ int) (operation, error) {
	db, _, err := s.migrated(smallTable)
	if err != nil {
		return nil, err
	}
	locks := dblock.New(db)
	_, err = locks.Acquire(context.Background(), key("0"), dblock.WithTTL(24*time.Hour))
	return func(ctx context.Context, _ string) error {
		if _, err := locks.Acquire(ctx, key("0")); !errors.Is(err, dblock.ErrHeld) {
			return errors.Join(fmt.Errorf("%q was not refused", key("0")), err)
		}
		return nil
	}, err
}

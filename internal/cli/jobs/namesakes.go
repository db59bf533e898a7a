package jobs

import (
	"context"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// JobNamesakes lists the jobs of other types that have the key's ID, if no job has the key.
func (s *Store) JobNamesakes(ctx context.Context, key dblock.Key) []dblock.Key {
	return namesakes(ctx, key, s.Jobs, func(j Job) dblock.Key { return j.Key })
}

// LockNamesakes is [Store.JobNamesakes] among all locks.
func (s *Store) LockNamesakes(ctx context.Context, key dblock.Key) []dblock.Key {
	return namesakes(ctx, key, s.locks.EachStatus, func(lock dblock.Status) dblock.Key { return lock.Key })
}

// namesakes finds none if it cannot ask, since they are only a suggestion.
func namesakes[T any](
	ctx context.Context, key dblock.Key, each func(context.Context, dblock.Key, func(T) error) error, keyOf func(T) dblock.Key,
) (found []dblock.Key) {
	collect := func(item T) error {
		found = append(found, keyOf(item))
		return nil
	}
	if key.ID == "" || each(ctx, key, collect) != nil || len(found) > 0 {
		return nil
	}
	_ = each(ctx, dblock.Key{ID: key.ID}, collect)
	return found
}

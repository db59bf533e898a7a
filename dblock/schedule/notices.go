package schedule

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// maxNotices is how many may wait for one job.
const maxNotices = 100

// notices keeps the logger and the observer from holding anything up. Each job that has any waiting has a goroutine for them.
type notices struct {
	mu      sync.Mutex
	waiting map[dblock.Key]*queue
}

type queue struct {
	notices []func()
	dropped int
}

// add has notice called after the job's earlier ones. If there are none, it returns a channel that is closed then, and otherwise nil.
func (ns *notices) add(log *slog.Logger, key dblock.Key, notice func()) <-chan struct{} {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	switch q := ns.waiting[key]; {
	case q == nil:
		ns.waiting[key] = &queue{}
	case len(q.notices) < maxNotices:
		q.notices = append(q.notices, notice)
		return nil
	default:
		q.dropped++
		return nil
	}
	done := make(chan struct{})
	go func() {
		notice()
		close(done)
		for next := ns.next(log, key); next != nil; next = ns.next(log, key) {
			next()
		}
	}()
	return done
}

// next takes the job's next notice. The caller stops if it is nil.
func (ns *notices) next(log *slog.Logger, key dblock.Key) (notice func()) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	switch q := ns.waiting[key]; {
	case q.dropped > 0:
		dropped := q.dropped
		q.dropped = 0
		return func() {
			log.Warn("events were dropped, since the logger or the observer is slow", "job", key.String(), "count", dropped)
		}
	case len(q.notices) > 0:
		notice, q.notices = q.notices[0], q.notices[1:]
		return notice
	}
	delete(ns.waiting, key)
	return nil
}

// flush waits until none is left, or ctx ends.
func (ns *notices) flush(ctx context.Context) {
	for left := 1; left > 0 && wire.Sleep(ctx, time.Millisecond); {
		ns.mu.Lock()
		left = len(ns.waiting)
		ns.mu.Unlock()
	}
}

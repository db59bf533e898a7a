package schedule

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/timeline"
)

const (
	defaultShutdownTimeout = 30 * time.Second
	// stopTime is how long cancelled jobs get to return and be recorded.
	stopTime = 5 * time.Second
)

// Run runs the jobs until ctx ends, and can be called once. It outlives
// outages, but does not start on a database that has not been migrated
// ([dblock.ErrNotInstalled]) or a pool of one connection ([dblock.ErrInvalid]).
// It keeps one of the pool's connections for its reports and renewals.
//
// When ctx ends, running jobs get ShutdownTimeout to finish, and Run returns
// nil. Otherwise their contexts are cancelled, and it returns [ErrShutdown]
// when they have returned, or five seconds later.
func (s *Scheduler) Run(ctx context.Context) error {
	if err := s.checkSetup(); err != nil {
		return err
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	work, cancelWork := context.WithCancelCause(life)
	defer cancelWork(nil)
	n := newNode(s, ctx, work, life)
	if !s.node.CompareAndSwap(nil, n) {
		return fmt.Errorf("%w: the scheduler has already been run", dblock.ErrInvalid)
	}
	defer bridge.Pool(s.locks).Reserve(ctx, timeline.Of(dblock.DefaultTTL))()

	if joined, err := n.join(); !joined {
		return err
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	defer end()
	loops.Go(n.keepReporting)
	loops.Go(n.loop)
	<-ctx.Done()

	var leaving sync.WaitGroup
	leaving.Go(n.leave)
	n.await(cmp.Or(s.options.ShutdownTimeout, defaultShutdownTimeout), func() bool { return n.running == 0 })
	cancelWork(ErrShutdown)
	// A claim that is under way gets that time too, so that its grants can be handed back.
	n.await(stopTime, func() bool { return n.running == 0 && n.working == 0 })
	leaving.Wait()
	return n.left()
}

// checkSetup refuses now what would otherwise fail at every tick, the first of which may be a day away.
func (s *Scheduler) checkSetup() error {
	switch {
	case utf8.RuneCountInString(s.options.Owner) > 255:
		return fmt.Errorf("%w: the scheduler's Owner is too long: give at most 255 characters", dblock.ErrInvalid)
	case s.options.MaxJobs < 0:
		return fmt.Errorf("%w: the scheduler's MaxJobs is %d: give 1 or more, or 0 for no limit", dblock.ErrInvalid, s.options.MaxJobs)
	}
	return bridge.Pool(s.locks).CheckSize()
}

// await returns when done, which is called with the node locked, or after limit.
func (n *node) await(limit time.Duration, done func() bool) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		n.mu.Lock()
		finished := done()
		n.mu.Unlock()
		if finished {
			return
		}
	}
}

// left is Run's result. It corrects the count of runs that the node's first farewell gave.
func (n *node) left() error {
	n.mu.Lock()
	cutShort, changed := n.running > 0 || n.cutShort, n.running != n.reportedRunning
	n.mu.Unlock()
	if changed {
		n.leave()
	}
	if cutShort {
		return ErrShutdown
	}
	return nil
}

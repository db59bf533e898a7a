package schedule

import (
	"cmp"
	"context"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/timeline"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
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
// when they have returned, or five seconds later. Events that are yet to be
// logged or observed are waited for within the same limits.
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
	defer n.calls.Wait()
	defer end()

	if n.loop(ctx, func() bool { return n.result != nil }); n.result != nil {
		return n.result
	}
	n.reporting.by(time.Now())
	finishing, cancel := context.WithTimeout(life, cmp.Or(s.options.ShutdownTimeout, defaultShutdownTimeout))
	defer cancel()
	n.loop(finishing, func() bool { return len(n.running) == 0 })
	cancelWork(ErrShutdown)

	// Steps that are under way get that time too, so that their grants are handed back and their skips reported.
	stopping, cancel := context.WithTimeout(life, stopTime)
	defer cancel()
	n.loop(stopping, func() bool { return len(n.running)+n.batches()+len(n.blocked) == 0 })
	if len(n.running) > 0 {
		n.result = ErrShutdown
	}
	n.leave()
	s.notices.flush(finishing)
	s.notices.flush(stopping)
	return n.result
}

// leave makes the node's last report. Failing is no harm: the others find out by its silence.
func (n *node) leave() {
	ctx, cancel := context.WithTimeout(n.life, wire.Moment)
	defer cancel()
	_, _ = n.member.Report(ctx, n.status())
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

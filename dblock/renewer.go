package dblock

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A renewer renews a lease while its job runs. Until the first renewal is due, it is only a timer.
type renewer struct {
	lease     *Lease
	cancelJob context.CancelCauseFunc
	// stopRenewing returns once no more renewals will be sent.
	stopRenewing func()
	// lost is why the job was cancelled, if it was for the loss of its lease.
	lost atomic.Pointer[error]
}

// start renews until stopRenewing. A job that was cancelled still needs its lease until it returns.
func (r *renewer) start(ctx context.Context, due time.Duration) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	timer := time.AfterFunc(due, func() {
		defer close(done)
		r.run(ctx)
	})
	r.stopRenewing = func() {
		if cancel(); timer.Stop() {
			close(done)
		}
		<-done
	}
}

func (r *renewer) lose(err error) {
	r.lost.CompareAndSwap(nil, &err)
	r.cancelJob(err)
}

// run goes on past the deadline: a job that is slow to stop keeps the lock if nobody has taken it.
func (r *renewer) run(ctx context.Context) {
	l, t := r.lease, r.lease.timeline()
	left := func() time.Duration { return time.Until(l.Deadline()) }
	var failure error
	for {
		limit := left() - t.CancelLeft()
		if limit <= 0 {
			err := fmt.Errorf("%w: %q could not be renewed in time", ErrLost, l.key)
			if failure != nil {
				err = fmt.Errorf("%w: %w", err, failure)
			}
			r.lose(err)
			limit = maxDuration
		}
		// A call returns when its context ends, whatever its connection does.
		limited, cancel := context.WithTimeout(ctx, limit)
		endTurn := l.takeTurn(limited)
		failure = l.renew(limited, 0)
		endTurn()
		cancel()
		if errors.Is(failure, ErrLost) {
			return
		}
		pause := max(left()-t.RenewLeft(), t.MinPause())
		if r.lost.Load() == nil {
			pause = min(pause, left()-t.CancelLeft())
		}
		if !wire.Sleep(ctx, pause) {
			return
		}
	}
}

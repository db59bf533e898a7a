package wire

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Jitter returns a time from half of d to d.
func Jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2+1) }

// WithGrace returns a context that ends after timeout, or a [Moment] after parent does.
func WithGrace(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), timeout)
	stop := context.AfterFunc(parent, func() {
		Sleep(ctx, Moment)
		cancel()
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

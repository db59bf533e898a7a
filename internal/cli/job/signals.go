package job

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// Interrupted is the cause of a context that a signal has ended.
type Interrupted struct{ syscall.Signal }

func (i Interrupted) Error() string { return "stopped by a signal: " + i.String() }

// catchSignals keeps dblock alive to release the lock, until stop is called. Signals that were ignored stay so.
func catchSignals() (_ context.Context, stop func()) {
	// Otherwise a message to a closed pipe would end dblock while it holds the lock.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, cancel := context.WithCancelCause(context.Background())
	caught := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	go func() { cancel(Interrupted{(<-caught).(syscall.Signal)}) }()
	return ctx, func() { signal.Stop(caught) }
}

package job

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Interrupted is the cause of a context that a signal has ended.
type Interrupted struct{ syscall.Signal }

func (i Interrupted) Error() string { return "stopped by a signal: " + i.String() }

// catchSignals keeps dblock alive to release the lock. Signals that were ignored stay so.
func catchSignals() context.Context {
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
	return ctx
}

// Die ends dblock by the signal, since a shell carries on with its script after
// a mere exit status. It returns one where that cannot be done: in PID 1, on
// Windows, and for SIGQUIT, on which Go would print its stacks.
func (i Interrupted) Die() int {
	if self, err := os.FindProcess(os.Getpid()); err == nil && self.Pid != 1 && i.Signal != syscall.SIGQUIT {
		signal.Reset(i.Signal)
		if self.Signal(i.Signal) == nil {
			time.Sleep(time.Second) // another thread may be the one to get it
		}
	}
	return 128 + int(i.Signal)
}

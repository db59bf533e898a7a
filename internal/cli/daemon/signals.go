package daemon

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
)

// abortTime is how long jobs get to end and be recorded after a second signal.
const abortTime = 5 * time.Second

func awaitReload() <-chan os.Signal {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	// A reader of the log that goes away must not end the daemon. Ignoring the signal would pass that on to jobs.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return reload
}

// awaitShutdown returns contexts that end at the first and the second signal to stop.
func awaitShutdown(log *slog.Logger) (first, second context.Context) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	first, endFirst := context.WithCancel(context.Background())
	second, endSecond := context.WithCancel(context.Background())
	go func() {
		log.Info("shutting down", "signal", (<-signals).String())
		endFirst()
		<-signals
		endSecond()
		time.Sleep(abortTime)
		os.Exit(job.ExitFailure) // each job's watcher kills it
	}()
	return first, second
}

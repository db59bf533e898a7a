package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

// manner is how a command in the foreground is reported.
type manner struct {
	refusedStatus uint8
	verbose       bool
}

// runOnce runs a command in the foreground, and turns its outcome into dblock's exit.
func (a *app) runOnce(once job.Once, m manner) error {
	once.Warn, once.Report = sayOrGoOn, func(string, ...any) {}
	if m.verbose {
		once.Report = sayOrGoOn
	}
	exit, err := once.Run(a.Flags)

	_, refused := errors.AsType[*dblock.Refusal](err)
	_, failed := errors.AsType[job.ExitError](err)
	_, onlyFailed := err.(job.ExitError) //nolint:errorlint // wrapped, it has something of dblock's with it
	stopped, signalled := errors.AsType[job.Interrupted](err)
	switch {
	case errors.Is(err, dblock.ErrLost):
		return err
	case signalled:
		process.Die(stopped.Signal)
	case errors.Is(err, dblock.ErrExhausted):
		return exitError{1, fmt.Errorf("%w: it is exhausted; a higher --attempts runs it again", err)}
	case refused && (m.verbose || once.Rerun || term.IsTerminal(int(os.Stderr.Fd()))):
		return exitError{int(m.refusedStatus), err}
	case refused: // cron would mail any noise
		return exitError{status: int(m.refusedStatus)}
	case errors.Is(err, job.ErrTimeout):
		return exitError{exitTimeout, err}
	case errors.Is(err, process.ErrNotFound):
		return exitError{exitNotFound, err}
	case errors.Is(err, process.ErrNotExecutable):
		return exitError{exitNotExecutable, err}
	case errors.Is(err, dblock.ErrCancelled) && exit.Code != 0:
		return exitError{exit.Code, err}
	case err != nil && !failed:
		return err
	case err != nil && !onlyFailed:
		say("%v", err)
	}
	exit.Mirror()
	return nil
}

// sayOrGoOn is say for while the lock may be held, which a reader that is stuck must not prolong.
func sayOrGoOn(format string, args ...any) {
	said := make(chan struct{})
	go func() {
		defer close(said)
		say(format, args...)
	}()
	select {
	case <-said:
	case <-time.After(time.Second):
	}
}

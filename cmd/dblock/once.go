package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/mattn/go-isatty"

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
	once.Warn, once.Report = say, func(string, ...any) {}
	if m.verbose {
		once.Report = say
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
		return exitError{status: stopped.Die()}
	case errors.Is(err, dblock.ErrExhausted):
		return exitError{1, fmt.Errorf("%w: it is exhausted; a higher --attempts runs it again", err)}
	case refused && (m.verbose || once.Rerun || isTerminal(os.Stderr)):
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

func isTerminal(file *os.File) bool { return isatty.IsTerminal(file.Fd()) }

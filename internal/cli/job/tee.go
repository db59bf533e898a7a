package job

import (
	"context"
	"errors"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

// runRecorded runs a command, passes its output on, and records the end of that if it fails. The output
// is data, as for a pager or a pipeline, so its reader is waited for unless the command is stopped.
func (f *foreground) runRecorded(ctx context.Context, lease *dblock.Lease, command Command) (process.Exit, error) {
	running, stopped := context.WithCancel(ctx)
	defer stopped()
	defer context.AfterFunc(f.signals, stopped)()
	if command.Timeout > 0 {
		defer time.AfterFunc(command.Timeout, stopped).Stop()
	}
	var tail Tail
	stdout, stderr := Outlets()
	command.Stdout = &tee{running, stdout, &tail}
	if command.Stderr = command.Stdout; stderr != stdout {
		command.Stderr = &tee{running, stderr, &tail}
	}

	exit, err := command.Run(ctx, lease)
	// The user sees the output, so it goes only into the history's copy of the error.
	End(ctx, lease, WithOutput(err, tail.Lines(), true))

	// The lock is free now, so the last of the output may take any time.
	_, failedByItself := errors.AsType[ExitError](err)
	for _, outlet := range []*Outlet{stdout, stderr} {
		if err == nil || failedByItself {
			outlet.await(f.signals, 0, forever)
		}
		outlet.Flush()
	}
	return exit, err
}

// A tee is one stream of the command. It waits for the reader until ctx ends.
type tee struct {
	ctx  context.Context
	to   *Outlet
	tail *Tail
}

func (t *tee) Write(p []byte) (int, error) {
	t.tail.Add(p)
	t.to.await(t.ctx, 0, forever)
	t.to.Send(p)
	return len(p), nil
}

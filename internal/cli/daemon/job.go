package daemon

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

// killAfter is short enough for a job that is stopped at shutdown to be recorded.
const killAfter = 3 * time.Second

// Command is how a crontab's job is run: as under cron, in its shell and its home folder.
func Command(entry crontab.Job) job.Command {
	home := os.Getenv("HOME")
	if info, err := os.Stat(home); err != nil || !info.IsDir() {
		home = "" // service accounts often have none
	}
	for _, variable := range entry.Env {
		if value, ok := strings.CutPrefix(variable, "HOME="); ok {
			home = value // if it is missing the job fails, rather than work in another folder
		}
	}
	env := append([]string{"SHELL=" + entry.Shell}, entry.Env...)
	return job.Command{
		Spec: process.Spec{Args: process.Shell(entry.Shell, entry.Command), Env: env, Dir: home, Stdin: strings.NewReader(entry.Stdin)},
		TTL:  cmp.Or(entry.TTL, dblock.DefaultTTL), Timeout: entry.Timeout, Grace: killAfter,
	}
}

// failure is a run's error, with the end of its output for the hook.
type failure struct {
	error
	tail []byte
}

func (f failure) Unwrap() error { return f.error }

func (d *daemon) job(job crontab.Job) func(context.Context, *dblock.Lease) error {
	return func(ctx context.Context, lease *dblock.Lease) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(d.abort, func() { cancel(schedule.ErrShutdown) })()
		command, printing := Command(job), ctx
		if job.Timeout > 0 {
			var stop context.CancelFunc
			printing, stop = context.WithTimeout(ctx, job.Timeout)
			defer stop()
		}
		capture := d.capture(printing, lease.Key().String(), &command.Spec)
		_, err := command.Run(ctx, lease)
		if tail := capture(); err != nil {
			return failure{err, tail}
		}
		return nil
	}
}

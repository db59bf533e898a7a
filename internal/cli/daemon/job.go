package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
	"github.com/mysqldblock/mysql-dblock/internal/lockname"
)

// killAfter is short enough for a job that is stopped at shutdown to be recorded.
const killAfter = 3 * time.Second

// command is how a crontab's job is run: as under cron, in its shell and its home folder.
func command(entry crontab.Job) job.Command {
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

func (d *daemon) job(entry crontab.Job) func(context.Context, *dblock.Lease) error {
	return func(ctx context.Context, lease *dblock.Lease) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(d.abort, func() { cancel(schedule.ErrShutdown) })()
		run := command(entry)
		capture := d.capture(lease.Key().String(), &run.Spec)
		_, err := run.Run(ctx, lease)
		err = job.WithOutput(err, capture(), d.RecordOutput)
		job.End(ctx, lease, err)
		return err
	}
}

// Once is the crontab's job of this name, to be triggered in the foreground.
func (c Config) Once(file *crontab.File, name string) (job.Once, error) {
	if c.Crontab.Type != "" && !strings.Contains(name, "/") {
		name = c.Crontab.Type + "/" + name
	}
	key, err := dblock.ParseKey(name)
	if err != nil {
		return job.Once{}, err
	}
	for _, entry := range file.Jobs {
		if lockname.Fold(entry.Type, entry.ID) == lockname.Fold(key.Type, key.ID) {
			return job.Once{
				Key: dblock.Key{Type: entry.Type, ID: entry.ID}, Command: command(entry),
				Triggered: true, Attempts: 1, Owner: c.Owner, RecordOutput: c.RecordOutput,
			}, nil
		}
	}
	return job.Once{}, fmt.Errorf("the crontab has no job %q: --check lists the names", key)
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
)

func (a *app) triggerCommand() *cobra.Command {
	var tick timeFlag
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "trigger NAME",
		Short: "Have a live node run a job now, or run a tick once more",
		Long: `Have a live node run a job once, as soon as its lock is free. The run has no
tick, unless --tick names one that failed, was abandoned or was skipped.

The exit status is 1 if the job is paused, if no live node has it, or if the
tick may not run again. With --wait it is 0 only if the run succeeded.`,
		Example: "  dblock trigger backup --wait\n  dblock trigger backup --tick 2027-03-01T02:00:00Z",
		RunE: a.onLocks(parseName, func(ctx context.Context, locks *dblock.Client, key dblock.Key) error {
			store := jobs.New(locks)
			ticket, err := store.Trigger(ctx, key, tick.Time)
			if err := announce(err, "triggered %q\n", key); err != nil || wait == 0 {
				return err
			}
			limited, cancel := context.WithTimeout(ctx, wait)
			defer cancel()
			switch run, err := store.Await(limited, ticket); {
			case err != nil && limited.Err() != nil:
				return exitError{1, fmt.Errorf("the run of %q has not ended after %v: the trigger stands", key, wait)}
			case err != nil:
				return err
			case run.Outcome != dblock.Succeeded:
				return exitError{1, errors.New(strings.TrimSuffix(fmt.Sprintf("%q %s on %s: %s", key, run.Outcome, run.Owner, run.Detail), ": "))}
			default:
				return announce(nil, "%q succeeded on %s\n", key, plain.Text(run.Owner))
			}
		}),
	}
	cmd.Flags().Var(&tick, "tick", "run this tick once more: RFC 3339, or epoch milliseconds")
	cmd.Flags().Var(durationFlag{&wait}, "wait", "wait for the run to end, for at most this long")
	cmd.Flags().Lookup("wait").NoOptDefVal = "forever"
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel NAME",
		Short: "Have a job's holder stop its run",
		Long: `Have a job's holder stop its run. The lock is kept until the job has stopped, and
its tick is not retried. The exit status is 1 if the job is not running.`,
		Example: "  dblock cancel backup",
		RunE: a.onLocks(parseName, func(ctx context.Context, locks *dblock.Client, key dblock.Key) error {
			return announce(jobs.New(locks).Cancel(ctx, key, whoAmI()), "asked the holder of %q to stop\n", key)
		}),
	}
}

// whoAmI is USER@HOST. A container's account often has only a number.
func whoAmI() string {
	name := strconv.Itoa(os.Getuid())
	if self, err := user.Current(); err == nil {
		name = self.Username
	}
	host, _ := os.Hostname() // the user is still worth having
	return fmt.Sprintf("%.100s@%.100s", name, host)
}

func (a *app) forgetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "forget {NAME | TYPE/}",
		Short: "Take a retired job off the list of jobs",
		Long: `Take a retired job off the list of jobs, so that it is not reported as overdue. Its
lock and its history stay. The exit status is 1 if a live node still has the job.`,
		Example: "  dblock forget backup\n  dblock forget report/",
		RunE: a.onLocks(parseNameOrType, func(ctx context.Context, locks *dblock.Client, match dblock.Key) error {
			forgotten, err := jobs.New(locks).Forget(ctx, match)
			if err == nil && forgotten == 0 {
				defer sayNone("job", match)
			}
			return announce(err, "jobs forgotten: %d\n", forgotten)
		}),
	}
}

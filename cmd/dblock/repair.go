package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
	"github.com/mysqldblock/mysql-dblock/internal/cli/show"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

// onJob is onLocks for a repair of one job. A refusal suggests another job, if the name is of none.
func (a *app) onJob(work func(context.Context, *jobs.Store, dblock.Key) error) func(*cobra.Command, []string) error {
	return a.onLocks(parseName, func(ctx context.Context, locks *dblock.Client, key dblock.Key) error {
		store := jobs.New(locks)
		err := work(ctx, store, key)
		if _, refused := errors.AsType[fleet.Refusal](err); refused {
			return fmt.Errorf("%w%s", err, suggest(store.JobNamesakes(ctx, key)))
		}
		return err
	})
}

func (a *app) triggerCommand() *cobra.Command {
	var tick tickFlag
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "trigger NAME",
		Short: "Have a live node run a job now, or run a tick once more",
		Long: `Have a live node run a job once, as soon as its lock is free. That is an extra
run, which makes up for no tick. To run a tick that failed, was abandoned or was
skipped, give its time with --tick, or --tick last for the latest of them.

The exit status is 1 if the job is paused or stuck, if no live node has it, or
if the tick may not run again. With --wait it is 0 only if the run succeeded.`,
		Example: "  dblock trigger backup --tick last --wait\n  dblock trigger backup --tick 2027-03-01T02:00:00Z\n  dblock trigger backup",
	}
	cmd.RunE = a.onJob(func(ctx context.Context, store *jobs.Store, key dblock.Key) error {
		ticket, err := trigger(ctx, store, key, tick)
		if err != nil || !cmd.Flags().Changed("wait") {
			return err
		}
		owner, err := store.AwaitSuccess(ctx, ticket, wait)
		return announce(err, "%q succeeded on %s\n", key, plain.Text(owner))
	})
	cmd.Flags().Var(&tick, "tick", `run this tick once more: RFC 3339, epoch milliseconds, or "last"`)
	cmd.Flags().Var(durationFlag{&wait}, "wait", "wait for the run to end, for at most this long")
	cmd.Flags().Lookup("wait").NoOptDefVal = "forever"
	return cmd
}

// trigger asks for the run, and says which tick "last" stood for, or which one an extra run leaves undone.
func trigger(ctx context.Context, store *jobs.Store, key dblock.Key, tick tickFlag) (jobs.Ticket, error) {
	if tick.Last {
		last, outcome, err := store.LastUnfinished(ctx, key)
		if err != nil {
			return jobs.Ticket{}, err
		}
		ticket, err := store.Trigger(ctx, key, show.Local(last))
		return ticket, announce(err, "triggered %q for its %s tick %s\n", key, outcome, show.Time(last))
	}
	ticket, err := store.Trigger(ctx, key, show.Local(tick.Time))
	if err := announce(err, "triggered %q\n", key); err != nil || !tick.IsZero() {
		return ticket, err
	}
	if last, outcome, err := store.LastUnfinished(ctx, key); err == nil {
		say("note: this extra run does not make up for the %s tick %s: to run that, give --tick last", outcome, show.Time(last))
	}
	return ticket, nil
}

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel NAME",
		Short: "Have a job's holder stop its run",
		Long: `Have a job's holder stop its run. The lock is kept until the job has stopped, and
its tick is not retried. The exit status is 1 if the job is not running.`,
		Example: "  dblock cancel backup",
		RunE: a.onJob(func(ctx context.Context, store *jobs.Store, key dblock.Key) error {
			return announce(store.Cancel(ctx, key, whoAmI()), "asked the holder of %q to stop\n", key)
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
			store := jobs.New(locks)
			forgotten, err := store.Forget(ctx, match)
			if err == nil && forgotten == 0 {
				defer sayNone("job", match, store.JobNamesakes(ctx, match))
			}
			return announce(err, "jobs forgotten: %d\n", forgotten)
		}),
	}
}

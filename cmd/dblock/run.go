package main

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

const (
	defaultKillAfter  = 10 * time.Second
	recordOutputUsage = "keep the end of a failed command's output in its history"
)

type runFlags struct {
	job.Once
	manner
	line, onLost, schedule string
	zone                   zoneFlag
	tick                   tickFlag
}

func (a *app) runCommand() *cobra.Command {
	f := runFlags{Once: job.Once{Attempts: 1, Command: job.Command{TTL: dblock.DefaultTTL, Grace: defaultKillAfter}}}
	cmd := &cobra.Command{
		Use:   "run NAME [flags] {-- COMMAND [ARG...] | -c 'SHELL LINE'}",
		Short: "Run a command if this host gets the lock",
		Long: `Run a command if this host gets the lock, renew the lock meanwhile, and release it.
The run is recorded in the lock's history.

If the lock is held or paused, or the tick has succeeded, nothing runs, and only
a terminal is told why. Otherwise the exit status is the command's, or 124 for a
timeout, 125 for a lost lock or another failure of dblock's, 126 or 127 for a
command that cannot be run or found, and 1 for a tick that has not succeeded
and may not run.

The command gets DBLOCK_TYPE, DBLOCK_ID, DBLOCK_TOKEN, DBLOCK_TICK and DBLOCK_ATTEMPT.`,
		Example: `  dblock run report/daily -- ./report.sh --all
  dblock run --wait 10m deploy -- ./deploy.sh
  dblock run backup --tick 2027-03-01T02:00:00Z --rerun -- backup.sh

  # In every host's crontab. Outside -c, the redirection would happen on each of them.
  0 2 * * * dblock run --schedule '0 2 * * *' --zone Europe/Berlin backup -c 'backup.sh > /srv/backup.log'`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.complete(cmd, args); err != nil {
				return err
			}
			return a.runOnce(f.Once, f.manner)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.line, "command", "c", "", "run `LINE` in /bin/sh (on Windows, cmd.exe)")
	flags.Var(durationFlag{&f.Command.TTL}, "ttl", "how long the lock outlasts a crash of this host")
	flags.Var(durationFlag{&f.Wait}, "wait", "wait for the lock, for at most this long")
	flags.Lookup("wait").NoOptDefVal = "forever"
	flags.Var(durationFlag{&f.MinHold}, "min-hold", "keep the lock until this long after it was granted")
	flags.Var(durationFlag{&f.Command.Timeout}, "timeout", "stop the command after this long")
	flags.Var(durationFlag{&f.Command.Grace}, "kill-after", "the time from SIGTERM to SIGKILL, when dblock stops the command")
	flags.StringVar(&f.onLost, "on-lost", "stop", "what the command does if the lock is lost: `stop|continue`")
	flags.StringVar(&f.schedule, "schedule", "", "run once for the current tick of the cron expression `EXPR`")
	flags.Var(&f.zone, "zone", "the zone of --schedule; needed unless the host is on UTC")
	flags.Var(&f.tick, "tick", "run once for this tick: RFC 3339, epoch milliseconds, or with --rerun \"last\"")
	flags.BoolVar(&f.Rerun, "rerun", false, "run --tick once more, if it failed, was abandoned or was skipped")
	flags.Var(countFlag{&f.Attempts, 1, math.MaxInt32}, "attempts", "let a tick that failed be run up to `N` times in all")
	flags.StringVar(&f.Owner, "owner", "", "the `LABEL` for status and history (default HOST:PID)")
	flags.BoolVar(&f.RecordOutput, "record-output", false, recordOutputUsage)
	flags.Uint8Var(&f.refusedStatus, "held-exit-code", 0, "exit with status `N` when refused")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "say on standard error what happened, and why")
	_ = cmd.RegisterFlagCompletionFunc("on-lost", cobra.FixedCompletions([]string{"stop", "continue"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// complete checks the arguments, and fills in what they say.
func (f *runFlags) complete(cmd *cobra.Command, args []string) (err error) {
	given := cmd.Flags().Changed
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) == 0 || dash == 0:
		return errors.New("run needs the lock's name: dblock run NAME -- COMMAND")
	case f.Wait == forever && (dash > 1 || (given("command") && dash < 0 && len(args) > 1)):
		return errors.New("run needs one name, and --wait a number with a unit if any, such as 90s, 15m or 2h")
	case given("command") && len(args) > 1:
		return errors.New("give the command after -- or as one quoted line after -c, not both")
	case f.line != "":
		f.Command.Args = process.Shell("", f.line)
	case dash != 1 || len(args) == 1:
		return errors.New("run needs one name and then a command: dblock run NAME -- COMMAND, or dblock run NAME -c 'SHELL LINE'")
	default:
		f.Command.Args = args[1:]
	}
	if f.Key, err = dblock.ParseKey(args[0]); err != nil {
		return err
	}
	f.Command.OutliveLease, f.Tick, f.LastTick = f.onLost == "continue", f.tick.Time, f.tick.Last
	switch {
	case f.onLost != "stop" && f.onLost != "continue":
		return fmt.Errorf("--on-lost is %q: give stop or continue", f.onLost)
	case given("schedule") && given("tick"):
		return errors.New("give --schedule or --tick, not both")
	case f.Rerun && !given("tick"):
		return errors.New("--rerun needs --tick, the tick to run once more")
	case f.LastTick && !f.Rerun:
		return errors.New("--tick last is the latest tick that failed, was abandoned or was skipped, and needs --rerun")
	case f.Rerun && given("attempts"):
		return errors.New("--rerun runs the tick once, so --attempts has no effect: leave it out")
	case given("zone") && !given("schedule"):
		return errors.New("--zone is the zone of --schedule, and needs it")
	case given("attempts") && !given("schedule") && !given("tick"):
		return errors.New("--attempts counts the runs of a tick, and needs --schedule or --tick")
	case !given("schedule"):
		return nil
	}
	f.Schedule, err = job.ParseSchedule(f.schedule, f.zone.Location)
	return err
}

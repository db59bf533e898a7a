package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
	"github.com/mysqldblock/mysql-dblock/internal/cli/daemon"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
)

type cronFlags struct {
	daemon.Config
	zone              zoneFlag
	runNow, logFormat string
}

func (a *app) cronCommand() *cobra.Command {
	f := cronFlags{Config: daemon.Config{ShutdownTimeout: 30 * time.Second}}
	cmd := &cobra.Command{
		Use:   "cron FILE",
		Short: "Run a crontab on every host, each job once for each tick",
		Long: `Run a crontab on every host, each job once for each tick.

A comment above a job names it and gives its settings:

  # dblock: name=backup timeout=2h attempts=3
  0 2 * * * /usr/local/bin/backup

The others are zone, ttl, retry-delay, max-late and missed (skip, latest or all).
SIGHUP reads the file again. SIGTERM lets running jobs finish, and a second one stops them.`,
		Example: `  dblock cron --check jobs.cron
  dblock cron --listen 127.0.0.1:9480 --on-failure 'mail -s "$DBLOCK_ID failed" ops' jobs.cron
  dblock cron --run backup jobs.cron`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.complete(cmd, args); err != nil {
				return err
			}
			if !f.Crontab.Check && !cmd.Flags().Changed("run") {
				return logFailure(f.Config, daemon.Run(f.Config, a.Flags))
			}
			file, err := f.Read()
			if err != nil {
				return err
			}
			for _, warning := range file.Warnings {
				say("warning: %s", warning)
			}
			if f.Crontab.Check {
				return printCrontab(file)
			}
			once, err := f.Once(file, f.runNow)
			if err != nil {
				return err
			}
			// Someone asked for this run, so a refusal is news.
			return a.runOnce(once, manner{refusedStatus: 1, verbose: true})
		},
	}
	flags := cmd.Flags()
	flags.Var(&f.zone, "zone", "the zone of jobs that have no CRON_TZ; needed unless the host is on UTC")
	flags.BoolVar(&f.Crontab.Check, "check", false, "print each job's settings and next fire times, without connecting")
	flags.BoolVar(&f.Crontab.System, "system", false, "read an account after each schedule, as in /etc/crontab; it must be dblock's own")
	flags.Var(textFlag{&f.Crontab.Type}, "type", "the `TYPE` of jobs that give none (default job)")
	flags.StringVar(&f.runNow, "run", "", "run the job `NAME` now, under its lock, and exit")
	flags.StringVar(&f.OnFailure, "on-failure", "", "run the shell line `CMD` after a failed run, with the end of its output as input")
	flags.StringVar(&f.Listen, "listen", "", "serve /healthz and /metrics on `HOST:PORT`")
	flags.StringVar(&f.logFormat, "log-format", "text", "the form of logs and output: `text|json`")
	flags.StringVar(&f.Owner, "owner", "", "the `LABEL` for status and history (default HOST:PID)")
	flags.Var(durationFlag{&f.ShutdownTimeout}, "shutdown-timeout", "how long running jobs may go on after SIGTERM")
	flags.Var(countFlag{&f.MaxJobs, 0, 1_000_000}, "max-jobs", "run at most `N` jobs at once on this host (default no limit)")
	a.MaxConnections = connect.DefaultMaxConnections
	flags.Var(countFlag{&a.MaxConnections, 2, connect.MostConnections}, "max-connections", "use at most `N` connections to the database")
	flags.BoolVar(&f.RecordOutput, "record-output", false, recordOutputUsage)
	cmd.MarkFlagsMutuallyExclusive("check", "run")
	return cmd
}

// complete checks the arguments, and fills in what they say.
func (f *cronFlags) complete(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) != 1:
		return errors.New("cron needs one crontab file")
	case f.logFormat != "text" && f.logFormat != "json":
		return fmt.Errorf("--log-format is %q: give text or json", f.logFormat)
	case utf8.RuneCountInString(f.Owner) > 255:
		return errors.New("--owner is too long: give at most 255 characters")
	}
	for _, name := range []string{"on-failure", "listen", "log-format", "shutdown-timeout", "max-jobs"} {
		if cmd.Flags().Changed("run") && cmd.Flags().Changed(name) {
			return fmt.Errorf("--run runs the job in the foreground, where --%s has no effect: leave it out", name)
		}
	}
	f.Path, f.Crontab.Zone, f.JSON = args[0], f.zone.Location, f.logFormat == "json"
	return nil
}

func printCrontab(file *crontab.File) error {
	for _, note := range file.Notes {
		say("note: %s", note)
	}
	out := bufio.NewWriter(os.Stdout)
	for _, job := range file.Jobs {
		where := job.Zone.String()
		if job.Account != "" {
			where += ", as " + job.Account
		}
		heading := fmt.Sprintf("%s/%s (line %d): %s in %s: %s", job.Type, job.ID, job.Line, job.Expr, where, job.Command)
		_, _ = fmt.Fprintf(out, "%s\n  %s\n", plain.Text(heading), formatSettings(job)) // Flush reports an error
		printTicks(out, "  ", job.Schedule, time.Now(), 3)
	}
	return out.Flush()
}

// formatSettings gives those that the job runs with, defaults too.
func formatSettings(job crontab.Job) string {
	length := func(d time.Duration) string {
		if d == 0 {
			return "none"
		}
		return durationFlag{&d}.String()
	}
	return fmt.Sprintf("ttl=%s timeout=%s attempts=%d retry-delay=%s missed=%s max-late=%s",
		length(cmp.Or(job.TTL, dblock.DefaultTTL)), length(job.Timeout), cmp.Or(job.Attempts, 1),
		length(job.RetryDelay), cmp.Or(job.Missed, string(schedule.MissedSkip)), length(job.MaxLate))
}

// logFailure keeps a JSON log all JSON, to its last line.
func logFailure(config daemon.Config, err error) error {
	if err == nil || !config.JSON {
		return err
	}
	config.Logger(os.Stderr).Error("cannot start", "error", connect.Redact(err.Error(), os.Args[1:]))
	return exitError{status: exitFailure}
}

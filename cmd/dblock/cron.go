package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
	"github.com/mysqldblock/mysql-dblock/internal/cli/daemon"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
)

func (a *app) cronCommand() *cobra.Command {
	config := daemon.Config{ShutdownTimeout: 30 * time.Second}
	var zone zoneFlag
	var runNow, logFormat string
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
			if len(args) != 1 {
				return errors.New("cron needs one crontab file")
			}
			if logFormat != "text" && logFormat != "json" {
				return fmt.Errorf("--log-format is %q: give text or json", logFormat)
			}
			if utf8.RuneCountInString(config.Owner) > 255 {
				return errors.New("--owner is too long: give at most 255 characters")
			}
			if config.MaxJobs < 0 {
				return fmt.Errorf("--max-jobs is %d: give 1 or more, or 0 for no limit", config.MaxJobs)
			}
			if a.MaxConnections < 2 {
				return fmt.Errorf("--max-connections is %d: give 2 or more, since one is kept for renewals", a.MaxConnections)
			}
			for _, name := range []string{"on-failure", "listen", "log-format", "shutdown-timeout", "max-jobs"} {
				if cmd.Flags().Changed("run") && cmd.Flags().Changed(name) {
					return fmt.Errorf("--run runs the job in the foreground, where --%s has no effect: leave it out", name)
				}
			}
			config.Path, config.Crontab.Zone, config.JSON = args[0], zone.Location, logFormat == "json"
			if !config.Crontab.Check && !cmd.Flags().Changed("run") {
				return logFailure(config, daemon.Run(config, a.Flags))
			}
			file, err := config.Read()
			if err != nil {
				return err
			}
			for _, warning := range file.Warnings {
				say("warning: %s", warning)
			}
			if config.Crontab.Check {
				return printCrontab(file)
			}
			if config.Crontab.Type != "" && !strings.Contains(runNow, "/") {
				runNow = config.Crontab.Type + "/" + runNow
			}
			key, err := dblock.ParseKey(runNow)
			if err != nil {
				return err
			}
			once, err := config.Once(file, key)
			if err != nil {
				return err
			}
			// Someone asked for this run, so a refusal is news.
			return a.runOnce(once, manner{refusedStatus: 1, verbose: true})
		},
	}
	flags := cmd.Flags()
	flags.Var(&zone, "zone", "the zone of jobs that have no CRON_TZ; needed unless the host is on UTC")
	flags.BoolVar(&config.Crontab.Check, "check", false, "print each job's next fire times, without connecting")
	flags.BoolVar(&config.Crontab.System, "system", false, "read an account after each schedule, as in /etc/crontab; it must be dblock's own")
	flags.Var(textFlag{&config.Crontab.Type}, "type", "the `TYPE` of jobs that give none (default job)")
	flags.StringVar(&runNow, "run", "", "run the job `NAME` now, under its lock, and exit")
	flags.StringVar(&config.OnFailure, "on-failure", "", "run the shell line `CMD` after a failed run, with the end of its output as input")
	flags.StringVar(&config.Listen, "listen", "", "serve /healthz and /metrics on `HOST:PORT`")
	flags.StringVar(&logFormat, "log-format", "text", "the form of logs and output: `text|json`")
	flags.StringVar(&config.Owner, "owner", "", "the `LABEL` for status and history (default HOST:PID)")
	flags.Var(durationFlag{&config.ShutdownTimeout}, "shutdown-timeout", "how long running jobs may go on after SIGTERM")
	flags.IntVar(&config.MaxJobs, "max-jobs", 0, "run at most `N` jobs at once on this host (default no limit)")
	flags.IntVar(&a.MaxConnections, "max-connections", connect.DefaultMaxConnections, "use at most `N` connections to the database")
	flags.BoolVar(&config.RecordOutput, "record-output", false, recordOutputUsage)
	cmd.MarkFlagsMutuallyExclusive("check", "run")
	return cmd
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
		_, _ = out.WriteString(plain.Text(heading) + "\n") // Flush reports an error
		printTicks(out, "  ", job.Schedule, time.Now(), 3)
	}
	return out.Flush()
}

// logFailure keeps a JSON log all JSON, to its last line.
func logFailure(config daemon.Config, err error) error {
	if err == nil || !config.JSON {
		return err
	}
	config.Logger().Error("cannot start", "error", connect.Redact(err.Error(), os.Args[1:]))
	return exitError{status: exitFailure}
}

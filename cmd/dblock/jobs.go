package main

import (
	"context"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/daemon"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
)

type jobJSON struct {
	Type          string          `json:"target_type"`
	ID            string          `json:"target_id"`
	Schedule      string          `json:"schedule"`
	Zone          string          `json:"zone"`
	State         string          `json:"state"`
	NextTickMS    *int64          `json:"next_tick_ms"`
	LastTickMS    *int64          `json:"last_tick_ms"`
	LastOutcome   *dblock.Outcome `json:"last_outcome"`
	LastSuccessMS *int64          `json:"last_success_ms"`
	Nodes         int             `json:"nodes"`
	Drift         bool            `json:"drift"`
	Stuck         bool            `json:"stuck"`
	NowMS         *int64          `json:"now_ms"`
}

func (a *app) jobsCommand() *cobra.Command {
	var asJSON, check bool
	var listen string
	cmd := &cobra.Command{
		Use:   "jobs [NAME | TYPE/]",
		Short: "Show each scheduled job: its state, its next tick and its last run",
		Long: `Show each scheduled job: its state, its next tick and its last run. It reads the
database alone, so it is right when every node is dead.

The state is the first that applies of paused, overdue (a tick has waited for
over a minute), skipped (the latest tick was), running, failed and ok.`,
		Example: "  dblock jobs\n  dblock jobs --check report/\n  dblock jobs --listen 127.0.0.1:9481",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if listen == "" {
				return a.onLocks(parseMatch, func(ctx context.Context, locks *dblock.Client, match dblock.Key) error {
					return printJobs(ctx, jobs.New(locks), match, asJSON, check)
				})(cmd, args)
			}
			match, err := parseMatch(args)
			if err != nil {
				return err
			}
			return daemon.Export(listen, match, a.Flags)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().BoolVar(&check, "check", false, "print only jobs that are overdue, skipped or failed, and exit 1 if there are any")
	cmd.Flags().Var(textFlag{&listen}, "listen", "serve the jobs as /metrics on `HOST:PORT`, until stopped")
	cmd.MarkFlagsMutuallyExclusive("listen", "json")
	cmd.MarkFlagsMutuallyExclusive("listen", "check")
	return cmd
}

func printJobs(ctx context.Context, store *jobs.Store, match dblock.Key, asJSON, check bool) error {
	var shown []jobs.Job
	found := false
	err := store.Jobs(ctx, match, func(j jobs.Job) error {
		if found = true; !check || j.State == jobs.StateOverdue || j.State == jobs.StateSkipped || j.State == jobs.StateFailed {
			shown = append(shown, j)
		}
		return nil
	})
	switch {
	case err != nil:
	case !asJSON && check && len(shown) == 0: // cron would mail a header
	case !asJSON && isTerminal(os.Stdout) && len(shown) > 0:
		err = printGlance(ctx, store, shown)
	default:
		_, err = jobListing.print(asJSON, all(shown))
	}
	switch {
	case err != nil:
	case !found && !asJSON && (!check || match != dblock.Key{}):
		sayNone("job", match, store.JobNamesakes(ctx, match))
	case check && len(shown) > 0:
		return exitError{status: 1}
	}
	return err
}

var jobListing = listing[jobs.Job]{
	header: []string{"NAME", "STATE", "SCHEDULE", "ZONE", "NEXT TICK", "LAST TICK", "LAST RUN", "NODES", "NOTE"},
	row: func(j jobs.Job) []string {
		return []string{
			j.Key.String(), j.State, j.Schedule, j.Zone, formatTime(j.NextTick), formatTime(j.LastTick),
			string(j.LastOutcome), strconv.Itoa(j.Nodes), jobNote(j),
		}
	},
	object: func(j jobs.Job) any {
		return jobJSON{
			j.Key.Type, j.Key.ID, j.Schedule, j.Zone, j.State, epochMS(j.NextTick), epochMS(j.LastTick),
			orNull(j.LastOutcome), epochMS(j.LastSuccess), j.Nodes, j.Drift, j.Stuck, epochMS(j.Now),
		}
	},
}

func jobNote(j jobs.Job) string {
	var notes []string
	if j.Drift {
		notes = append(notes, "drift")
	}
	if j.Stuck {
		notes = append(notes, "stuck")
	}
	return strings.Join(notes, ", ")
}

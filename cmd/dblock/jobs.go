package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/daemon"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/cli/show"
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
	RunStartedMS  *int64          `json:"run_started_ms"`
	RunOwner      *string         `json:"run_owner"`
	PausedMS      *int64          `json:"paused_ms"`
}

type jobsFlags struct {
	asJSON, check bool
	limits        jobs.Limits
	listen        string
}

func (a *app) jobsCommand() *cobra.Command {
	f := jobsFlags{limits: jobs.Limits{Run: forever, Pause: forever}}
	cmd := &cobra.Command{
		Use:   "jobs [NAME | TYPE/]",
		Short: "Show each scheduled job: its state, its next tick and its last run",
		Long: `Show each scheduled job: its state, its next tick and its last run. It reads the
database alone, so it is right when every node is dead.

The state is the first that applies of paused, overdue (a tick has waited for
over a minute), skipped (the latest tick was), running, failed and ok.

With --check, the exit status is 1 if a job is printed, or the name matches none.`,
		Example: "  dblock jobs\n  dblock jobs --check --max-run 6h --max-pause 1d report/\n  dblock jobs --listen 127.0.0.1:9481",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !f.check && (cmd.Flags().Changed("max-run") || cmd.Flags().Changed("max-pause")) {
				return errors.New("--max-run and --max-pause are limits of --check, and need it")
			}
			if f.listen == "" {
				return a.onLocks(parseMatch, f.print)(cmd, args)
			}
			match, err := parseMatch(args)
			if err != nil {
				return err
			}
			return daemon.Export(f.listen, match, a.Flags)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.asJSON, "json", false, "print a JSON array")
	flags.BoolVar(&f.check, "check", false, "print only jobs that are overdue, skipped or failed")
	flags.Var(durationFlag{&f.limits.Run}, "max-run", "with --check, also print jobs that have been running for longer")
	flags.Var(durationFlag{&f.limits.Pause}, "max-pause", "with --check, also print jobs that have been paused for longer")
	flags.Var(textFlag{&f.listen}, "listen", "serve the jobs and nodes as /metrics on `HOST:PORT`, until stopped")
	cmd.MarkFlagsMutuallyExclusive("listen", "json")
	cmd.MarkFlagsMutuallyExclusive("listen", "check")
	return cmd
}

func (f jobsFlags) print(ctx context.Context, locks *dblock.Client, match dblock.Key) error {
	store := jobs.New(locks)
	var listed []jobs.Job
	found := false
	err := store.Jobs(ctx, match, func(j jobs.Job) error {
		if found = true; !f.check || j.NeedsAttention(f.limits) {
			listed = append(listed, j)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := f.printListed(ctx, store, listed); err != nil {
		return err
	}
	// A check of a mistyped name must not pass for ever.
	checksNothing := f.check && !found && match != dblock.Key{}
	if checksNothing || (!found && !f.check && !f.asJSON) {
		sayNone("job", match, store.JobNamesakes(ctx, match))
	}
	if checksNothing || (f.check && len(listed) > 0) {
		return exitError{status: 1}
	}
	return nil
}

func (f jobsFlags) printListed(ctx context.Context, store *jobs.Store, listed []jobs.Job) error {
	switch {
	case !f.asJSON && f.check && len(listed) == 0:
		return nil // cron would mail a header
	case !f.asJSON && show.ForPerson && len(listed) > 0:
		glances, err := store.Glances(ctx, listed)
		if err == nil {
			fmt.Print(show.Stdout().Jobs(glances))
			return nil
		}
		say("the last ticks are left out: %v", err) // a monitor's account may not read the history
	}
	_, err := jobListing.Print(os.Stdout, f.asJSON, show.All(listed))
	return err
}

var jobListing = show.Listing[jobs.Job]{
	Header: []string{"NAME", "STATE", "SCHEDULE", "ZONE", "NEXT TICK", "LAST TICK", "LAST RUN", "NODES", "NOTE"},
	Row: func(j jobs.Job) []string {
		notes := show.Notes(j, func(began time.Time) string { return "since " + show.Time(began) })
		return []string{
			j.Key.String(), j.State, j.Schedule, j.Zone, show.Time(j.NextTick), show.Time(j.LastTick),
			string(j.LastOutcome), strconv.Itoa(j.Nodes), strings.Join(notes, ", "),
		}
	},
	Object: func(j jobs.Job) any {
		return jobJSON{
			j.Key.Type, j.Key.ID, j.Schedule, j.Zone, j.State, epochMS(j.NextTick), epochMS(j.LastTick),
			orNull(j.LastOutcome), epochMS(j.LastSuccess), j.Nodes, j.Drift, j.Stuck, epochMS(j.Now),
			epochMS(j.RunStarted), orNull(j.RunOwner), epochMS(j.Paused),
		}
	},
}

package main

import (
	"context"
	"math"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/cli/show"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

const defaultHistoryLimit = 50

// runJSON has the columns of proc_dm_history.
type runJSON struct {
	Type      string         `json:"target_type"`
	ID        string         `json:"target_id"`
	TickMS    *int64         `json:"tick_ms"`
	Attempt   int            `json:"attempt"`
	Owner     string         `json:"owner"`
	StartedMS *int64         `json:"started_ms"`
	EndedMS   *int64         `json:"ended_ms"`
	Outcome   dblock.Outcome `json:"outcome"`
	Detail    *string        `json:"detail"`
}

func (a *app) historyCommand() *cobra.Command {
	var asJSON, failed, skipped bool
	limit := defaultHistoryLimit
	cmd := &cobra.Command{
		Use:     "history [NAME | TYPE/]",
		Short:   "Show runs, newest first: when, where, how long and how they ended",
		Example: "  dblock history backup\n  dblock history --failed\n  dblock history --skipped backup\n  dblock history report/ -n 0 --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.onLocks(parseMatch, func(ctx context.Context, locks *dblock.Client, match dblock.Key) error {
			what, each := "run", locks.EachRun
			if failed {
				what, each = "failed run", jobs.New(locks).Failures
			}
			var count int
			var err error
			if skipped {
				what = "skip"
				count, err = skipListing.Print(os.Stdout, asJSON, func(yield func(fleet.Skip) error) error {
					return jobs.New(locks).Skips(ctx, match, limit, yield)
				})
			} else {
				count, err = runListing.Print(os.Stdout, asJSON, func(yield func(dblock.Run) error) error {
					return each(ctx, match, limit, yield)
				})
			}
			switch {
			case err != nil || asJSON:
			case count == 0:
				sayNone(what, match, jobs.New(locks).LockNamesakes(ctx, match))
			case count == limit && limit == defaultHistoryLimit:
				say("these are the newest %d %ss: -n 0 shows all", limit, what)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().VarP(countFlag{&limit, 0, math.MaxInt32}, "limit", "n", "show at most `N` runs, or all for 0")
	cmd.Flags().BoolVar(&failed, "failed", false, "show only runs that failed or were abandoned")
	cmd.Flags().BoolVar(&skipped, "skipped", false, "show the ticks that were skipped, and why, in place of runs")
	cmd.MarkFlagsMutuallyExclusive("failed", "skipped")
	return cmd
}

var runListing = show.Listing[dblock.Run]{
	Header: []string{"NAME", "TICK", "ATTEMPT", "OWNER", "STARTED", "TOOK", "OUTCOME", "DETAIL"},
	Row: func(r dblock.Run) []string {
		took := ""
		if !r.Ended.IsZero() {
			took = formatDuration(r.Ended.Sub(r.Started))
		}
		return []string{
			r.Key.String(), show.Time(r.Tick), strconv.Itoa(r.Attempt), r.Owner, show.Time(r.Started), took, string(r.Outcome), r.Detail,
		}
	},
	Object: func(r dblock.Run) any {
		return runJSON{
			r.Key.Type, r.Key.ID, epochMS(r.Tick), r.Attempt, r.Owner, epochMS(r.Started), epochMS(r.Ended), r.Outcome, orNull(r.Detail),
		}
	},
}

type skipJSON struct {
	Type        string `json:"target_type"`
	ID          string `json:"target_id"`
	FirstTickMS *int64 `json:"first_tick_ms"`
	TickMS      *int64 `json:"tick_ms"`
	Count       int64  `json:"count"`
	Reason      string `json:"reason"`
}

var skipListing = show.Listing[fleet.Skip]{
	Header: []string{"NAME", "FIRST TICK", "LAST TICK", "COUNT", "REASON"},
	Row: func(s fleet.Skip) []string {
		return []string{s.Key.String(), show.Time(s.First), show.Time(s.Last), strconv.FormatInt(s.Count, 10), s.Reason}
	},
	Object: func(s fleet.Skip) any {
		return skipJSON{s.Key.Type, s.Key.ID, epochMS(s.First), epochMS(s.Last), s.Count, s.Reason}
	},
}

package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/cli/show"
)

// statusJSON has the columns of proc_dm_status.
type statusJSON struct {
	Type          string          `json:"target_type"`
	ID            string          `json:"target_id"`
	State         dblock.State    `json:"state"`
	Kind          *dblock.Kind    `json:"kind"`
	Owner         *string         `json:"owner"`
	SinceMS       *int64          `json:"since_ms"`
	ExpiresMS     *int64          `json:"expires_ms"`
	PauseReason   *string         `json:"pause_reason"`
	LastTickMS    *int64          `json:"last_tick_ms"`
	LastOutcome   *dblock.Outcome `json:"last_outcome"`
	LastSuccessMS *int64          `json:"last_success_ms"`
	NowMS         *int64          `json:"now_ms"`
}

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status [NAME | TYPE/]",
		Short:   "Show who holds which lock, since when and for how long yet",
		Example: "  dblock status\n  dblock status report/ --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.onLocks(parseMatch, func(ctx context.Context, locks *dblock.Client, match dblock.Key) error {
			count, err := statusListing.Print(os.Stdout, asJSON, func(yield func(dblock.Status) error) error {
				return locks.EachStatus(ctx, match, yield)
			})
			if err == nil && count == 0 && !asJSON {
				sayNone("lock", match, jobs.New(locks).LockNamesakes(ctx, match))
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

var statusListing = show.Listing[dblock.Status]{
	Header: []string{"NAME", "STATE", "KIND", "OWNER", "SINCE", "LEFT", "LAST RUN", "LAST SUCCESS", "NOTE"},
	Row: func(s dblock.Status) []string {
		var left, note string
		if s.State == dblock.Held {
			left = formatDuration(s.Expires.Sub(s.Now))
		}
		if s.Paused {
			note = strings.TrimSuffix("paused: "+s.PauseReason, ": ")
		}
		return []string{
			s.Key.String(), string(s.State), string(s.Kind), s.Owner, show.Time(s.Since), left,
			string(s.LastOutcome), show.Time(s.LastSuccess), note,
		}
	},
	Object: func(s dblock.Status) any {
		object := statusJSON{
			s.Key.Type, s.Key.ID, s.State, orNull(s.Kind), orNull(s.Owner), epochMS(s.Since), epochMS(s.Expires),
			nil, epochMS(s.LastTick), orNull(s.LastOutcome), epochMS(s.LastSuccess), epochMS(s.Now),
		}
		if s.Paused {
			object.PauseReason = &s.PauseReason
		}
		return object
	},
}

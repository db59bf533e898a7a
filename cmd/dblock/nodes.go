package main

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
)

// nodeJSON has the columns of proc_dm_nodes.
type nodeJSON struct {
	Owner     string `json:"owner"`
	Version   string `json:"version"`
	StartedMS *int64 `json:"started_ms"`
	SeenMS    *int64 `json:"seen_ms"`
	Live      bool   `json:"live"`
	Jobs      int    `json:"jobs"`
	Running   int    `json:"running"`
	NowMS     *int64 `json:"now_ms"`
}

func (a *app) nodesCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "nodes",
		Short:   "Show the schedulers that are up, or were in the last day",
		Example: "  dblock nodes\n  dblock nodes --json",
		Args:    cobra.NoArgs,
		RunE: a.onLocks(parseMatch, func(ctx context.Context, locks *dblock.Client, _ dblock.Key) error {
			nodes, err := jobs.New(locks).Nodes(ctx)
			if err != nil {
				return err
			}
			if len(nodes) == 0 && !asJSON {
				defer sayNone("node", dblock.Key{}, nil)
			}
			_, err = nodeListing.print(asJSON, all(nodes))
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

var nodeListing = listing[jobs.Node]{
	header: []string{"OWNER", "LIVE", "JOBS", "RUNNING", "STARTED", "SEEN", "VERSION"},
	row: func(n jobs.Node) []string {
		live := "no"
		if n.Live {
			live = "yes"
		}
		return []string{n.Owner, live, strconv.Itoa(n.Jobs), strconv.Itoa(n.Running), formatTime(n.Started), formatRelative(n.Seen, n.Now), n.Version}
	},
	object: func(n jobs.Node) any {
		return nodeJSON{n.Owner, n.Version, epochMS(n.Started), epochMS(n.Seen), n.Live, n.Jobs, n.Running, epochMS(n.Now)}
	},
}

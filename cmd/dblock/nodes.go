package main

import (
	"context"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
	"github.com/mysqldblock/mysql-dblock/internal/cli/show"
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
	State     string `json:"state"`
}

func (a *app) nodesCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "Show the schedulers that are up, or were in the last day",
		Long: `Show the schedulers that are up, or were in the last day. A node is live, stopped
(it has begun to shut down) or silent (it has crashed, or is stalled or cut off).`,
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
			_, err = nodeListing.Print(os.Stdout, asJSON, show.All(nodes))
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

var nodeListing = show.Listing[jobs.Node]{
	Header: nodeCells("OWNER", "LIVE", "JOBS", "RUNNING", "STARTED", "SEEN", "VERSION", "STATE"),
	Row: func(n jobs.Node) []string {
		live := "no"
		if n.State == jobs.NodeLive {
			live = "yes"
		}
		seen := show.Relative(n.Seen, n.Now)
		return nodeCells(n.Owner, live, strconv.Itoa(n.Jobs), strconv.Itoa(n.Running), show.Time(n.Started), seen, n.Version, n.State)
	},
	Object: func(n jobs.Node) any {
		live := n.State == jobs.NodeLive
		return nodeJSON{n.Owner, n.Version, epochMS(n.Started), epochMS(n.Seen), live, n.Jobs, n.Running, epochMS(n.Now), n.State}
	},
}

// nodeCells gives a person STATE in place of LIVE, which says less.
func nodeCells(cells ...string) []string {
	const live, state = 1, 7
	if show.ForPerson {
		cells[live] = cells[state]
		return cells[:state]
	}
	return cells
}

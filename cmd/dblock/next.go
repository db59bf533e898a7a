package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
	"github.com/mysqldblock/mysql-dblock/internal/cli/show"
)

// maxTicks is the most that next prints: over a week of a schedule that fires every second.
const maxTicks = 1_000_000

func nextCommand() *cobra.Command {
	var zone zoneFlag
	var from timeFlag
	count := 5
	cmd := &cobra.Command{
		Use:   "next EXPR",
		Short: "Print when a cron expression fires, without connecting",
		Example: `  dblock next '*/30 * * * * ?'
  dblock next '30 2 * * *' --zone Europe/Berlin --from 2027-03-27T00:00:00Z -n 3`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("next needs one expression, in quotes: dblock next '0 2 * * *'")
			}
			ticks, err := cron.Parse(args[0], zone.Location)
			if err != nil {
				return err
			}
			if from.IsZero() {
				from.Time = time.Now()
			}
			if ticks.Next(from.Time).IsZero() {
				return &cron.Error{Expr: args[0], Field: "year", Reason: "it never fires after " + show.Time(from.Time)}
			}
			if note := crontab.WeekdayNote(args[0]); note != "" {
				say("note: %s", note)
			}
			out := bufio.NewWriter(os.Stdout)
			printTicks(out, "", ticks, from.Time, count)
			return out.Flush()
		},
	}
	cmd.Flags().Var(&zone, "zone", "the zone to read the expression in, unless it starts with CRON_TZ= (default UTC)")
	cmd.Flags().Var(&from, "from", "start after this time: RFC 3339, or epoch milliseconds (default now)")
	cmd.Flags().VarP(countFlag{&count, 1, maxTicks}, "count", "n", "print `N` fire times")
	return cmd
}

// printTicks leaves any error for Flush to report.
func printTicks(out *bufio.Writer, indent string, ticks *cron.Schedule, from time.Time, count int) {
	for tick := ticks.Next(from); count > 0 && !tick.IsZero(); tick, count = ticks.Next(tick), count-1 {
		if _, err := fmt.Fprintf(out, "%s%s  %s\n", indent, show.Time(tick), tick.Format("Mon 2006-01-02 15:04:05 MST")); err != nil {
			return
		}
	}
}

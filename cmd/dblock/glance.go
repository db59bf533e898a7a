package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
)

// stripLength is how many ticks a terminal is shown of each job.
const stripLength = 10

var marks = map[dblock.Outcome]string{
	dblock.Succeeded: "✓", dblock.Failed: "✗", dblock.Abandoned: "?", dblock.Running: "▸", jobs.Skipped: "·",
}

const legend = "✓ succeeded  ✗ failed  ? abandoned  · skipped  ▸ running; the latest tick is on the right"

// A glance is a job with its recent past.
type glance struct {
	jobs.Job
	latest dblock.Run
	ticks  []dblock.Outcome
}

// printGlance lists jobs for someone at a terminal.
func printGlance(ctx context.Context, store *jobs.Store, shown []jobs.Job) error {
	glances := make([]glance, len(shown))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i, job := range shown {
		group.Go(func() (err error) {
			g := &glances[i]
			g.Job = job
			g.latest, g.ticks, err = store.Recent(ctx, job.Key, stripLength)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	table := listing[glance]{header: []string{"NAME", "STATE", "NEXT RUN", "LAST RUN", "LAST TICKS", "NODES", "SCHEDULE"}, row: glance.row}
	if os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "" && os.Getenv("TERM") != "dumb" {
		table.paint = paintGlance
	}
	if _, err := table.print(false, all(glances)); err != nil {
		return err
	}
	_, err := fmt.Println("\n" + legend)
	return err
}

func (g glance) row() []string {
	var strip strings.Builder
	for _, outcome := range g.ticks {
		strip.WriteString(marks[outcome])
	}
	state, schedule := g.State, g.Schedule
	if note := jobNote(g.Job); note != "" {
		state += ", " + note
	}
	if !strings.Contains(schedule, "TZ=") {
		schedule += " in " + g.Zone
	}
	last := ""
	if g.latest.Outcome != "" {
		last = string(g.latest.Outcome) + ", " + formatRelative(g.latest.Started, g.Now)
	}
	return []string{g.Key.String(), state, formatRelative(g.NextTick, g.Now), last, strip.String(), strconv.Itoa(g.Nodes), schedule}
}

// paintGlance colours the state and the strip, so that trouble stands out.
func paintGlance(column int, cell string) string {
	const stateColumn, stripColumn = 1, 4
	if column == stateColumn || column == stripColumn {
		return colours.Replace(cell)
	}
	return cell
}

var colours = func() *strings.Replacer {
	const red, green, yellow = "\x1b[31m", "\x1b[32m", "\x1b[33m"
	var pairs []string
	for colour, words := range map[string][]string{
		green:  {jobs.StateOK, marks[dblock.Succeeded]},
		yellow: {jobs.StatePaused, jobs.StateSkipped, "drift", marks[jobs.Skipped]},
		red:    {jobs.StateOverdue, jobs.StateFailed, "stuck", marks[dblock.Failed], marks[dblock.Abandoned]},
	} {
		for _, word := range words {
			pairs = append(pairs, word, colour+word+"\x1b[0m")
		}
	}
	return strings.NewReplacer(pairs...)
}()

// formatRelative gives "in 2h5m" or "3d4h ago": the two largest units.
func formatRelative(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	seconds := t.Unix() - now.Unix()
	form := "in %s"
	if seconds <= 0 {
		form, seconds = "%s ago", -seconds
	}
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	text := fmt.Sprintf("%ds", seconds)
	switch {
	case seconds >= day:
		text = fmt.Sprintf("%dd%dh", seconds/day, seconds%day/hour)
	case seconds >= hour:
		text = fmt.Sprintf("%dh%dm", seconds/hour, seconds%hour/minute)
	case seconds >= minute:
		text = fmt.Sprintf("%dm%ds", seconds/minute, seconds%minute)
	}
	return fmt.Sprintf(form, text)
}

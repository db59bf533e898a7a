package show

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/term"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
)

const (
	// narrowest is the width that is assumed of a terminal that tells none, or less.
	narrowest = 80
	// besideName is the most that the columns from STATE to NODES take, with their gaps.
	besideName = 52

	legend = "✓ succeeded  ✗ failed  ? abandoned  · skipped  ▸ running  (latest on the right)"

	red, green, yellow, noColour = "\x1b[31m", "\x1b[32m", "\x1b[33m", "\x1b[0m"
)

var marks = map[dblock.Outcome]string{
	dblock.Succeeded: "✓", dblock.Failed: "✗", dblock.Abandoned: "?", dblock.Running: "▸", jobs.Skipped: "·",
}

// colours make trouble stand out.
var colours = map[string]string{
	jobs.StateOK: green, "✓": green,
	jobs.StatePaused: yellow, jobs.StateSkipped: yellow, "drift": yellow, "·": yellow,
	jobs.StateOverdue: red, jobs.StateFailed: red, "stuck": red, "✗": red, "?": red,
}

// A Terminal shows jobs to a person.
type Terminal struct {
	Width  int
	Colour bool
}

// Stdout describes the terminal that results go to.
func Stdout() Terminal {
	width, _, _ := term.GetSize(int(os.Stdout.Fd()))
	kind := os.Getenv("TERM")
	return Terminal{Width: max(width, narrowest), Colour: os.Getenv("NO_COLOR") == "" && kind != "" && kind != "dumb"}
}

// Jobs lays the jobs out within the terminal's width, and cuts nothing off. A long name gets a line
// above its row. A job's notes go below it, and so does its schedule if that column has no room.
func (t Terminal) Jobs(glances []jobs.Glance) string {
	rows := [][]string{{"NAME", "STATE", "NEXT RUN", "LAST RUN", "LAST TICKS", "NODES", "SCHEDULE"}}
	for _, g := range glances {
		rows = append(rows, t.row(g))
	}
	lines := align(rows)
	tooWide := text.LongestLineLen(strings.Join(lines, "\n")) > t.Width
	if tooWide {
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
		lines = align(rows)
	}

	var out strings.Builder
	fmt.Fprintln(&out, lines[0])
	for i, g := range glances {
		if name := cell(g.Key.String()); !t.hasRoomFor(name) {
			fmt.Fprintln(&out, text.WrapText(name, t.Width))
		}
		fmt.Fprintln(&out, lines[i+1])
		notes := Notes(g.Job, func(began time.Time) string { return "for " + span(g.Now.Unix()-began.Unix()) })
		if tooWide {
			notes = append(notes, schedule(g.Job))
		}
		for i, note := range notes {
			notes[i] = t.paint(cell(note))
		}
		for line := range strings.Lines(text.WrapSoft(strings.Join(notes, ", "), t.Width-2)) {
			fmt.Fprintln(&out, "  "+strings.TrimSpace(line))
		}
	}
	return out.String() + "\n" + legend + "\n"
}

func (t Terminal) hasRoomFor(name string) bool {
	return text.StringWidthWithoutEscSequences(name) <= t.Width-besideName
}

func (t Terminal) row(g jobs.Glance) []string {
	name := cell(g.Key.String())
	if !t.hasRoomFor(name) {
		name = ""
	}
	var strip strings.Builder
	for _, outcome := range g.Ticks {
		strip.WriteString(t.paint(marks[outcome]))
	}
	if len(g.Ticks) == 0 {
		strip.WriteString("-")
	}
	next, last := Relative(g.NextTick, g.Now), Relative(g.LastStarted, g.Now)
	return []string{name, t.paint(g.State), next, last, strip.String(), strconv.Itoa(g.Nodes), cell(schedule(g.Job))}
}

func (t Terminal) paint(word string) string {
	if colour, ok := colours[word]; ok && t.Colour {
		return colour + word + noColour
	}
	return word
}

func schedule(j jobs.Job) string {
	if strings.Contains(j.Schedule, "TZ=") {
		return j.Schedule
	}
	return j.Schedule + " in " + j.Zone
}

// Notes says what a job's state leaves out. when words the start of a run or a pause.
func Notes(j jobs.Job, when func(began time.Time) string) (notes []string) {
	if !j.RunStarted.IsZero() {
		notes = append(notes, "running on "+j.RunOwner+" "+when(j.RunStarted))
	}
	if !j.Paused.IsZero() {
		notes = append(notes, "paused "+when(j.Paused))
	}
	if j.Drift {
		notes = append(notes, "drift")
	}
	if j.Stuck {
		notes = append(notes, "stuck")
	}
	return notes
}

package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
)

// printTable aligns rows under a header. Cells may hold anyone's text.
func printTable(header []string, rows [][]string) error {
	out := bufio.NewWriter(os.Stdout)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		for i, cell := range row {
			row[i] = cmp.Or(plain.Text(cell), "-")
		}
		if _, err := fmt.Fprintln(table, strings.Join(row, "\t")); err != nil {
			return err
		}
	}
	return cmp.Or(table.Flush(), out.Flush())
}

func printJSON(value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// JSON allows some characters that a terminal would obey.
	out := bufio.NewWriter(os.Stdout)
	for _, r := range text.String() {
		if r > '~' && plain.Text(string(r)) != string(r) {
			_, _ = fmt.Fprintf(out, `\u%04x`, r) // Flush reports an error
		} else {
			_, _ = out.WriteRune(r)
		}
	}
	return out.Flush()
}

// sayNone explains an empty listing, which for a name is often a slip.
func sayNone(what string, match dblock.Key) {
	switch {
	case match == dblock.Key{}:
		say("found no %s", what)
	case match.Type == "job" && match.ID != "":
		say("found no %s that matches %q; for all of a type, give %q", what, match, match.ID+"/")
	default:
		say("found no %s that matches %q", what, match)
	}
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

func formatDuration(d time.Duration) string {
	if d < 10*time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// epochMS is a time for JSON, where the zero Time is null.
func epochMS(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(t.UnixMilli())
}

// orNull is a string for JSON, where the empty one is null.
func orNull[S ~string](s S) *S {
	if s == "" {
		return nil
	}
	return &s
}

package main

import (
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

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

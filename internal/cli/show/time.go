package show

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

// ForPerson is set if results go to a terminal, and not to a program.
var ForPerson = term.IsTerminal(int(os.Stdout.Fd()))

// Local gives a person local time, and a program UTC.
func Local(t time.Time) time.Time {
	if ForPerson {
		return t.Local()
	}
	return t.UTC()
}

// Time words a [Local] time as --tick reads it, or gives "-" for the zero Time.
func Time(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return Local(t).Format(time.RFC3339)
}

// Relative gives "in 2h5m" or "3d4h ago", or "-" for the zero Time.
func Relative(t, now time.Time) string {
	switch seconds := t.Unix() - now.Unix(); {
	case t.IsZero():
		return "-"
	case seconds > 0:
		return "in " + span(seconds)
	default:
		return span(-seconds) + " ago"
	}
}

// span gives the two largest units of a length of time, which may be more than a Duration holds.
func span(seconds int64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch {
	case seconds >= 100*day:
		return fmt.Sprintf("%dd", seconds/day)
	case seconds >= day:
		return fmt.Sprintf("%dd%dh", seconds/day, seconds%day/hour)
	case seconds >= hour:
		return fmt.Sprintf("%dh%dm", seconds/hour, seconds%hour/minute)
	case seconds >= minute:
		return fmt.Sprintf("%dm%ds", seconds/minute, seconds%minute)
	}
	return fmt.Sprintf("%ds", seconds)
}

package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/duration"
	"github.com/mysqldblock/mysql-dblock/internal/zonename"
)

// textFlag is text that is not empty. An unset variable in --dsn "$X" or
// --tls-ca "$X" must not mean another database, or no TLS.
type textFlag struct{ text *string }

func (textFlag) Type() string { return "string" }

func (f textFlag) String() string { return *f.text }

func (f textFlag) Set(text string) error {
	if *f.text = text; text == "" {
		return errors.New("it is empty")
	}
	return nil
}

// durationFlag is a duration that is not negative, and may be in days.
type durationFlag struct{ *time.Duration }

// forever is the value of a bare --wait.
const forever = 100 * 365 * 24 * time.Hour

func (durationFlag) Type() string { return "DURATION" }

func (f durationFlag) String() string {
	const day = 24 * time.Hour
	switch d := *f.Duration; {
	case d == 0:
		return "0"
	case d == forever:
		return "forever"
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	default:
		return d.String()
	}
}

func (f durationFlag) Set(text string) (err error) {
	*f.Duration, err = parseDuration(text)
	return err
}

func parseDuration(text string) (time.Duration, error) {
	if text == "forever" {
		return forever, nil
	}
	d, err := duration.Parse(text)
	if err != nil || d < 0 {
		return 0, errors.New("give a number with a unit, such as 90s, 15m, 2h or 30d")
	}
	return d, nil
}

// joinWait lets "--wait 30s" mean "--wait=30s": pflag needs the sign where a value is optional.
func joinWait(args []string) []string {
	args = slices.Clone(args)
	for i := 0; i+1 < len(args) && args[i] != "--"; i++ {
		if _, err := parseDuration(args[i+1]); err == nil && args[i] == "--wait" {
			args = slices.Replace(args, i, i+2, "--wait="+args[i+1])
		}
	}
	return args
}

// zoneFlag is a time zone, or nil if none was given.
type zoneFlag struct{ *time.Location }

func (*zoneFlag) Type() string { return "ZONE" }

func (f *zoneFlag) String() string {
	if f.Location == nil {
		return ""
	}
	return f.Location.String()
}

func (f *zoneFlag) Set(name string) (err error) {
	f.Location, err = zonename.Load(name)
	return err
}

// timeFlag is an instant, or the zero Time if none was given.
type timeFlag struct{ time.Time }

func (*timeFlag) Type() string { return "TIME" }

func (f *timeFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.RFC3339)
}

func (f *timeFlag) Set(text string) (err error) {
	// A smaller number is most likely seconds, and as milliseconds would be a tick that is long done.
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil && ms >= 1e11 && ms < 1e14 {
		f.Time = time.UnixMilli(ms)
		return nil
	}
	if f.Time, err = time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err != nil || f.Unix() < 0 {
		return errors.New("give RFC 3339 with a zone, such as 2027-03-01T02:00:00Z, or epoch milliseconds")
	}
	return nil
}

// tickFlag is one tick, or "last" for the latest that is unfinished.
type tickFlag struct {
	timeFlag
	Last bool
}

func (f *tickFlag) Set(text string) error {
	if f.Last || !f.IsZero() {
		return errors.New("a tick was given already: run the command once for each")
	}
	if f.Last = text == "last"; f.Last {
		return nil
	}
	if err := f.timeFlag.Set(text); err != nil {
		return fmt.Errorf(`%w, or "last"`, err)
	}
	return nil
}

// parseMatch reads the optional NAME or TYPE/ of a listing.
func parseMatch(args []string) (dblock.Key, error) {
	if len(args) == 0 {
		return dblock.Key{}, nil
	}
	if kind, id, found := strings.Cut(args[0], "/"); found && kind != "" && id == "" {
		return dblock.Key{Type: kind}, nil
	}
	return dblock.ParseKey(args[0])
}

package decide

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

// A Period is a schedule's ticks after After, up to and with Until unless that is 0.
type Period struct {
	Cron string `json:"cron"`
	Zone string `json:"zone"`
	// Label is what the deciding node calls the zone, if that is not Zone.
	Label string `json:"label,omitempty"`
	// Offsets is the deciding node's data for the zone, which all follow: hosts' own can differ.
	Offsets offsets `json:"offsets,omitempty"`
	After   int64   `json:"after_ms,omitempty"`
	Until   int64   `json:"until_ms,omitempty"`
	ticks   *cron.Schedule
}

// Location is the zone that the period's ticks are worked out in.
func (p Period) Location() *time.Location { return p.ticks.Zone() }

// UnmarshalJSON also parses the schedule.
func (p *Period) UnmarshalJSON(text []byte) error {
	type fields Period
	if err := json.Unmarshal(text, (*fields)(p)); err != nil {
		return err
	}
	return p.parse()
}

func (p *Period) parse() error {
	zone, err := zoneNamed(p.Zone)
	if len(p.Offsets) > 0 && (err != nil || !p.Offsets.describe(zone)) {
		zone, err = p.Offsets.zone(p.name())
	}
	if err != nil {
		return err
	}
	// A zone in the expression would be read from this host's data.
	words := strings.Fields(p.Cron)
	if len(words) > 0 && strings.HasPrefix(words[0], "CRON_TZ=") {
		words = words[1:]
	}
	p.ticks, err = cron.Parse(strings.Join(words, " "), zone)
	return err
}

func (p Period) name() string { return cmp.Or(p.Label, p.Zone) }

func (p Period) sameText(other Period) bool { return p.Cron == other.Cron && p.Zone == other.Zone }

func (p Period) sameTicks(other Period) bool {
	return p.sameText(other) && slices.Equal(p.Offsets, other.Offsets)
}

// withOffsets is p with its zone's offsets from accounted until five years after at. Until at, they are those of
// the period before, if that had the same zone. Other data then changes the clock as summer time does, which
// neither repeats a daily tick nor loses one.
func (p Period) withOffsets(before Period, accounted, at int64) Period {
	const day, year = 24 * time.Hour, 366 * 24 * time.Hour
	if before.name() != p.name() {
		before = p
	}
	if before.Location() == time.UTC && p.Location() == time.UTC {
		return p
	}
	change := time.UnixMilli(at).Truncate(time.Second).Add(time.Second)
	// Whole days, so that jobs that are declared together have one text.
	from := time.UnixMilli(max(accounted, change.Add(-20*year).UnixMilli())).Truncate(day).Add(-2 * day)
	until := change.Truncate(day).Add(5 * year)

	stored := p
	stored.Offsets = offsets(nil).with(before.Location(), from, change).with(p.Location(), change, until).closed(until)
	if stored.parse() != nil { // a change of the clock can leave an expression with no time at all
		return p
	}
	return stored
}

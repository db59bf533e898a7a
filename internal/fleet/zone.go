package fleet

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/zonename"
)

// zones has a *time.Location for each name that has been used.
var zones sync.Map

// offsetLayout names a zone that has no name, and no changes of its clock.
const offsetLayout = "-07:00:00"

func zoneNamed(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if at, unnamed := time.Parse(offsetLayout, name); unnamed == nil {
		_, offset := at.Zone()
		zone, err = time.FixedZone(name, offset), nil
	}
	if err != nil {
		return nil, err
	}
	zones.Store(name, zone)
	return zone, nil
}

// nameOf returns a name that means the same zone on other nodes, as "Local" and the label of a time.FixedZone do not.
func nameOf(zone *time.Location) string {
	names := []string{zone.String()}
	if zone.String() == "Local" {
		link, _ := os.Readlink("/etc/localtime") // without it, the name is just not found
		_, host, _ := strings.Cut(link, "zoneinfo/")
		names = []string{strings.TrimPrefix(os.Getenv("TZ"), ":"), host}
	}
	own := rules(zone)
	for _, name := range append(names, "UTC", time.Now().In(zone).Format(offsetLayout)) {
		if named, err := zoneNamed(name); err == nil && name != "" && rules(named) == own {
			return name
		}
	}
	// Only nodes that have this zone themselves can follow it.
	name := fmt.Sprintf("%.200s (%x)", zone, digest(own))
	zones.Store(name, zone)
	return name
}

// rules describes a zone's clock over a fixed span of years, so that two names for one zone compare equal.
func rules(zone *time.Location) string {
	var text []byte
	last := 1 << 30
	for at := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).In(zone); !at.IsZero() && at.Year() < 2038; {
		if _, offset := at.Zone(); offset != last {
			text, last = fmt.Appendf(text, "%d %d ", at.Unix(), offset), offset
		}
		at = zonename.OffsetEnd(at)
	}
	return string(text)
}

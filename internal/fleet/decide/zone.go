package decide

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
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
	name := fmt.Sprintf("%.200s (%x)", zone, digest(own))
	zones.Store(name, zone)
	return name
}

// rules describes a zone's clock over a fixed span of years, so that two names for one zone compare equal.
func rules(zone *time.Location) string {
	from := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	var text []byte
	for _, change := range offsets(nil).with(zone, from, from.AddDate(12, 0, 0)) {
		text = fmt.Appendf(text, "%d %d ", change[0], change[1])
	}
	return string(text)
}

// offsets has each time at which a zone's clock changes, and its offset from then on, both in seconds.
type offsets [][2]int64

// with adds those of a zone from one time until another.
func (o offsets) with(zone *time.Location, from, until time.Time) offsets {
	for at := from.In(zone); !at.IsZero() && at.Before(until); at = zonename.OffsetEnd(at) {
		if _, offset := at.Zone(); len(o) == 0 || int64(offset) != o[len(o)-1][1] {
			o = append(o, [2]int64{at.Unix(), int64(offset)})
		}
	}
	return o
}

// closed repeats the last offset, to say until when the list is whole.
func (o offsets) closed(until time.Time) offsets {
	return append(o, [2]int64{until.Unix(), o[len(o)-1][1]})
}

// describe reports whether the closed list is that of the zone.
func (o offsets) describe(zone *time.Location) bool {
	last := len(o) - 1
	return slices.Equal(o[:last], offsets(nil).with(zone, time.Unix(o[0][0], 0), time.Unix(o[last][0], 0)))
}

// zone makes one with these offsets. Package time takes that only as a file in the format of RFC 8536.
func (o offsets) zone(name string) (*time.Location, error) {
	header := func(changes, abbreviations int) []byte {
		data := append([]byte("TZif2"), make([]byte, 15)...)
		for _, count := range []int{0, 0, 0, changes, changes, abbreviations} {
			data = binary.BigEndian.AppendUint32(data, uint32(count))
		}
		return data
	}
	var times, indexes, types []byte
	for i, change := range o {
		times = binary.BigEndian.AppendUint64(times, uint64(change[0]))
		indexes = append(indexes, byte(i))
		types = append(binary.BigEndian.AppendUint32(types, uint32(change[1])), 0, 0)
	}
	// An empty part for 32-bit readers comes first, and one empty abbreviation last.
	return time.LoadLocationFromTZData(name, slices.Concat(header(0, 0), header(len(o), 1), times, indexes, types, []byte{0}))
}

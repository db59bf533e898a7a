package decide

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

// What becomes of ticks that could not run at their time.
const (
	MissedSkip   = "skip"
	MissedLatest = "latest"
	MissedAll    = "all"
)

// Settings are what every node follows of the deciding node's job, beside its schedule.
type Settings struct {
	Missed string `json:"missed"`
	// MaxLate is a length of time, or 0 for no limit.
	MaxLate  int64 `json:"max_late_ms,omitempty"`
	Attempts int64 `json:"attempts"`
}

// A Spec is a job as one node declares it.
type Spec struct {
	Settings
	// Digest is equal for specs that differ only in spelling.
	Digest int64
	period Period
}

// NewSpec makes the spec of a job.
func NewSpec(ticks *cron.Schedule, settings Settings) Spec {
	p := Period{Cron: ticks.String(), Zone: nameOf(ticks.Zone()), ticks: ticks}
	if label := ticks.Zone().String(); label != p.Zone && label != "Local" {
		p.Label = label
	}
	text := fmt.Sprintln(ticks.Canonical(), rules(ticks.Zone()), settings.Missed, settings.MaxLate, settings.Attempts)
	return Spec{settings, digest(text), p}
}

func digest(text string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text)) // it cannot fail
	return int64(hash.Sum64() >> 1)
}

// A Plan is the job that the fleet follows. It is stored as JSON, and never changed in place.
type Plan struct {
	Settings
	Timetable Timetable `json:"timetable"`
}

// ReadPlan undoes [Plan.String]. An empty text is no plan.
func ReadPlan(text string) (*Plan, error) {
	if text == "" {
		return nil, nil
	}
	p := new(Plan)
	err := json.Unmarshal([]byte(text), p)
	if err == nil && len(p.Timetable) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("dblock: this host cannot read the schedule that another has declared: %w", err)
	}
	return p, nil
}

func (p *Plan) String() string { return encode(p) }

// A Timetable is the schedules that a job has had, in order. Only a plan's last has no end.
type Timetable []Period

// ReadTimetable reads that of a [Record]. It is empty if this host cannot.
func ReadTimetable(text string) (tt Timetable) {
	if json.Unmarshal([]byte(text), &tt) != nil {
		return nil
	}
	return tt
}

// only is a timetable with one tick.
func only(tick int64) Timetable {
	p := Period{Cron: "@every 1s", Zone: "UTC", After: tick - 1}
	_ = p.parse() // it is valid
	return Timetable{p}
}

// Next returns the first tick after t, or Never.
func (tt Timetable) Next(t int64) int64 {
	for _, p := range tt {
		if tick := millis(p.ticks.Next(time.UnixMilli(max(t, p.After))), Never); tick <= cmp.Or(p.Until, Never) {
			return tick
		}
	}
	return Never
}

// Prev returns the last tick at or before t, or None.
func (tt Timetable) Prev(t int64) int64 {
	for _, p := range slices.Backward(tt) {
		if tick := millis(p.ticks.Prev(time.UnixMilli(min(t, cmp.Or(p.Until, Never)))), None); tick > p.After {
			return tick
		}
	}
	return None
}

// count is the number of ticks after one time, up to and with another.
func (tt Timetable) count(after, until int64) (count int64) {
	for _, p := range tt {
		count += p.ticks.Count(time.UnixMilli(max(after, p.After)), time.UnixMilli(min(until, cmp.Or(p.Until, Never))))
	}
	return count
}

// Current is the last period.
func (tt Timetable) Current() Period { return tt[len(tt)-1] }

// edited has the ticks of tt, which may be empty, until at, and those of next afterwards.
// It drops what is over by accounted, but not the last tick, which may yet be handed back.
func (tt Timetable) edited(next Period, at, accounted, lastTick int64) Timetable {
	at = max(at, accounted)
	if len(tt) == 0 {
		return Timetable{next.withOffsets(next, accounted, at)}
	}
	edited := slices.Clone(tt)
	last := &edited[len(edited)-1]
	if next = next.withOffsets(*last, accounted, at); last.sameText(next) {
		next.After = last.After
		edited = edited[:len(edited)-1]
	} else {
		next.After = max(at, last.After, 1)
		last.Until = next.After
	}
	edited = slices.DeleteFunc(append(edited, next), func(p Period) bool {
		return p.Until != 0 && Timetable{p}.Next(accounted) == Never && Timetable{p}.Next(lastTick-1) != lastTick
	})
	if edited[0].After <= accounted {
		edited[0].After = 0
	}
	return edited
}

// extended is a skip's timetable, whose last tick is last, with the ticks of from that follow it up to until.
func (tt Timetable) extended(from Timetable, last, until int64) Timetable {
	extended := slices.Clone(tt)
	for _, p := range from {
		goesOn := len(extended) > 0 && extended.Current().sameTicks(p) && p.After < last
		p.After, p.Until = max(p.After, last), min(cmp.Or(p.Until, Never), until)
		switch {
		case p.After >= p.Until:
		case goesOn:
			extended[len(extended)-1].Until = p.Until
		default:
			extended = append(extended, p)
		}
	}
	return extended
}

func encode(value any) string {
	text, _ := json.Marshal(value) // plans and timetables have only strings and numbers
	return string(text)
}

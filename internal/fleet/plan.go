package fleet

import (
	"cmp"
	"encoding/json"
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
	period period
	// digest is equal for specs that differ only in spelling.
	digest int64
}

// NewSpec makes the spec of a job.
func NewSpec(ticks *cron.Schedule, settings Settings) Spec {
	return Spec{
		Settings: settings,
		period:   period{Cron: ticks.String(), Zone: nameOf(ticks.Zone()), ticks: ticks},
		digest:   digest(fmt.Sprintln(ticks.Canonical(), rules(ticks.Zone()), settings.Missed, settings.MaxLate, settings.Attempts)),
	}
}

func digest(text string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text)) // it cannot fail
	return int64(hash.Sum64() >> 1)
}

// A plan is the job that the fleet follows. It is stored as JSON, and never changed in place.
type plan struct {
	Settings
	Timetable timetable `json:"timetable"`
}

// A timetable is the schedules that a job has had, in order. Only the last has no end.
type timetable []period

// A period is a schedule's ticks after After, up to and with Until unless that is 0.
type period struct {
	Cron  string `json:"cron"`
	Zone  string `json:"zone"`
	After int64  `json:"after_ms,omitempty"`
	Until int64  `json:"until_ms,omitempty"`
	ticks *cron.Schedule
}

func (p *period) UnmarshalJSON(text []byte) error {
	type fields period
	if err := json.Unmarshal(text, (*fields)(p)); err != nil {
		return err
	}
	zone, err := zoneNamed(p.Zone)
	if err == nil {
		p.ticks, err = cron.Parse(p.Cron, zone)
	}
	return err
}

func (p period) sameText(other period) bool { return p.Cron == other.Cron && p.Zone == other.Zone }

// next returns the first tick after t, or Never.
func (tt timetable) next(t int64) int64 {
	for _, p := range tt {
		if tick := millis(p.ticks.Next(time.UnixMilli(max(t, p.After))), Never); tick <= cmp.Or(p.Until, Never) {
			return tick
		}
	}
	return Never
}

// prev returns the last tick at or before t, or None.
func (tt timetable) prev(t int64) int64 {
	for _, p := range slices.Backward(tt) {
		if tick := millis(p.ticks.Prev(time.UnixMilli(min(t, cmp.Or(p.Until, Never)))), None); tick > p.After {
			return tick
		}
	}
	return None
}

func (tt timetable) current() period { return tt[len(tt)-1] }

// edited has the ticks of tt until at, and those of next afterwards. It drops
// what is over by accounted, but not the last tick, which may yet be handed back.
func (tt timetable) edited(next period, at, accounted, lastTick int64) timetable {
	edited := slices.Clone(tt)
	if last := &edited[len(edited)-1]; !last.sameText(next) {
		next.After = max(at, accounted, last.After, 1)
		last.Until = next.After
		edited = append(edited, next)
	}
	edited = slices.DeleteFunc(edited, func(p period) bool {
		return p.Until != 0 && timetable{p}.next(accounted) == Never && timetable{p}.next(lastTick-1) != lastTick
	})
	if edited[0].After <= accounted {
		edited[0].After = 0
	}
	return edited
}

// extended is a skip's timetable, whose last tick is last, with the ticks of from that follow it up to until.
func (tt timetable) extended(from timetable, last, until int64) timetable {
	extended := slices.Clone(tt)
	for _, p := range from {
		goesOn := len(extended) > 0 && extended.current().sameText(p) && p.After < last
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

// NextTick returns the first tick after t of a stored plan, or the zero Time if there is none.
// ok is false if this host cannot read the plan.
func NextTick(planText string, t time.Time) (next time.Time, ok bool) {
	p, _ := plans{}.read(planText)
	if p == nil {
		return time.Time{}, false
	}
	return instant(p.Timetable.next(t.UnixMilli())), true
}

func encode(value any) string {
	text, _ := json.Marshal(value) // plans and timetables have only strings and numbers
	return string(text)
}

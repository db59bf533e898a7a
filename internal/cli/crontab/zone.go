package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/zonename"
)

// zones chooses the zone of each job.
type zones struct {
	loaded map[string]*time.Location // A zone takes kilobytes, so jobs share it.
	cronTZ *time.Location
	// fallback is nil while the user has yet to be asked for a zone.
	fallback *time.Location
}

func newZones(o Options) *zones {
	z := &zones{loaded: map[string]*time.Location{}, fallback: o.Zone}
	if z.fallback == nil && sameClock(o.HostZone, time.UTC, o.Now) {
		z.fallback = time.UTC
	}
	return z
}

func (z *zones) load(name string) (*time.Location, error) {
	if zone := z.loaded[name]; zone != nil {
		return zone, nil
	}
	zone, err := zonename.Load(name)
	if err == nil {
		z.loaded[name] = zone
	}
	return zone, err
}

func (z *zones) setCronTZ(name string) error {
	if name == "" {
		z.cronTZ = nil
		return nil
	}
	zone, err := z.load(name)
	z.cronTZ = cmp.Or(zone, time.UTC) // The jobs below a bad name are not at fault too.
	if err != nil {
		return fmt.Errorf("CRON_TZ: %w", err)
	}
	return nil
}

// zoneOf returns the zone of the job on the current line, given its own, if any.
func (p *parser) zoneOf(expr string, own *time.Location) *time.Location {
	z := p.zones
	if zone := cmp.Or(own, z.cronTZ); zone != nil {
		return zone
	}
	if strings.EqualFold(firstWord(expr), "@every") {
		return cmp.Or(z.fallback, time.UTC)
	}
	if z.fallback == nil {
		p.fail(p.line, errors.New("this host is not on UTC all year and the job has no zone: "+
			"put a line such as CRON_TZ=Europe/Berlin or CRON_TZ=UTC above it, or pass --zone"))
		z.fallback = time.UTC // One line cures every job, so ask once.
	}
	if tz := p.env.get("TZ"); tz != "" && p.tzLine != 0 {
		if meant, err := z.load(strings.TrimPrefix(tz, ":")); err != nil || !sameClock(meant, z.fallback, p.options.Now) {
			p.warn(p.tzLine, "TZ only reaches the commands, and the schedules below are in %s: set CRON_TZ to change that", z.fallback)
		}
		p.tzLine = 0
	}
	return z.fallback
}

// sameClock reports whether two zones agree throughout the coming year. London
// in winter must not pass for UTC.
func sameClock(a, b *time.Location, now time.Time) bool {
	for week := range 53 {
		t := now.AddDate(0, 0, 7*week)
		_, offsetA := t.In(a).Zone()
		_, offsetB := t.In(b).Zone()
		if offsetA != offsetB {
			return false
		}
	}
	return true
}

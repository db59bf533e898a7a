package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/zonename"
)

// setCronTZ sets the zone of the jobs below, or cancels it if the name is empty.
func (p *parser) setCronTZ(name string) error {
	p.warnOfIdleZone()
	p.cronTZ, p.idleCronTZ = nil, 0
	if name == "" {
		return nil
	}
	zone, err := zonename.Load(name)
	p.cronTZ, p.idleCronTZ = cmp.Or(zone, time.UTC), p.line // The jobs below a bad name are not at fault too.
	if err != nil {
		return fmt.Errorf("CRON_TZ: %w", err)
	}
	return nil
}

// warnOfIdleZone catches a file for supercronic, where the last CRON_TZ is the zone of every job.
func (p *parser) warnOfIdleZone() {
	if p.idleCronTZ != 0 {
		p.warn(p.idleCronTZ, "no job follows this CRON_TZ, and it applies only to the jobs below it: move it above them")
	}
}

// defaultZone returns the zone of a job that has none of its own.
func (p *parser) defaultZone(expr string) *time.Location {
	o := &p.options
	if p.cronTZ != nil || strings.EqualFold(firstWord(expr), "@every") {
		return cmp.Or(p.cronTZ, o.Zone)
	}
	if o.Zone == nil && !sameClock(o.HostZone, time.UTC, o.Now) {
		p.fail(p.line, errors.New("this host is not on UTC all year and the job has no zone: "+
			"put a line such as CRON_TZ=Europe/Berlin or CRON_TZ=UTC above it, or pass --zone"))
	}
	o.Zone = cmp.Or(o.Zone, time.UTC) // One line cures every job, so ask once.
	if tz := p.env.get("TZ"); tz != "" && p.tzLine != 0 {
		if meant, err := zonename.Load(strings.TrimPrefix(tz, ":")); err != nil || !sameClock(meant, o.Zone, o.Now) {
			p.warn(p.tzLine, "TZ only reaches the commands, and the schedules below are in %s: set CRON_TZ to change that", o.Zone)
		}
		p.tzLine = 0
	}
	return o.Zone
}

// sameClock reports whether two zones agree throughout the coming year. London
// in winter must not pass for UTC.
func sameClock(a, b *time.Location, now time.Time) bool {
	for week := range 53 {
		t := now.AddDate(0, 0, 7*week)
		if t.In(a).Format("-0700") != t.In(b).Format("-0700") {
			return false
		}
	}
	return true
}

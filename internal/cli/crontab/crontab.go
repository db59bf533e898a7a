// Package crontab reads a user crontab as cron does, with six- and seven-field
// schedules and dblock's settings comments besides.
//
// The same file runs on every host of a cluster, so nothing that is read here
// may depend on the host: not on its zone, and not on the commands it has.
package crontab

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

// These limits bound the memory that any input can cost.
const (
	maxFileBytes = 8 << 20
	maxLineBytes = 16 << 10
	maxJobs      = 20_000
	maxVariables = 256
	maxErrors    = 1000
)

// Options is what [Read] needs to know of the world outside the file.
type Options struct {
	// Zone is for jobs with no zone setting and no CRON_TZ. If it is nil they
	// are in UTC, provided that HostZone is.
	Zone *time.Location
	// HostZone is the zone that the system's cron would use. Default: time.Local.
	HostZone *time.Location
	// Now is the time after which each job must fire. Default: time.Now().
	Now time.Time
}

// File is a crontab without errors.
type File struct {
	Jobs     []Job
	Warnings []string // each "name:line: text"
}

// Job is one schedule line, with the variables and settings that apply to it.
type Job struct {
	Line int
	// Type and ID name the job's lock.
	Type, ID string

	// Expr is the schedule's fields with one space between them.
	Expr     string
	Zone     *time.Location
	Schedule *cron.Schedule

	// Shell runs Command with -c and Stdin as its input.
	Shell, Command, Stdin string
	// Env has a KEY=value for each variable set above the line, in the order of
	// their latest assignments. Jobs share it: append to it, but do not change it.
	Env []string

	// The rest is from the settings comment, and zero where that is silent.
	TTL, Timeout, RetryDelay time.Duration
	Attempts                 int
	RunMissed                bool
}

// Read reads a crontab, calling it name in messages. Its error has a line
// "name:line: cause and cure" for each bad line of the file.
func Read(name string, r io.Reader, o Options) (*File, error) {
	if o.Zone == time.Local {
		return nil, fmt.Errorf("%s: %w", name, errLocalZone)
	}
	if o.HostZone == nil {
		o.HostZone = time.Local
	}
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
	text, err := readText(name, r)
	if err != nil {
		return nil, err
	}

	p := &parser{name: name, options: o, warned: map[string]bool{}, lineOfLock: map[string]int{}, zones: newZones(o)}
	for line := range strings.Lines(text) {
		p.line++
		if len(p.errs) == maxErrors {
			p.fail(p.line, fmt.Errorf("stopped after %d errors: is this a crontab?", maxErrors))
			return nil, errors.Join(p.errs...)
		}
		if err := p.readLine(line); err != nil {
			p.fail(p.line, err)
		}
		if len(p.file.Jobs) > maxJobs {
			p.fail(p.line, fmt.Errorf("more than %d jobs: split the file", maxJobs))
			return nil, errors.Join(p.errs...)
		}
	}
	if p.pending.line != 0 {
		p.fail(p.pending.line, errors.New("this settings comment has no job below it: move it above its job"))
	}
	if len(p.errs) > 0 {
		return nil, errors.Join(p.errs...)
	}
	if len(p.file.Jobs) == 0 {
		p.warn(max(p.line, 1), "the file ends without any job, so nothing will run")
	}
	return &p.file, nil
}

// parser holds what the lines so far have put in force.
type parser struct {
	name    string
	options Options
	line    int

	env        environment
	pending    settings // waiting for their job
	zones      *zones
	lineOfLock map[string]int
	tzLine     int // of the TZ assignment in force

	file   File
	warned map[string]bool
	errs   []error
}

func (p *parser) fail(line int, err error) {
	p.errs = append(p.errs, fmt.Errorf("%s:%d: %w", p.name, line, err))
}

func (p *parser) warn(line int, format string, args ...any) {
	p.file.Warnings = append(p.file.Warnings, fmt.Sprintf("%s:%d: %s", p.name, line, fmt.Sprintf(format, args...)))
}

// warnOnce gives only the first warning on a topic.
func (p *parser) warnOnce(topic string, line int, format string, args ...any) {
	if !p.warned[topic] {
		p.warned[topic] = true
		p.warn(line, format, args...)
	}
}

func (p *parser) readLine(raw string) error {
	line, err := cleanLine(raw)
	switch {
	case err != nil:
		p.pending = settings{} // The line may have been their job.
		return err
	case line == "":
		return nil
	case line[0] == '#':
		return p.readComment(line)
	}
	if name, value, ok := cutAssignment(line); ok {
		return p.readAssignment(name, value)
	}
	return p.readJob(line)
}

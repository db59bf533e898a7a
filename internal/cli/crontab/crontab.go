// Package crontab reads a crontab as cron does, with six- and seven-field
// schedules and dblock's settings comments besides.
//
// The same file runs on every host of a cluster, so what a line means may not
// depend on the host. Its zone, accounts and programs only decide whether a
// line is refused or warned of.
package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/zonename"
)

// These limits bound the memory that any input can cost.
const (
	maxFileBytes = 8 << 20
	maxLineBytes = 16 << 10
	maxJobs      = 20_000
	maxVariables = 256
	maxErrors    = 1000
)

// maxEnvBytes is half of what macOS lets a process start with, which is less than Linux does.
// The rest is for dblock's own environment.
const maxEnvBytes = 512 << 10

// Options is what [Read] needs to know of the world outside the file.
type Options struct {
	// Zone is for jobs with no zone setting and no CRON_TZ. If it is nil they
	// are in UTC, provided that HostZone is.
	Zone *time.Location
	// HostZone is the zone that the system's cron would use. Default: time.Local.
	HostZone *time.Location
	// Now is the time after which a job that never fires draws a warning. Default: time.Now().
	Now time.Time
	// Type is the type of jobs that give none. Default: "job".
	Type string
	// System says that an account stands between each schedule and its command.
	// A job for another account than the process's is an error.
	System bool
	// Check makes that error a warning, for a file that will not be run here.
	Check bool
}

// File is a crontab without errors.
type File struct {
	Jobs     []Job
	Warnings []string // each "name:line: text"
	Notes    []string // the same, for what is likely right but worth a look
}

// Job is one schedule line, with the variables and settings that apply to it.
type Job struct {
	Line int
	// Type and ID name the job's lock.
	Type, ID string

	// Expr is the schedule's fields, after any CRON_TZ= of its line, with one
	// space between them. Its years may be over.
	Expr     string
	Zone     *time.Location
	Schedule *cron.Schedule

	// Account is the account that a system crontab names.
	Account string
	// Shell runs Command with -c and Stdin as its input.
	Shell, Command, Stdin string
	// Env has a KEY=value for each variable set above the line, in the order of
	// their latest assignments. Jobs share it: append to it, but do not change it.
	Env []string

	// The rest is from the settings comment, and zero where that is silent.
	TTL, Timeout, RetryDelay, MaxLate time.Duration
	Attempts                          int
	Missed                            string // "skip", "latest" or "all"
}

// Read reads a crontab, calling it name in messages. Its error has a line
// "name:line: cause and cure" for each bad line of the file.
func Read(name string, r io.Reader, o Options) (*File, error) {
	if o.Zone == time.Local {
		return nil, fmt.Errorf("%s: %w", name, zonename.ErrLocal)
	}
	o.HostZone, o.Type = cmp.Or(o.HostZone, time.Local), cmp.Or(o.Type, "job")
	if kind, _, err := splitName(o.Type+"/id", ""); err != nil || kind != o.Type {
		return nil, fmt.Errorf("--type is %.200q: give 1 to %d characters of text, with no slash", o.Type, maxNameChars)
	}
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
	text, err := readText(name, r)
	if err != nil {
		return nil, err
	}

	p := &parser{name: name, options: o, warned: map[string]bool{}, lineOfLock: map[string]int{}}
	for line := range strings.Lines(text) {
		p.line++
		if len(p.errs) >= maxErrors {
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
	p.warnOfIdleZone()
	p.warnOfUnnamed()
	return &p.file, nil
}

// parser holds what the lines so far have put in force.
type parser struct {
	name    string
	options Options
	line    int

	env        environment
	pending    settings // waiting for their job
	cronTZ     *time.Location
	idleCronTZ int // the line that set cronTZ, until a job follows it
	tzLine     int // of the TZ assignment in force
	lineOfLock map[string]int
	ownAccount string // once a line has named it
	unnamed    []int  // indexes of jobs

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
	if name, value, ok := cutAssignment(line); ok && (!strings.HasPrefix(line, zonePrefix) || !precedesJob(name, value)) {
		return p.readAssignment(name, value)
	}
	return p.readJob(line)
}

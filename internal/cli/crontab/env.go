package crontab

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// environment is a list of KEY=value that is never changed in place, so that
// all the jobs between two assignments can share one.
type environment []string

func (e environment) index(name string) int {
	return slices.IndexFunc(e, func(entry string) bool {
		return len(entry) > len(name) && entry[len(name)] == '=' && strings.HasPrefix(entry, name)
	})
}

func (e environment) get(name string) string {
	if i := e.index(name); i >= 0 {
		return e[i][len(name)+1:]
	}
	return ""
}

func (e environment) with(name, value string) environment {
	entry := environment{name + "=" + value}
	if i := e.index(name); i >= 0 {
		return slices.Clip(slices.Concat(e[:i], e[i+1:], entry))
	}
	return slices.Clip(slices.Concat(e, entry))
}

// An unquoted name may not start as a schedule does: "0=5 * * * * cmd" is a
// mistyped job.
var assignment = regexp.MustCompile(`^(?:"([^"=]+)"|'([^'=]+)'|([\pL_][^ \t=]*))[ \t]*=[ \t]*`)

func cutAssignment(line string) (name, value string, ok bool) {
	m := assignment.FindStringSubmatch(line)
	if m == nil {
		return "", "", false
	}
	return m[1] + m[2] + m[3], line[len(m[0]):], true
}

// precedesJob reports whether a value is one word and then a job.
func precedesJob(name, value string) bool {
	_, rest := cutWord(value)
	for strings.Contains(firstWord(rest), "=") {
		_, rest = cutWord(rest)
	}
	if name == "TZ" || name == "CRON_TZ" { // No zone has a space.
		return strings.IndexAny(rest, "0123456789*@") == 0
	}
	return !startsWithQuote(value) && strings.ContainsAny(rest, "*@") && isJobLine(rest)
}

const noMail = "dblock sends no mail, so use --on-failure to hear of failed jobs"

// unhonoured has the variables that some cron acts on and dblock only passes on.
var unhonoured = map[string]string{
	"MAILTO":                    noMail,
	"MAILFROM":                  noMail,
	"CONTENT_TYPE":              noMail,
	"CONTENT_TRANSFER_ENCODING": noMail,
	"RANDOM_DELAY":              "jobs start on their tick, so put any delay in the command",
	"START_HOURS_RANGE":         "put the hours in the schedule",
	"CRON_WITHIN":               `use "# dblock: max-late=..." to say how late a job may start`,
}

func (p *parser) readAssignment(name, value string) error {
	if precedesJob(name, value) {
		p.pending = settings{}
		return fmt.Errorf("a schedule follows the value of %s, so cron would take the job for part of it: "+
			"start the line with CRON_TZ=ZONE to set the job's zone, put a variable on a line of its own, or quote the value", name)
	}
	if err := nameInvisible(strings.ReplaceAll(name, " ", "")); err != nil {
		return err
	}
	if startsWithQuote(value) {
		inside, rest, closed := cutQuoted(value)
		if !closed || rest != "" {
			return fmt.Errorf("the value of %s starts with a quote, so it must end at the matching one: no comment or other text may follow", name)
		}
		value = inside
	}
	if len(p.env) == maxVariables && p.env.index(name) < 0 {
		return fmt.Errorf("more than %d variables: have the commands read them from a file", maxVariables)
	}
	p.env = p.env.with(name, value)

	switch {
	case name == "CRON_TZ":
		return p.zones.setCronTZ(value)
	case name == "TZ":
		p.tzLine = p.line
	case name == "SHELL" && value == "":
		return fmt.Errorf("SHELL is empty: name a shell, such as %s", defaultShell)
	case name == "PATH" && strings.Contains(value, "$"):
		p.warnOnce(name, p.line, "as in cron, $ is not expanded in a variable: write PATH out in full")
	case unhonoured[name] != "" && value != "":
		p.warnOnce(name, p.line, "%s has no effect: %s", name, unhonoured[name])
	}
	return nil
}

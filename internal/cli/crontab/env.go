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

func (e environment) get(name string) string {
	for _, entry := range e {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (e environment) with(name, value string) environment {
	others := slices.DeleteFunc(slices.Clone(e), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	return slices.Clip(append(others, name+"="+value))
}

func (e environment) size() (bytes int) {
	for _, entry := range e {
		bytes += len(entry)
	}
	return bytes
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
	return strings.IndexAny(value, quotes) != 0 && strings.ContainsAny(rest, "*@") && isJobLine(rest)
}

const quotes = `"'`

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
	if strings.IndexAny(value, quotes) == 0 {
		inside, rest, closed := strings.Cut(value[1:], value[:1]) // There are no escapes, as in cron.
		if !closed || rest != "" {
			return fmt.Errorf("the value of %s starts with a quote, so it must end at the matching one: "+
				"no comment or other text may follow", name)
		}
		value = inside
	}
	env := p.env.with(name, value)
	if len(env) > maxVariables {
		return fmt.Errorf("more than %d variables: have the commands read them from a file", maxVariables)
	}
	if env.size() > maxEnvBytes {
		return fmt.Errorf("the variables come to over %d KiB, too much to start a job with: have the commands read them from a file",
			maxEnvBytes>>10)
	}
	p.env = env

	switch {
	case name == "CRON_TZ":
		return p.setCronTZ(value)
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

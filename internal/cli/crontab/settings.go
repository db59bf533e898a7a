package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/mysqldblock/mysql-dblock/internal/duration"
	"github.com/mysqldblock/mysql-dblock/internal/zonename"
)

const (
	marker      = "dblock:"
	maxDuration = 365 * 24 * time.Hour
	maxAttempts = 1_000_000
)

var settingKeys = []string{"name", "zone", "ttl", "timeout", "attempts", "retry-delay", "missed", "max-late"}

// settings is what the comments since the last job have said of the next.
type settings struct {
	line int // of the first comment; 0 if there has been none
	keys []string
	job  Job
}

// markerLike matches a comment that was meant for settings, which must not be lost.
var markerLike = regexp.MustCompile(`(?i)^#+ ?(dblock ?[:：]|dblock[ ;,-]+[a-z_-]+ ?=|` +
	`db[ _-]?[lo][a-z]{2,4}[ :：;,-]+(` + strings.Join(settingKeys, "|") + `) ?=)`)

func (p *parser) readComment(line string) error {
	text := strings.TrimLeftFunc(line[1:], isInvisible)
	if pairs, ok := strings.CutPrefix(text, marker); ok {
		return p.readSettings(strings.TrimLeftFunc(pairs, unicode.IsSpace))
	}
	if markerLike.MatchString(strings.Join(strings.Fields(line), " ")) {
		return errors.New(`this looks like a settings comment: start it with exactly "# dblock:", or reword it`)
	}
	// Otherwise a job that is commented out would hand its name to the next one.
	if above := p.pending.line; above != 0 && isJobLine(strings.TrimLeft(text, "#"+blanks)) {
		p.pending = settings{}
		p.fail(above, fmt.Errorf(`the job of this settings comment is commented out on line %d: `+
			`disable the settings too, as "# # dblock:", or move them directly above their job`, p.line))
	}
	return nil
}

func (p *parser) readSettings(text string) error {
	if text == "" {
		return errors.New("the settings comment is empty: add settings, such as name=backup, or remove it")
	}
	p.pending.line = cmp.Or(p.pending.line, p.line)
	for text != "" {
		key, value, rest, err := cutSetting(text)
		if err != nil {
			return err
		}
		if !slices.Contains(settingKeys, key) {
			return fmt.Errorf("unknown setting %q: use %s", key, strings.Join(settingKeys, ", "))
		}
		if slices.Contains(p.pending.keys, key) {
			return fmt.Errorf("%s is set twice for one job: remove one", key)
		}
		p.pending.keys = append(p.pending.keys, key)
		if err := p.set(&p.pending.job, key, value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		text = rest
	}
	return nil
}

// setting matches key=value, where the value is quoted or is one word.
var setting = regexp.MustCompile(`^([^ \t=]*)=(?:"([^"]*)"|'([^']*)'|([^ \t"'][^ \t]*))(?:[\s\pZ]+|$)`)

func cutSetting(text string) (key, value, rest string, err error) {
	m := setting.FindStringSubmatch(text)
	if m == nil || strings.TrimRight(m[4], ",;") != m[4] || strings.ContainsAny(m[4], "=“”‘’") {
		return "", "", "", fmt.Errorf(`cannot read the setting %q: write key=value with no space round "=", separate settings with spaces only, `+
			`and quote a value that has spaces or punctuation in matching plain quotes`, firstWord(text))
	}
	return m[1], m[2] + m[3] + m[4], text[len(m[0]):], nil
}

func (p *parser) set(job *Job, key, value string) (err error) {
	switch key {
	case "name":
		job.Type, job.ID, err = splitName(value, p.options.Type)
	case "zone":
		job.Zone, err = zonename.Load(value)
	case "ttl":
		job.TTL, err = durationFrom(value, time.Second)
	case "timeout":
		job.Timeout, err = durationFrom(value, time.Millisecond)
	case "retry-delay":
		job.RetryDelay, err = durationFrom(value, 0)
	case "max-late":
		job.MaxLate, err = durationFrom(value, time.Millisecond)
	case "attempts":
		job.Attempts, err = strconv.Atoi(value)
		if err != nil || job.Attempts < 1 || job.Attempts > maxAttempts {
			return fmt.Errorf("%q is not a whole number from 1 to %d", value, maxAttempts)
		}
	case "missed":
		job.Missed = value
		if value != "skip" && value != "latest" && value != "all" {
			return fmt.Errorf("%q is not skip, latest or all", value)
		}
	}
	return err
}

func durationFrom(text string, least time.Duration) (time.Duration, error) {
	d, err := duration.Parse(text)
	if err == nil && (d < least || d > maxDuration) {
		return 0, fmt.Errorf("%s is out of range: use %s to a year (365d)", text, least)
	}
	return d, err
}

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
)

const (
	marker      = "dblock:"
	maxDuration = 365 * 24 * time.Hour
	maxAttempts = 1_000_000
)

var settingKeys = []string{"name", "zone", "ttl", "timeout", "attempts", "retry-delay", "missed"}

// settings is what the comments since the last job have said of the next.
type settings struct {
	line int // of the first comment; 0 if there has been none
	keys []string
	job  Job
}

// markerLike finds the word that stands where the marker would, its colon, and
// the key that follows it.
var markerLike = regexp.MustCompile(`(?i)^#+\s*((?:db[ _-])?[a-z]{1,8})\b\s*([:：])?[\s\p{Zs};,-]*(?:([a-z_-]+)\s*=)?`)

func (p *parser) readComment(line string) error {
	text := strings.TrimLeft(line[1:], blanks)
	if pairs, ok := strings.CutPrefix(text, marker); ok {
		return p.readSettings(strings.TrimLeft(pairs, blanks))
	}
	if isNearMarker(strings.Join(strings.Fields(line), " ")) {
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

func isNearMarker(comment string) bool {
	m := markerLike.FindStringSubmatch(comment)
	if m == nil {
		return false
	}
	word, colon, key := strings.ToLower(m[1]), m[2], strings.ToLower(m[3])
	if word == "dblock" {
		return colon != "" || key != ""
	}
	return editDistance(word, "dblock") <= 2 && slices.Contains(settingKeys, key)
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

func cutSetting(text string) (key, value, rest string, err error) {
	word, rest := cutWord(text)
	key, value, ok := strings.Cut(word, "=")
	switch {
	case !ok || value == "":
		return "", "", "", fmt.Errorf(`cannot read the setting %q: write key=value with no space round "=", and quote a value that has spaces`, word)
	case startsWithQuote(value):
		inside, after, closed := cutQuoted(text[len(key)+1:])
		if stuck, next := cutWord(after); closed && stuck == "" {
			return key, inside, next, nil
		}
		return "", "", "", fmt.Errorf("the value of %q starts with a quote, so it must end at the matching one", key)
	case strings.HasSuffix(value, ",") || strings.HasSuffix(value, ";") || strings.ContainsAny(value, "=“”‘’"):
		return "", "", "", fmt.Errorf("cannot read the setting %q: separate settings with spaces only, and use plain quotes round a value with punctuation", word)
	}
	return key, value, rest, nil
}

func (p *parser) set(job *Job, key, value string) (err error) {
	switch key {
	case "name":
		job.Type, job.ID, err = splitName(value)
	case "zone":
		job.Zone, err = p.zones.load(value)
	case "ttl":
		job.TTL, err = duration(value, time.Second)
	case "timeout":
		job.Timeout, err = duration(value, time.Millisecond)
	case "retry-delay":
		job.RetryDelay, err = duration(value, 0)
	case "attempts":
		job.Attempts, err = strconv.Atoi(value)
		if err != nil || job.Attempts < 1 || job.Attempts > maxAttempts {
			return fmt.Errorf("%q is not a whole number from 1 to %d", value, maxAttempts)
		}
	case "missed":
		job.RunMissed = value == "latest"
		if !job.RunMissed && value != "skip" {
			return fmt.Errorf("%q is neither skip nor latest", value)
		}
	}
	return err
}

func duration(text string, least time.Duration) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration: use h, m and s, as in 90s, 1h30m or 48h", text)
	}
	if d < least || d > maxDuration {
		return 0, fmt.Errorf("%s is out of range: use %s to a year (8760h)", text, least)
	}
	return d, nil
}

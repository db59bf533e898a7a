package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

// A schedule has five, six or seven fields, and nothing marks its end. Trying
// the longest that parses would turn "0 0 12 * * MON-FRY cmd" into a monthly
// job that runs MON-FRY. So the split goes by what each word looks like, valid
// or not, and the schedule that results must then parse.

const commandCure = `if it is the command, write its path or put "command" before it`

// splitJob splits a line into its schedule and the rest. It does not check that
// the schedule is valid or that the rest is there.
func splitJob(line string) (expr, rest string, err error) {
	var fields []string
	rest = line
	take := func() {
		var word string
		word, rest = cutWord(rest)
		fields = append(fields, word)
	}

	take()
	switch first := fields[0]; {
	case strings.EqualFold(first, "@every"):
		take()
		if word, _ := cutWord(rest); isDuration(word) {
			return "", "", errors.New("@every takes one duration: write it without spaces, as in 1h30m")
		}
	case strings.HasPrefix(first, "@"):
	case first == "export":
		return "", "", errors.New(`a crontab is not a shell script: write NAME=value without "export"`)
	case first == marker:
		return "", "", errors.New(`settings go in a comment: start the line with "# dblock:"`)
	default:
		for len(fields) < 5 && rest != "" {
			take()
		}
		if rest == "" {
			return "", "", errors.New("expected five to seven schedule fields and a command, NAME=value, or a # comment")
		}
		sixth, err := startsWithSixthField(fields, rest)
		if err != nil {
			return "", "", err
		}
		if sixth {
			take()
			if word, _ := cutWord(rest); looksLikeField(word) {
				take()
			}
		}
	}
	expr = strings.Join(fields, " ")
	return expr, rest, checkCommandStart(expr, rest)
}

// startsWithSixthField decides whether the word after five fields is another.
func startsWithSixthField(five []string, rest string) (bool, error) {
	word, after := cutWord(rest)
	if five[3] == "?" || looksLikeField(word) {
		return true, nil
	}
	// What remains in doubt is a lower-case word such as "mon" or "fry". A near
	// miss counts only if the third field reads as an hour that was chosen.
	doubtful := isWeekday(word) && len(word) >= 3 || isMisspeltWeekday(word) && five[2] != "*"
	switch {
	case !doubtful || after != "" && strings.ContainsAny(after[:1], "-<>|&;"):
		return false, nil
	case !parses(five):
		return true, nil
	}
	return false, fmt.Errorf("%q could be a day of week or the command: "+
		"if it is a day, write its three-letter name in capitals; %s", word, commandCure)
}

func checkCommandStart(expr, command string) error {
	word, _ := cutWord(command)
	for _, r := range word {
		if unicode.In(r, unicode.Z, unicode.Cf) {
			return fmt.Errorf("the invisible character %U follows the schedule %q: retype it as a plain space", r, expr)
		}
	}
	if strings.HasPrefix(word, "-") {
		return fmt.Errorf("%q follows the schedule %q, and no command starts with a dash: "+
			"look for a missing field or a space within a range, and remove cron's own options (-n, -q, -s)", word, expr)
	}
	if looksLikeField(word) {
		return fmt.Errorf("%q looks like one field too many after the schedule %q: remove it, or %s", word, expr, commandCure)
	}
	return nil
}

// splitHint adds to the refusal of a schedule whose last word may be a command.
func splitHint(expr string) string {
	fields := strings.Fields(expr)
	last := fields[len(fields)-1]
	switch {
	case len(fields) == 5 && !looksLikeField(last) && !isWeekday(last):
		return " (if that is the command, a field is missing)"
	case len(fields) > 5 && !strings.ContainsAny(last, "*?") && parses(fields[:len(fields)-1]):
		return fmt.Sprintf(" (%q was read as a field: %s)", last, commandCure)
	default:
		return ""
	}
}

// isJobLine reports whether a line has a valid schedule and more.
func isJobLine(line string) bool {
	expr, rest, err := splitJob(line)
	return err == nil && rest != "" && parses([]string{expr})
}

func parses(fields []string) bool {
	_, err := cron.Parse(strings.Join(fields, " "), nil)
	return err == nil
}

var durationUnit = regexp.MustCompile(`^(?i:hours?|min(ute)?s?|sec(ond)?s?)$`)

func isDuration(word string) bool {
	_, err := time.ParseDuration(word)
	return err == nil || durationUnit.MatchString(word)
}

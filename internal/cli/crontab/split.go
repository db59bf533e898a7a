package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/duration"
)

// A schedule has five, six or seven fields, and nothing marks its end. Trying
// the longest that parses would turn "0 0 12 * * MON-FRY cmd" into a monthly
// job that runs MON-FRY. So a word is a field if it has a field's shape, valid
// or not, and the schedule that results must then parse.

const (
	dayName  = `(?i:(sun|mon|tues|wednes|thurs|fri|satur)dayl?|tues|thurs?|(sun|mon|tue|wed|thu|fri|sat)l?)`
	dayShape = `(` + dayName + `|(?i:(su|mo|tu|we|th|fr|sa)[a-z]?))`
	capitals = `(SUN|MON|TUE|WED|THU|FRI|SAT)`
)

var (
	wholeDayName = regexp.MustCompile(`^` + dayName + `$`)
	wholeDay     = regexp.MustCompile(`^` + dayShape + `$`)
	nearDay      = regexp.MustCompile(`^(?i)(` + oneLetterOff("sun mon tue wed thu fri sat") + `)([-,]\w{2,3})*$`)
	fieldShape   = regexp.MustCompile(`^(` + strings.Join([]string{
		`[*?,;＊？，].*|/\d[\d,/-]*`,
		`\pN[\pN\pP]*([A-Za-z][\d-]*|` + dayName + `)?`,           // 1-5, 6L, 1-FRI
		`((19|2[01])\w\w|.0\d\d)([-,/]\d\w*)*`,                    // a year
		dayShape + `([-,]` + dayShape + `)+`,                      // sat,sun
		dayName + `([-;]|,.*|(\pP(` + dayShape + `|\d+))+(,.*)?)`, // fri#3
		capitals + `([-,#].*|.` + capitals + `)|...[-,]` + capitals,
		`L|[A-Z]([-,][A-Z\d])+|WEEK(DAY|END)S?`,
	}, "|") + `)$`)
)

// oneLetterOff is a pattern for these words with any one character mistyped.
func oneLetterOff(words string) string {
	var patterns []string
	for word := range strings.FieldsSeq(words) {
		for i := range word {
			patterns = append(patterns, word[:i]+`[\w,;-]`+word[i+1:])
		}
	}
	return strings.Join(patterns, "|")
}

// isField reports whether a word is a day of week or a year rather than the
// start of a command. It says no to "mon", which only its place can tell.
func isField(word string) bool {
	return word != "7z" && fieldShape.MatchString(word) || word != strings.ToLower(word) && wholeDay.MatchString(word)
}

const (
	zonePrefix  = "CRON_TZ="
	commandCure = `if it is the command, write its path or put "command" before it`
)

// splitJob splits a line into its zone prefix and fields, and the rest. It does
// not check that the schedule is valid or that the rest is there.
func splitJob(line string) (prefix string, fields []string, rest string, err error) {
	rest = line
	if strings.HasPrefix(line, zonePrefix) {
		prefix, rest = cutWord(line)
	}
	take := func() {
		var word string
		word, rest = cutWord(rest)
		fields = append(fields, word)
	}

	take()
	switch first := fields[0]; {
	case strings.EqualFold(first, "@every"):
		take()
		if _, notOne := duration.Parse(firstWord(rest)); notOne == nil {
			err = errors.New("@every takes one duration: write it without spaces, as in 1h30m")
		}
	case strings.HasPrefix(first, "@"):
	case first == "export":
		err = errors.New(`a crontab is not a shell script: write NAME=value without "export"`)
	default:
		for len(fields) < 5 && rest != "" {
			take()
		}
		var sixth bool
		if sixth, err = startsWithSixthField(fields, rest); sixth {
			if take(); isField(firstWord(rest)) {
				take()
			}
		}
	}
	return prefix, fields, rest, err
}

// startsWithSixthField decides whether the word after five fields is another.
func startsWithSixthField(five []string, rest string) (bool, error) {
	word, after := cutWord(rest)
	switch {
	case rest == "":
		return false, errors.New(`expected five to seven schedule fields and a command, NAME=value, or a comment: ` +
			`settings start with "# dblock:"`)
	case five[3] == "?" || isField(word):
		return true, nil
	case !wholeDayName.MatchString(word) || strings.IndexAny(after, "-<>|&;") == 0:
		return false, nil
	case !parses(five) || isField(firstWord(after)):
		return true, nil
	}
	return false, fmt.Errorf("%q could be a day of week or the command: "+
		"if it is a day, write its three-letter name in capitals; %s", word, commandCure)
}

// checkCommandStart refuses a command that is more likely part of the schedule.
func checkCommandStart(expr, command string) error {
	word := command[:strings.IndexAny(command+" ", blanks)]
	switch {
	case word == "" || word[0] == '#' || word[0] == '%':
		return fmt.Errorf("no command follows the schedule %q: add one, or check that no field is missing", expr)
	case word[0] == '-':
		return fmt.Errorf("%q follows the schedule %q, and no command starts with a dash: "+
			"look for a missing field or a space within a range, and remove cron's own options (-n, -q, -s)", word, expr)
	case isField(word):
		return fmt.Errorf("%q looks like one field too many after the schedule %q: remove it, or %s", word, expr, commandCure)
	}
	return nameInvisible(word)
}

// isJobLine reports whether a line has a valid schedule and a command.
func isJobLine(line string) bool {
	_, fields, rest, err := splitJob(line)
	return err == nil && checkCommandStart("", rest) == nil && parses(fields)
}

func parses(fields []string) bool {
	_, err := cron.Parse(strings.Join(fields, " "), nil)
	return err == nil
}

// cutWord splits text at its first white space of any kind, since a line copied
// from a web page has no-break spaces between its fields.
func cutWord(text string) (word, rest string) {
	i := strings.IndexFunc(text, unicode.IsSpace)
	if i < 0 {
		return text, ""
	}
	return text[:i], strings.TrimLeftFunc(text[i:], unicode.IsSpace)
}

func firstWord(text string) string {
	word, _ := cutWord(text)
	return word
}

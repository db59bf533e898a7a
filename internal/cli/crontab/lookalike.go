package crontab

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	weekdays = strings.Fields("sunday monday tuesday wednesday thursday friday saturday")

	// Programs whose names are one letter away from a weekday's.
	nearWeekdayPrograms = strings.Fields("man mvn sar sbt set sum svn tee")

	shellSyntax = regexp.MustCompile("^[.~]+/|^/\\D|^[\\[{(!\\\\]|[$=<>&|\"'`]")
	wildcard    = regexp.MustCompile(`^[*?,＊？，]`)

	// fieldShapes are the forms of a field that no program's name is likely to have.
	fieldShapes = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`((19|2[01])\w\w|.0\d\d)([-,/]\d\w*)*`,      // 20xx, x031-2035
		`[A-Za-z][-,#]\d+`,                          // L-2, l-5
		capitalDay + `([-,#].*|....)`,               // MON-XYZ, MONxFRI
		`....` + capitalDay,                         // M0N-FRI
		`(?i:[mtwfs][a-z]?([-,][mtwfs][a-z]?)+)`,    // M-F
		`L|H|LW|WEEK(DAY|END)S?|[Ww]eek(day|end)s?`, // from other schedulers, or guessed
		`JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC`,
	}, "|") + `)$`)

	numberSuffix = regexp.MustCompile(`^(?i:.|am|pm|st|nd|rd|th|lw)$`)
)

const capitalDay = `(SUN|MON|TUE|WED|THU|FRI|SAT)`

// looksLikeField reports whether a word is a day of week or a year, perhaps
// mistyped, rather than the start of a command. It says no to a word such as
// "mon", which only its place in the line can tell.
func looksLikeField(word string) bool {
	parts := strings.FieldsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) })
	switch {
	case wildcard.MatchString(word):
		return true
	case word == "7z" || shellSyntax.MatchString(word):
		return false
	case len(parts) == 0: // 1-5 and 2030, but not "." or ":"
		return strings.ContainsFunc(word, unicode.IsDigit)
	case fieldShapes.MatchString(word):
		return true
	case word != strings.ToLower(word) && (isWeekday(word) || isNearWeekday(word)): // FRI and Fry, but not GET
		return true
	case word == parts[0]:
		return false
	case '0' <= word[0] && word[0] <= '9': // 6L and 1-FRI, but not 2to3
		return all(parts, func(part string) bool { return numberSuffix.MatchString(part) || isWeekday(part) })
	case slices.ContainsFunc(parts, func(part string) bool { return len(part) >= 3 && isWeekday(part) }): // mon-fry, but not mon-agent
		return all(parts, func(part string) bool { return isWeekday(part) || isNearWeekday(part) || part == "to" })
	default: // mno-fry
		return len(parts) > 1 && all(parts, isMisspeltWeekday)
	}
}

// isWeekday accepts, in any case, two or more letters of a name, and FRIL.
func isWeekday(word string) bool {
	word = strings.ToLower(word)
	return len(word) >= 2 && slices.ContainsFunc(weekdays, func(day string) bool {
		return strings.HasPrefix(day, word) || word == day[:3]+"l"
	})
}

// isNearWeekday reports whether one slip separates a word from a weekday's name.
func isNearWeekday(word string) bool {
	word = strings.ToLower(word)
	return slices.ContainsFunc(weekdays, func(day string) bool { return isNear(word, day[:3]) || isNear(word, day) })
}

// isMisspeltWeekday is stricter than isNearWeekday, since many short programs
// are near some weekday: cat, run, sed, true.
func isMisspeltWeekday(word string) bool {
	word = strings.ToLower(word)
	return !slices.Contains(nearWeekdayPrograms, word) && slices.ContainsFunc(weekdays, func(day string) bool {
		return len(word) == 3 && word[0] == day[0] && isNear(word, day[:3]) || isNear(word, day)
	})
}

func isNear(a, b string) bool { return len(a) <= len(b)+1 && editDistance(a, b) <= 1 }

func all(words []string, ok func(string) bool) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !ok(word) })
}

package cron

import (
	"slices"
	"strconv"
	"strings"
)

// dialect selects the rules for lists, ranges and steps. Spring's are Quartz's.
type dialect int

const (
	unix dialect = iota
	quartz
)

// field describes one position of an expression.
type field struct {
	name     string
	min, max int
	names    []string // for min, min+1 and so on
}

var (
	monthNames   = strings.Fields("JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER")
	weekdayNames = strings.Fields("SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY")

	secondField      = &field{"second", 0, 59, nil}
	minuteField      = &field{"minute", 0, 59, nil}
	hourField        = &field{"hour", 0, 23, nil}
	dateField        = &field{"day of month", 1, 31, nil}
	monthField       = &field{"month", 1, 12, monthNames}
	weekdayField     = &field{"day of week", 1, 7, weekdayNames}
	unixWeekdayField = &field{"day of week", 0, 7, weekdayNames}
	yearField        = &field{"year", 1970, 2199, nil}
)

func (f *field) size() int { return f.max - f.min + 1 }

func (f *field) set(text string, d dialect) (set, *Error) {
	values, err := f.list(text, d)
	return setOf(values...), err
}

// list returns the values that comma-separated items name, sorted, each once.
func (f *field) list(text string, d dialect) ([]int, *Error) {
	var values []int
	for item := range strings.SplitSeq(text, ",") {
		if item == "" {
			return nil, refuse(f.name, "%q has an empty item: remove the stray comma, or the space beside it", text)
		}
		first, last, err := f.bounds(item, d)
		if err != nil {
			return nil, err
		}
		step, err := f.step(item, d)
		if err != nil {
			return nil, err
		}
		for v := first; v <= last; v += step {
			values = append(values, f.min+(v-f.min)%f.size())
		}
	}
	slices.Sort(values)
	return slices.Compact(values), nil
}

// bounds returns the ends of an item. The end of a range that wraps is counted
// on past the field's maximum, which carries a step across the wrap.
func (f *field) bounds(item string, d dialect) (first, last int, err *Error) {
	base, _, stepped := strings.Cut(item, "/")
	if base == "*" || base == "" && d == quartz {
		return f.min, f.max, nil
	}
	from, to, isRange := strings.Cut(base, "-")
	if from == "" || isRange && (to == "" || strings.Contains(to, "-")) {
		return 0, 0, refuse(f.name, `cannot read %q: write a value, a range (a-b) or a step (*/n, a-b/n)`, item)
	}
	if first, err = f.value(from); err != nil {
		return 0, 0, err
	}
	if stepped && d == quartz && !isNumber(from) {
		return 0, 0, refuse(f.name, "Quartz ignores the step in %q and Spring obeys it: list the names instead", item)
	}
	switch {
	case !isRange && !stepped:
		return first, first, nil
	case !isRange && f == unixWeekdayField:
		return first, max(first, 6), nil // The week ends on Saturday: 7 is only another name for 0.
	case !isRange:
		return first, f.max, nil
	}

	if last, err = f.value(to); err != nil {
		return 0, 0, err
	}
	switch {
	case !isNumber(from) && len(from) > 3, !isNumber(to) && len(to) > 3:
		// Quartz would read MONDAY-FRIDAY as Monday alone.
		return 0, 0, refuse(f.name, "a range takes three-letter names: write %.3s-%.3s for %q", from, to, base)
	case d == quartz && isNumber(from) != isNumber(to):
		return 0, 0, refuse(f.name, "%q mixes a name and a number: use names at both ends", base)
	case first <= last:
		return first, last, nil
	case f == unixWeekdayField && last == 0:
		return first, 7, nil
	case f == yearField:
		return 0, 0, refuse(f.name, "%q runs backwards: put the earlier year first", base)
	case d == unix:
		return 0, 0, refuse(f.name, "%q runs backwards, and ranges do not wrap in five fields: write %d-%d,%d-%d",
			base, first, f.max, f.min, last)
	default:
		return first, last + f.size(), nil
	}
}

// step returns an item's step, which is 1 if it has none.
func (f *field) step(item string, d dialect) (int, *Error) {
	base, text, stepped := strings.Cut(item, "/")
	if !stepped {
		return 1, nil
	}
	step := number(text)
	if step < 1 {
		return 0, refuse(f.name, `cannot read %q: a whole number of 1 or more must follow "/"`, item)
	}
	limit := f.size()
	switch {
	case d == unix && (f == dateField || f == unixWeekdayField):
		// "*/100,1-7" is how crontabs ask for both day fields to match.
		return min(step, limit), nil
	case d == quartz && !strings.Contains(base, "-"):
		limit = min(limit, f.max) // Quartz refuses */60, which cron accepts.
	}
	if step > limit {
		return 0, refuse(f.name, `the step in %q is over %d, and a step starts again with its field: `+
			`for a longer interval use the next field or "@every"`, item, limit)
	}
	return step, nil
}

// value reads one number or name.
func (f *field) value(text string) (int, *Error) {
	for i, name := range f.names {
		if text == name[:3] || text == name {
			return f.min + i, nil
		}
	}
	n := number(text)
	switch {
	case f.min <= n && n <= f.max:
		return n, nil
	case n >= 0 && f == weekdayField:
		return 0, refuse(f.name, "%s is out of range: with six or seven fields, 1 is Sunday and 7 is Saturday", text)
	case n >= 0:
		return 0, refuse(f.name, "%s is out of range: use %d to %d", text, f.min, f.max)
	case text == "?":
		return 0, refuse(f.name, `"?" stands alone in one of the two day fields: write "*" here`)
	case f.names != nil:
		return 0, refuse(f.name, "%q is neither a number from %d to %d nor a name from %.3s to %.3s",
			text, f.min, f.max, f.names[0], f.names[len(f.names)-1])
	default:
		return 0, refuse(f.name, "%q is not a number from %d to %d", text, f.min, f.max)
	}
}

// isOpen reports whether a field has "*" or a step with no end.
func isOpen(text string) bool {
	for item := range strings.SplitSeq(text, ",") {
		if strings.ContainsAny(item, "*/") && !strings.Contains(item, "-") {
			return true
		}
	}
	return false
}

const digits = "0123456789"

func isNumber(text string) bool { return text != "" && strings.Trim(text, digits) == "" }

// number returns -1 for anything but digits, and saturates rather than overflow.
func number(text string) int {
	if !isNumber(text) {
		return -1
	}
	n, _ := strconv.Atoi(text) // which gives the largest int for one that is too large
	return n
}

package cron

import (
	"strings"
	"time"
)

// month is all that a day rule needs to know of one.
type month struct {
	length       int
	firstWeekday int // 0 is Sunday
}

func (m month) weekday(day int) int { return (m.firstWeekday + day - 1) % 7 }

// only returns the given day, or no day if the month lacks it.
func (m month) only(day int) set {
	if day < 1 || day > m.length {
		return 0
	}
	return setOf(day)
}

// nearestWorkday returns the Monday to Friday closest to the given day without
// leaving the month, or no day if the month lacks the given one.
func (m month) nearestWorkday(day int) set {
	if m.only(day) == 0 {
		return 0
	}
	switch time.Weekday(m.weekday(day)) {
	case time.Saturday:
		if day == 1 {
			return setOf(3)
		}
		return setOf(day - 1)
	case time.Sunday:
		if day == m.length {
			return setOf(day - 2)
		}
		return setOf(day + 1)
	default:
		return setOf(day)
	}
}

// dayRule picks the days of a month on which a schedule fires.
type dayRule func(month) set

func onDates(dates set) dayRule {
	return func(m month) set { return dates.upTo(m.length) }
}

func onWeekdays(weekdays set) dayRule {
	return func(m month) (days set) {
		const weekly = 1 | 1<<7 | 1<<14 | 1<<21 | 1<<28
		for day := 1; day <= 7; day++ {
			if weekdays.has(m.weekday(day)) {
				days |= weekly << day
			}
		}
		return days.upTo(m.length)
	}
}

// unixDays reads the two day fields of a five-field expression.
func unixDays(dom, dow string) (dayRule, *Error) {
	if dom == "?" {
		dom = "*"
	}
	if dow == "?" {
		dow = "*"
	}
	dates, err := dateField.set(dom, unix)
	if err != nil {
		return nil, err
	}
	weekdays, err := unixWeekdayField.set(dow, unix)
	if err != nil {
		return nil, err
	}
	if weekdays.has(7) {
		weekdays |= setOf(0)
	}
	byDate, byWeekday := onDates(dates), onWeekdays(weekdays)
	// Cron looks at the first character only, so */2 counts as unrestricted.
	if dom[0] == '*' || dow[0] == '*' {
		return func(m month) set { return byDate(m) & byWeekday(m) }, nil
	}
	return func(m month) set { return byDate(m) | byWeekday(m) }, nil
}

// quartzDays reads the two day fields of a six- or seven-field expression, of
// which only one may choose days.
func quartzDays(dom, dow string) (dayRule, *Error) {
	switch {
	case dom == "?" && dow == "?":
		return nil, refuse(weekdayField.name, `only one of the two day fields may be "?": write "*" in the other`)
	case dow == "?":
		return quartzDates(dom)
	case dom == "?":
		return quartzWeekdays(dow)
	}

	// With no "?" the expression is Spring's or, with a year, supercronic's.
	byDate, err := quartzDates(dom)
	if err != nil {
		return nil, err
	}
	if day, _, _ := strings.Cut(dow, "#"); day == "L" || strings.ContainsAny(day, digits) {
		return nil, refuse(weekdayField.name, `%q is ambiguous in an expression without "?", `+
			`since 1 is Monday to Spring and supercronic, and Sunday to Quartz: use names, such as MON-FRI`, dow)
	}
	byWeekday, err := quartzWeekdays(dow)
	switch {
	case err != nil:
		return nil, err
	case dom != "*" && dow != "*":
		return nil, refuse(weekdayField.name, `only one of the two day fields may choose days: write "?" in the other`)
	case dow == "*":
		return byDate, nil
	default:
		return byWeekday, nil
	}
}

// quartzDates reads a day of month: a list, or one of L, L-3, 15W, LW and L-3W.
func quartzDates(text string) (dayRule, *Error) {
	day, workday := strings.CutSuffix(text, "W")
	pick := month.only
	if workday {
		pick = month.nearestWorkday
	}
	if day == "L" {
		day = "L-0"
	}
	if offset, fromEnd := strings.CutPrefix(day, "L-"); fromEnd && isNumber(offset) {
		n := number(offset)
		if n > 30 {
			return nil, refuse(dateField.name, "%q goes back too far: the most is L-30", text)
		}
		return func(m month) set { return pick(m, m.length-n) }, nil
	}
	if workday && isNumber(day) {
		n, err := dateField.value(day)
		return func(m month) set { return pick(m, n) }, err
	}
	if workday || strings.HasSuffix(day, "L") || strings.HasPrefix(day, "L") {
		return nil, refuse(dateField.name, "cannot read %q: L and W stand alone in the field, as in L, L-3, 15W, LW or L-3W", text)
	}
	dates, err := dateField.set(text, quartz)
	return onDates(dates), err
}

// quartzWeekdays reads a day of week: a list, or one of L, FRIL and FRI#3.
func quartzWeekdays(text string) (dayRule, *Error) {
	if text == "L" {
		text = "SAT" // Alone, L is the last day of the week.
	}
	day, nth, hasNth := strings.Cut(text, "#")
	if !hasNth && !strings.Contains(text, "L") {
		weekdays, err := weekdayField.set(text, quartz)
		return onWeekdays(weekdays >> 1), err
	}
	if !hasNth {
		day = strings.TrimSuffix(text, "L")
	}
	if strings.ContainsAny(text, ",-/*") {
		return nil, refuse(weekdayField.name, "cannot read %q: L and # go with one weekday and no list, range or step, as in FRIL or FRI#3", text)
	}
	weekday, err := weekdayField.value(day)
	if err != nil {
		return nil, err
	}
	every := onWeekdays(setOf(weekday - 1))
	if !hasNth {
		return func(m month) set { return setOf(every(m).highest()) }, nil
	}
	n := number(nth)
	if n < 1 || n > 5 {
		return nil, refuse(weekdayField.name, "cannot read %q: a number from 1 to 5 must follow #", text)
	}
	return func(m month) set { return m.only(every(m).lowest() + 7*(n-1)) }, nil
}

package cron

import (
	"cmp"
	"strings"
	"time"
	"unicode"

	"github.com/mysqldblock/mysql-dblock/internal/duration"
	"github.com/mysqldblock/mysql-dblock/internal/zonename"
)

const maxExprBytes = 1024

var shorthands = map[string]string{
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
	"@monthly":  "0 0 1 * *",
	"@weekly":   "0 0 * * 0",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@hourly":   "0 * * * *",
}

// Parse reads an expression whose times are those of zone. A nil zone is UTC.
// An expression that starts with a zone of its own, as in
// "CRON_TZ=Asia/Tokyo 30 4 * * *", is read in that one instead.
//
// It returns an [*Error] for an expression that is malformed, ambiguous, longer
// than 1,024 bytes or unable ever to fire, such as one for 30 February. Parse
// does not look at the clock, so it accepts years that are over: for those,
// [Schedule.Next] returns the zero Time.
func Parse(expr string, zone *time.Location) (*Schedule, error) {
	s := &Schedule{expr: expr, zone: cmp.Or(zone, time.UTC)}
	if err := s.parse(); err != nil {
		err.Expr = expr
		return nil, err
	}
	return s, nil
}

func (s *Schedule) parse() (err *Error) {
	if len(s.expr) > maxExprBytes {
		return refuse("", "it is %d bytes long and the limit is %d: use ranges and steps", len(s.expr), maxExprBytes)
	}
	words := strings.Fields(s.expr)
	if len(words) > 0 && strings.Contains(strings.ToUpper(words[0]), "TZ=") {
		if s.zone, err = parseZone(words[0]); err != nil {
			return err
		}
		words = words[1:]
	}
	s.ticks, err = parseWords(words, s.zone)
	return err
}

func parseZone(word string) (*time.Location, *Error) {
	key, name, _ := strings.Cut(word, "=")
	if key != "CRON_TZ" {
		return nil, refuse("", "%q does not set the zone of a schedule: write CRON_TZ", key)
	}
	zone, err := zonename.Load(strings.Trim(name, `"'`))
	if err != nil {
		return nil, refuse("", "CRON_TZ: %v", err)
	}
	return zone, nil
}

func parseWords(words []string, zone *time.Location) (ticks, *Error) {
	if err := checkASCII(words); err != nil {
		return nil, err
	}
	if len(words) > 0 && words[0][0] == '@' {
		return parseShorthand(strings.ToLower(words[0]), words[1:], zone)
	}
	for i := range words {
		words[i] = strings.ToUpper(words[i])
	}
	switch len(words) {
	case 5:
		return parseFields(append([]string{"0"}, words...), unix, zone)
	case 6, 7:
		return parseFields(words, quartz, zone)
	default:
		return nil, refuse("", "expected 5 fields (minute, hour, day of month, month, day of week), "+
			"6 (seconds first) or 7 (year last), but found %d", len(words))
	}
}

// checkASCII names the look-alikes that word processors and input methods put
// in place of commas and dashes, which a reader could not tell apart.
func checkASCII(words []string) *Error {
	fields := []*field{secondField, minuteField, hourField, dateField, monthField, weekdayField, yearField}
	if len(words) == 5 {
		fields = fields[1:]
	}
	for i, word := range words {
		for _, r := range word {
			if r <= unicode.MaxASCII {
				continue
			}
			name := ""
			if len(words) >= 5 && len(words) <= 7 {
				name = fields[i].name
			}
			return refuse(name, "%#U is not an ASCII character: retype it", r)
		}
	}
	return nil
}

func parseShorthand(name string, args []string, zone *time.Location) (ticks, *Error) {
	expr, known := shorthands[name]
	switch {
	case name == "@every":
		return parseInterval(args)
	case name == "@reboot":
		return nil, refuse("", "@reboot names no time that a cluster shares: start the command from the host's service manager")
	case !known:
		return nil, refuse("", "unknown shorthand: use @yearly, @annually, @monthly, @weekly, @daily, @midnight, @hourly or @every")
	case len(args) > 0:
		return nil, refuse("", "nothing may follow %s: for another time, write the fields", name)
	}
	return parseWords(strings.Fields(expr), zone)
}

func parseInterval(args []string) (ticks, *Error) {
	d, err := duration.Parse(strings.Join(args, " "))
	if err != nil {
		return nil, refuse("", "@every takes one duration in d, h, m and s, such as 90s, 1h30m or 2d")
	}
	if d < time.Second || d%time.Second != 0 {
		return nil, refuse("", "@every takes a whole number of seconds, 1s or more")
	}
	return interval(d / time.Second), nil
}

// parseFields reads six or seven fields in upper case, seconds first.
func parseFields(words []string, d dialect, zone *time.Location) (ticks, *Error) {
	second, minute, hour, dom, mon, dow := words[0], words[1], words[2], words[3], words[4], words[5]
	var (
		c   calendar
		err *Error
	)
	if c.seconds, err = secondField.set(second, d); err != nil {
		return nil, err
	}
	if c.minutes, err = minuteField.set(minute, d); err != nil {
		return nil, err
	}
	if c.hours, err = hourField.set(hour, d); err != nil {
		return nil, err
	}
	if c.months, err = monthField.set(mon, d); err != nil {
		return nil, err
	}
	if d == unix {
		c.days, err = unixDays(dom, dow)
	} else {
		c.days, err = quartzDays(dom, dow)
	}
	if err != nil {
		return nil, err
	}
	if len(words) == 7 && words[6] != "*" {
		if c.years, err = yearField.list(words[6], d); err != nil {
			return nil, err
		}
	}
	return firing(&c, isOpen(minute) || isOpen(hour), zone)
}

// firing returns the calendar's ticks in a zone, or says why there are none.
func firing(c *calendar, followsClock bool, zone *time.Location) (ticks, *Error) {
	// Dates and weekdays repeat every 400 years. Searching only the last such
	// cycle is quick, and judges a zone by the rule that it has now rather than
	// by one that it has given up.
	from := midnightOf(lastYear-400, 1, 1).Unix()
	anyYear := *c
	anyYear.years = nil
	if _, ok := anyYear.atOrAfter(from); !ok {
		return nil, refuse(dateField.name, "it never fires: none of its months has such a day")
	}
	if c.years != nil {
		from = midnightOf(c.years[0], 1, 1).Unix() - maxOffset
		if _, ok := c.atOrAfter(from); !ok {
			return nil, refuse(yearField.name, "it never fires: none of its years has such a day")
		}
	}
	if !followsClock {
		return fixedTimes{c, zone}, nil
	}
	t := clockTimes{c, zone}
	if _, ok := t.atOrAfter(from); !ok {
		return nil, refuse(hourField.name, "it never fires: the clocks of %s skip all of its times", zone)
	}
	return t, nil
}

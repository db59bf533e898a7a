package crontab

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

// WeekdayNote names the days of a valid expression that numbers them as Quartz
// does, since Spring reads the same text a day later. For any other it returns "".
func WeekdayNote(expr string) string {
	fields := slices.DeleteFunc(strings.Fields(expr), func(word string) bool { return strings.HasPrefix(word, zonePrefix) })
	if len(fields) < 6 {
		return ""
	}
	if day, _, _ := strings.Cut(fields[5], "#"); !strings.ContainsAny(day, "1234567") {
		return ""
	}
	days, err := cron.Parse("0 0 0 ? * "+fields[5], nil)
	if err != nil {
		return ""
	}
	var names []string
	for day := days.Next(time.Unix(3*24*60*60-1, 0)); !slices.Contains(names, day.Weekday().String()); day = days.Next(day) { // from a Sunday
		names = append(names, day.Weekday().String())
	}
	return fmt.Sprintf("day of week %q is %s: as in Quartz, 1 is Sunday, though Spring counts from Monday; "+
		"names such as MON mean the same to both",
		fields[5], strings.Join(names, ", "))
}

// Package duration reads lengths of time, for flags, crontab settings and @every alike.
package duration

import (
	"fmt"
	"math"
	"regexp"
	"time"
)

var leadingDays = regexp.MustCompile(`^([0-9.]+)d([0-9.].*)?$`)

// Parse is [time.ParseDuration] with days of 24 hours, which come first: 30d,
// 1.5d, 1d12h. The result may be negative.
func Parse(text string) (time.Duration, error) {
	days, rest := "0", text
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, rest = m[1], "0s"+m[2]
	}
	hourPerDay, daysErr := time.ParseDuration(days + "h")
	d, err := time.ParseDuration(rest)
	if daysErr != nil || err != nil || hourPerDay > (math.MaxInt64-max(d, 0))/24 {
		return 0, fmt.Errorf("%q is not a duration: use d, h, m and s, as in 90s, 1h30m or 2d", text)
	}
	return 24*hourPerDay + d, nil
}

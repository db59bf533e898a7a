package cron_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

func TestCanonicalIsEqualForSpellingsAndOnlyForThem(t *testing.T) {
	for zone, groups := range map[string][]string{
		"UTC": {
			"@daily|0 0 * * *|0 0 0 * * ?|0 0 0 ? * * *|0 0 1-31 * MON|@every 1d|@every 24h|CRON_TZ=UTC @midnight",
			"@every 60s|@every 1m|* * * * *|0-59 0-23 * * *", "@every 1s|* * * * * *", "0 */6 * * *|0 0,6,12,18 * * *|@every 6h",
			"*/45 * * * *", "@every 45m", "*/30 0 * * * *", "@every 7d", "@weekly|0 0 * * 7|0 0 0 ? * 1",
			"0 9 * * MON|0 9 ? * 1|0 0 9 ? * 2|0 0 9 * * mon", "0 9 1 * MON", "0 9 */100,1-7 * MON|0 0 9 ? * MON#1",
			"0 0 31 * *|0 0 31 1,3,5,7,8,10,12 *|0 0 0 L 1,3,5,7,8,10,12 ?", "0 0 0 L 2 ?", "0 0 28 2 *", "0 0 29 2 *",
			"0 0 0 29 2 ? 2031-2033|0 0 0 L 2 ? 2032", "0 0 0 * * ? 1970-2199",
		},
		"Europe/Paris": {
			"@daily|0 0 * * *", "@every 1d", "@hourly|@every 1h", "0 0-23 * * *", "0 */2 * * *", "@every 2h",
			"*/15 * * * *|0,15,30,45 * * * *|@every 15m", "*/30 9 * * *|0,30 9 * * *", "*/30 2 * * *", "0,30 2 * * *",
		},
		"Asia/Kolkata": {"@hourly|0 0-23 * * *", "@every 1h|30 * * * *"},
	} {
		seen := map[string]string{}
		for _, group := range groups {
			spellings := strings.Split(group, "|")
			text := parse(t, spellings[0], zone).Canonical()
			for _, other := range spellings[1:] {
				assert.Equal(t, text, parse(t, other, zone).Canonical(), "%s and %s in %s", spellings[0], other, zone)
			}
			assert.Empty(t, seen[text], "%s in %s", group, zone)
			seen[text] = group
		}
	}
}

// Databases hold these, so a change would look like an edit of every job.
func TestCanonicalNeverChanges(t *testing.T) {
	for expr, want := range map[string]string{
		"*/5 * * * *":         "every 300",
		"30 2 * * *":          "fixed 1 40000000 4 66e2aeb641f50926afdbdb8c6c0545b7b28899046fd3494f57c2b2ddda55ec59",
		"*/20 2 * * MON":      "clock 1 10000100001 4 54c7b6b14a0fa8f1be647872f490827879a11f31517fbdff0738624692e92584",
		"5 0 9 LW * ? 2030/9": "any 20 1 200 8ffd2892556f8f150c9195db6ecd84a75ca19efaf2b53245f92b3dedc9c010df",
	} {
		assert.Equal(t, want, parse(t, expr, "Europe/Paris").Canonical(), expr)
	}
}

func TestCanonicalIsEqualExactlyWhenTheTicksAre(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone := location(t, rapid.SampledFrom(append([]string{"UTC", "Asia/Kathmandu"}, zones...)).Draw(t, "zone"))
		// A leap day, a quiet time, and the hours before the next two clock changes.
		starts := []time.Time{time.Date(2028, 2, 26, 0, 0, 0, 0, zone), time.Date(2030, 1, 1, 0, 0, 0, 0, zone)}
		for range 2 {
			if _, end := starts[len(starts)-1].Add(4 * time.Hour).ZoneBounds(); !end.IsZero() {
				starts = append(starts, end.Add(-3*time.Hour))
			}
		}
		ticksOf := func(s *cron.Schedule) (ticks []int64) {
			for _, at := range starts {
				for range 30 {
					at = s.Next(at)
					ticks = append(ticks, at.Unix())
				}
			}
			return ticks
		}
		pick := func(choices string) string { return rapid.SampledFrom(strings.Split(choices, "|")).Draw(t, "field") }
		byText := map[string]*cron.Schedule{}
		for range 25 {
			expr := "0 " + pick("0|*/30|0,30|15") + " " + pick("*|0-23|*/12|0,12|2|1-2") + " " + pick("* * ?|? * 1-7|? * SUN|? * 1")
			if rapid.IntRange(0, 4).Draw(t, "kind") == 0 {
				expr = "@every " + pick("30m|1h|60m|12h")
			}
			s := parse(t, expr, zone.String())
			if other := byText[s.Canonical()]; other != nil {
				require.Equal(t, ticksOf(other), ticksOf(s), "%s and %s", other, s)
			}
			byText[s.Canonical()] = s
		}
		if zone == time.UTC { // Elsewhere, a difference may wait for a clock change on another weekday.
			var seen [][]int64
			for _, s := range byText {
				require.NotContains(t, seen, ticksOf(s), "%s", s)
				seen = append(seen, ticksOf(s))
			}
		}
	})
}

func BenchmarkCanonical(b *testing.B) {
	s := parse(b, "30 2 * * MON-FRI", "Europe/Paris")
	for b.Loop() {
		s.Canonical()
	}
}

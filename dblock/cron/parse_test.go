package cron_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

func TestRefusalNamesTheFieldAndTheCause(t *testing.T) {
	for _, c := range []struct{ expr, field, reason string }{
		{"", "", "found 0"},
		{"1 2 3 4", "", "found 4"},
		{"1 2 3 4 5 ? 2030 x", "", "found 8"},
		{"1\u200b 2 3 4 5", "minute", "U+200B"},
		{"TZ=Asia/Tokyo 30 4 * * *", "", "write CRON_TZ"},
		{"CRON_TZ=Asia/Tokio 30 4 * * *", "", "unknown time zone"},
		{"CRON_TZ= 30 4 * * *", "", "unknown time zone"},
		{"CRON_TZ=Local @daily", "", "host to host"},
		{"CRON_TZ=UTC", "", "found 0"},
		{"@reboot", "", "service manager"},
		{"@nightly", "", "unknown shorthand"},
		{"@daily 3", "", "nothing may follow"},
		{"@every", "", "one duration"},
		{"@every 2w", "", "2d"},
		{"@every 1h 5m", "", "one duration"},
		{"@every 1500ms", "", "whole number"},
		{"@every 0s", "", "1s or more"},
		{"@every -5s", "", "1s or more"},
		{"61 * * * * ?", "second", "0 to 59"},
		{"*/60 * * * * ?", "second", "over 59"},
		{"+5 * * * *", "minute", "not a number"},
		{"/5 * * * *", "minute", "*/n"},
		{"5,,6 * * * *", "minute", "empty item"},
		{"*/90 * * * *", "minute", "@every"},
		{"*/5/2 * * * *", "minute", "must follow"},
		{"99999999999999999999 * * * *", "minute", "out of range"},
		{"0 3/0 * * * ?", "minute", "1 or more"},
		{"0 20-4 * * *", "hour", "20-23,0-4"},
		{"0 8–10 * * *", "hour", "U+2013"},
		{"0 0 1-2-3 * * ?", "hour", "cannot read"},
		{"0 0 L * *", "day of month", "not a number"},
		{"0 0 0 3,L * ?", "day of month", "stand alone"},
		{"0 0 0 3,9W * ?", "day of month", "stand alone"},
		{"0 0 0 0W * ?", "day of month", "1 to 31"},
		{"0 0 0 L-40 * ?", "day of month", "L-30"},
		{"0 0 31 6,9 *", "day of month", "never fires"},
		{"0 0 0 30W FEB ?", "day of month", "never fires"},
		{"0 0 0 L-29 FEB ?", "day of month", "never fires"},
		{"0 0 1 sept *", "month", "JAN to DEC"},
		{"0 0 0 1 FEB/3 ?", "month", "ignores the step"},
		{"0 0 0 1 2-JUN ?", "month", "mixes"},
		{"0 0 * * 8", "day of week", "0 to 7"},
		{"0 ? * * *", "hour", "two day fields"},
		{"0 0 0 ? * 0", "day of week", "1 is Sunday"},
		{"0 0 0 ? 3 ?", "day of week", "only one"},
		{"0 0 0 5 * TUE", "day of week", "only one"},
		{"0 0 0 * * 2-4", "day of week", "use names"},
		{"0 0 0 * * */2", "day of week", "use names"},
		{"0 0 0 * * 5L", "day of week", "use names"},
		{"0 0 0 * * 1 *", "day of week", "use names"},
		{"0 0 0 1 * MON *", "day of week", "only one"},
		{"0 0 0 ? * TUESDAY-THURSDAY", "day of week", "TUE-THU"},
		{"0 0 0 ? * TUE#6", "day of week", "1 to 5"},
		{"0 0 0 ? * 3-5L", "day of week", "one weekday"},
		{"0 0 0 * * ? 30", "year", "1970 to 2199"},
		{"0 0 0 * * ? 2035-2030", "year", "backwards"},
		{"0 0 0 29 2 ? 2033-2035", "year", "never fires"},
		{"0 0 0 ? 2 MON#5 2031", "year", "never fires"},
		{"0 * 2 ? 3 SUNL", "hour", "clocks of Europe/Rome skip"},
		{"0 * 2 31 3 ? 2030", "hour", "clocks of Europe/Rome skip"},
	} {
		s, err := cron.Parse(c.expr, location(t, "Europe/Rome"))
		var refusal *cron.Error
		require.ErrorAs(t, err, &refusal, c.expr)
		assert.Nil(t, s)
		assert.Equal(t, c.expr, refusal.Expr)
		assert.Equal(t, c.field, refusal.Field, c.expr)
		assert.Contains(t, refusal.Reason, c.reason, c.expr)
	}
}

func TestOtherSchedulersSpellingsAreRead(t *testing.T) {
	for expr, want := range map[string]string{
		"*/5 * * * * * *":               "2030-01-01T00:00:05Z",
		"0 30 9 * * FRI 2031":           "2031-01-03T09:30:00Z",
		"0 30 9 L * * *":                "2030-01-31T09:30:00Z",
		"0 3 ? * MON":                   "2030-01-07T03:00:00Z",
		"0 3 ? * 1":                     "2030-01-07T03:00:00Z",
		"0 3 15 * ?":                    "2030-01-15T03:00:00Z",
		"0\u00a03 *\u3000* *":           "2030-01-01T03:00:00Z",
		"@every 1d":                     "2030-01-02T00:00:00Z",
		"CRON_TZ=Asia/Tokyo 30 4 * * *": "2030-01-02T04:30:00+09:00",
		"CRON_TZ='Asia/Tokyo' @daily":   "2030-01-02T00:00:00+09:00",
	} {
		assert.Equal(t, want, parse(t, expr, "UTC").Next(instant(t, "2030-01-01T00:00:00Z")).Format(time.RFC3339), expr)
	}
}

func TestZoneInTheExpressionWins(t *testing.T) {
	assert.Equal(t, "Asia/Tokyo", parse(t, "CRON_TZ=Asia/Tokyo @daily", "Europe/Rome").Zone().String())
	assert.Equal(t, "Europe/Rome", parse(t, "@daily", "Europe/Rome").Zone().String())
	s, err := cron.Parse("@daily", nil)
	require.NoError(t, err)
	assert.Same(t, time.UTC, s.Zone())
}

func TestOversizedExpressionGetsAShortRefusal(t *testing.T) {
	atLimit := "* * * * *" + strings.Repeat(" ", 1024-9)
	_, err := cron.Parse(atLimit, nil)
	require.NoError(t, err)

	_, err = cron.Parse(atLimit+" ", nil)
	require.ErrorContains(t, err, "the limit is 1024")
	assert.Less(t, len(err.Error()), 300)
}

func FuzzParse(f *testing.F) {
	for _, expr := range []string{
		"*/5 1-3,7 * jan-mar 0", "1/7 50-5/3 2 L-2W * ? 2030-2040/2", "0 * 2 ? 3 1#2", "0 0 0 * * FRIL", "@every 90s", "@weekly",
	} {
		f.Add(expr, uint32(1_900_000_000))
	}
	zone := location(f, "America/New_York")
	f.Fuzz(func(t *testing.T, expr string, seconds uint32) {
		s, err := cron.Parse(expr, zone)
		if err != nil {
			var refusal *cron.Error
			require.ErrorAs(t, err, &refusal)
			return
		}
		at := time.Unix(int64(seconds), 0)
		next, prev := s.Next(at), s.Prev(at)
		require.False(t, prev.After(at))
		if next.IsZero() {
			require.GreaterOrEqual(t, len(strings.Fields(expr)), 7, "only a year field ends a schedule")
			require.NotZero(t, prev, "an accepted expression fires at some time")
			return
		}
		require.True(t, next.After(at))
		require.Len(t, fireTimes(t, s, at, 1), 1)
	})
}

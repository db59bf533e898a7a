package cron_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestCountAgreesWithNextRoundAClockChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone, change := nearChange(t)
		s := anySchedule(t, zone)
		after := change.Add(time.Duration(rapid.Int64Range(-3*int64(time.Hour), int64(time.Hour)).Draw(t, "distance")))
		var count int64
		for at := s.Next(after); !at.IsZero() && count < 500; at = s.Next(at) {
			require.Equal(t, count, s.Count(after, at.Add(-time.Nanosecond)))
			count++
			require.Equal(t, count, s.Count(after, at))
			if at.Sub(after) > 60*24*time.Hour {
				break
			}
		}
		require.Zero(t, s.Count(after, after.Add(-time.Hour)))
	})
}

func TestCountOfAYearHasEverySecond(t *testing.T) {
	start := time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)
	for _, expr := range []string{"* * * * * *", "@every 1s"} {
		require.EqualValues(t, 365*24*60*60, parse(t, expr, "America/New_York").Count(start, start.AddDate(1, 0, 0)), expr)
	}
}

package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

func TestScheduleNeedsAZoneOnlyWhereTheHostsGivesOtherTicks(t *testing.T) {
	now := time.Date(2027, 1, 10, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		expr, host string
		want       bool
	}{
		{"25 7,8 * * *", "America/New_York", true},
		{"0 2 * * *", "Europe/London", true}, // on UTC until March
		{"0 */2 * * *", "America/New_York", true},
		{"* * 1-30 * *", "Europe/Berlin", true},
		{"0 * * * *", "Asia/Kolkata", true},
		{"0 0 9 1 1 ? 2027", "Asia/Tokyo", true}, // its one tick has passed
		{"0 2 * * *", "Etc/UTC", false},
		{"30 * * * *", "America/New_York", false},
		{"*/5 * * * *", "Asia/Kolkata", false},
		{"@every 90s", "Asia/Kolkata", false},
		{"CRON_TZ=Asia/Tokyo 0 2 * * *", "America/New_York", false},
	} {
		ticks, err := cron.Parse(c.expr, nil)
		require.NoError(t, err)
		host, err := time.LoadLocation(c.host)
		require.NoError(t, err)
		require.Equal(t, c.want, dependsOnZone(ticks, host, now), c)
	}
}

func TestATimerThatIsEarlyOrLateGetsItsOwnTick(t *testing.T) {
	at := func(clock string) time.Time {
		if clock == "" {
			return time.Time{}
		}
		instant, err := time.Parse(time.DateTime, "2027-03-01 "+clock)
		require.NoError(t, err)
		return instant
	}
	for _, c := range []struct{ expr, now, begun, want string }{
		{"0 * * * *", "11:58:59.999", "", "11:00:00"},
		{"0 * * * *", "11:59:00", "", "12:00:00"},
		{"0 * * * *", "12:00:00", "", "12:00:00"},
		{"* * * * *", "12:00:29.999", "12:00:00", "12:00:00"},
		{"* * * * *", "12:00:30", "12:00:00", "12:01:00"},
		{"* * * * *", "12:00:35", "11:59:00", "12:00:00"},
		{"* * * * *", "12:00:49.999", "", "12:00:00"},
		{"* * * * *", "12:00:50", "", "12:01:00"},
		{"@every 90s", "12:00:59.999", "", "12:00:00"},
		{"@every 90s", "12:01:00", "", "12:01:30"},
		{"@every 10s", "12:00:04", "", "12:00:00"},
		{"@every 10s", "12:00:05", "", "12:00:10"},
		{"0,10 0 12 * * ?", "11:59:59.9", "", "12:00:00"}, // the allowance passes over no tick
		{"0 0 12 1 3 ? 2027", "11:59:30", "", "12:00:00"}, // the first tick ever
		{"0 0 12 1 3 ? 2027", "23:00:00", "", "12:00:00"}, // and the last
	} {
		ticks, err := cron.Parse(c.expr, time.UTC)
		require.NoError(t, err)
		begun := func(tick time.Time) bool { return !at(c.begun).Before(tick) }
		require.Equal(t, at(c.want), currentTick(ticks, at(c.now), begun).UTC(), c)
	}
}

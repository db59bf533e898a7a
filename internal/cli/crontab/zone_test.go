package crontab_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
)

func zone(t *testing.T, name string) *time.Location {
	z, err := time.LoadLocation(name)
	require.NoError(t, err)
	return z
}

func TestNearestZoneWins(t *testing.T) {
	o := onUTC
	o.Zone, o.HostZone = zone(t, "Asia/Tokyo"), zone(t, "America/Lima")
	file, err := crontab.Read("tab", strings.NewReader(`TZ=Africa/Cairo
@daily a
CRON_TZ=Europe/Oslo
# dblock: zone=Asia/Dubai
@daily b
CRON_TZ=America/Lima @daily b
@daily c
CRON_TZ=
@daily d`), o)
	require.NoError(t, err)
	var got []string
	for _, job := range file.Jobs {
		got = append(got, job.Zone.String()+job.Schedule.Next(o.Now).Format(" 15:04-07"))
	}
	assert.Equal(t, []string{
		"Asia/Tokyo 00:00+09", "Asia/Dubai 00:00+04", "America/Lima 00:00-05", "Europe/Oslo 00:00+01", "Asia/Tokyo 00:00+09",
	}, got)
}

func TestHostThatIsNotOnUTCAllYearIsAskedForAZone(t *testing.T) {
	readOn := func(host, text string) error {
		o := onUTC
		o.HostZone = zone(t, host)
		_, err := crontab.Read("tab", strings.NewReader(text), o)
		return err
	}
	err := readOn("Europe/London", "@every 1m a\n@daily b\n@daily c")
	require.Error(t, err)
	assert.Regexp(t, `^tab:2: .*CRON_TZ.*--zone$`, err.Error())
	assert.NoError(t, readOn("Europe/London", "CRON_TZ=UTC\n@daily a"))
	assert.NoError(t, readOn("Europe/London", "CRON_TZ=UTC @daily a"))
	assert.NoError(t, readOn("Atlantic/Reykjavik", "@daily a"))
}

func TestOneCommandInTwoZonesIsTwoJobs(t *testing.T) {
	assert.Len(t, mustRead(t, "CRON_TZ=Asia/Tokyo 30 4 * * * a\nCRON_TZ='Asia/Dubai' 30 4 * * * a").Jobs, 2)
	refusedAt(t, "# dblock: zone=UTC\nCRON_TZ=Asia/Tokyo 30 4 * * * a", 2, "two zones")
	refusedAt(t, "CRON_TZ=Asia/Tokio 30 4 * * * a", 1, "unknown time zone")
	refusedAt(t, "CRON_TZ=Asia/Tokyo 30 4 * * *", 1, "and a command")
}

func TestZoneMustMeanTheSameOnEveryHost(t *testing.T) {
	refusedAt(t, "CRON_TZ=Local\n@daily a", 1, "host to host")
	refusedAt(t, "CRON_TZ=Europe/Olso\n@daily a", 1, "unknown time zone")

	o := onUTC
	o.Zone = time.Local
	_, err := crontab.Read("tab", strings.NewReader("@daily a"), o)
	assert.ErrorContains(t, err, "host to host")
}

func TestZoneThatNoJobFollowsIsWarnedOf(t *testing.T) {
	const job = "# dblock: name=n\n@daily a\n"
	for text, line := range map[string]string{
		job + "CRON_TZ=Asia/Tokyo\n# the end":               "3",
		"CRON_TZ=Asia/Tokyo\nCRON_TZ=Europe/Oslo\n" + job:   "1",
		"CRON_TZ=Asia/Tokyo\nCRON_TZ=\n" + job + "CRON_TZ=": "1",
	} {
		if warnings := mustRead(t, text).Warnings; assert.Len(t, warnings, 1, text) {
			assert.Regexp(t, "^tab:"+line+": no job follows this CRON_TZ", warnings[0])
		}
	}
}

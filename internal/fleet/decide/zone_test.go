package decide

import (
	"archive/zip"
	"go/build"
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

func TestZoneGetsANameThatMeansTheSameOnOtherNodes(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	files, err := zip.OpenReader(filepath.Join(build.Default.GOROOT, "lib", "time", "zoneinfo.zip"))
	require.NoError(t, err)
	defer func() { require.NoError(t, files.Close()) }()
	data, err := fs.ReadFile(files, "Europe/Berlin")
	require.NoError(t, err)
	named := func(name string) *time.Location {
		zone, err := time.LoadLocationFromTZData(name, data)
		require.NoError(t, err)
		return zone
	}
	t.Setenv("TZ", "Europe/Berlin")

	for zone, want := range map[*time.Location]string{
		berlin:                           `^Europe/Berlin$`,
		named("Local"):                   `^Europe/Berlin$`,
		time.FixedZone("", 0):            `^UTC$`,
		time.FixedZone("", (5*60+45)*60): `^\+05:45:00$`,
		time.FixedZone("CET", 3600):      `^\+01:00:00$`, // the zone of that name has a summer time
		named("mine"):                    `^mine \([0-9a-f]+\)$`,
	} {
		name := nameOf(zone)
		require.Regexp(t, want, name)
		found, err := zoneNamed(name)
		require.NoError(t, err)
		require.Equal(t, rules(zone), rules(found))
	}
}

func TestZoneMadeOfItsOffsetsReadsAsTheOriginal(t *testing.T) {
	lordHowe, err := time.LoadLocation("Australia/Lord_Howe")
	require.NoError(t, err)
	from := time.Date(2036, time.January, 1, 0, 0, 0, 0, time.UTC)
	until := from.AddDate(5, 0, 0)
	list := offsets(nil).with(lordHowe, from, until).closed(until)
	made, err := list.zone("made")
	require.NoError(t, err)
	require.True(t, list.describe(made))
	require.False(t, list.describe(time.UTC))
	for at := from; at.Before(until); at = at.Add(23 * time.Hour) {
		require.Equal(t, at.In(lordHowe).Format(time.RFC3339), at.In(made).Format(time.RFC3339))
	}
}

func TestOtherDataForAZoneNeitherRepeatsADayNorLosesOne(t *testing.T) {
	const day = 24 * hour
	start := time.Date(2027, time.July, 1, 12, 0, 0, 0, time.UTC).UnixMilli()
	midnight := start + 12*hour
	// Each host has its own idea of Berlin's offset. The takeover comes between their two ticks.
	edit := func(w *world, hours int) {
		ticks, err := cron.Parse("0 2 * * *", time.FixedZone("Europe/Berlin", hours*3600))
		require.NoError(t, err)
		w.settle(View{Edit: &Edit{Spec: NewSpec(ticks, Settings{Missed: MissedAll, Attempts: 1}), At: w.row.Now, From: w.row.Now}})
	}
	for _, c := range []struct {
		first, second int
		want          []int64
	}{
		{2, 1, []int64{midnight, midnight + day + hour}},
		{1, 2, []int64{midnight + 30*minute + second, midnight + day}},
	} {
		w := newWorld(t, start)
		edit(w, c.first)
		w.advance(midnight + 30*minute)
		edit(w, c.second)
		w.advance(midnight + 40*minute)
		edit(w, c.second) // the next node of a rolling deploy
		w.advance(midnight + day + 2*hour)
		w.settle(View{})
		var ran []int64
		for _, run := range w.runs {
			ran = append(ran, run.tick)
		}
		require.Equal(t, c.want, ran)
	}
}

func TestZoneInAnExpressionFollowsTheStoredOffsets(t *testing.T) {
	plan, err := ReadPlan(`{"timetable": [{"cron": "CRON_TZ=Asia/Tokyo 0 5 * * *", "zone": "Asia/Tokyo", "offsets": [[0, 3600], [9, 3600]]}]}`)
	require.NoError(t, err)
	require.Equal(t, 4*hour, plan.Timetable.Next(0))
}

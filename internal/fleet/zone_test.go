package fleet

import (
	"archive/zip"
	"go/build"
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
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

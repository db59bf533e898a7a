package show

import (
	"strings"
	"testing"
	"time"

	"github.com/jedib0t/go-pretty/v6/text"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
)

var words = Listing[string]{Header: []string{"A", "B"}, Row: func(s string) []string { return strings.Split(s, ",") }}

func TestWideCharactersKeepColumnsAligned(t *testing.T) {
	var printed strings.Builder
	_, err := words.Print(&printed, false, All([]string{"日本語,a long last cell", "e\u0301,", "🔒,x"}))
	require.NoError(t, err)
	require.Equal(t, "A       B\n日本語  a long last cell\ne\u0301       -\n🔒      x\n", printed.String())
}

func TestALongTableIsPrintedAsItComesAndIsWhole(t *testing.T) {
	for _, rows := range []int{blockRows, 2*blockRows - 1} {
		var printed strings.Builder
		count, err := words.Print(&printed, false, func(yield func(string) error) error {
			for range rows {
				require.NoError(t, yield("é,"))
			}
			require.NotEmpty(t, printed.String(), "it waits for the end")
			return nil
		})
		require.NoError(t, err)
		require.Equal(t, rows, count)
		require.Equal(t, "A  B\n"+strings.Repeat("é  -\n", rows), printed.String())
	}
}

var now = time.Date(2027, 3, 1, 8, 19, 0, 0, time.UTC)

func running(id, zone, owner string) jobs.Glance {
	began := now.Add(-6*time.Hour - 19*time.Minute)
	return jobs.Glance{
		Job: jobs.Job{
			Key: dblock.Key{Type: "db", ID: id}, Schedule: "0 2 * * *", Zone: zone, State: jobs.StateRunning, Nodes: 2,
			NextTick: began.Add(24 * time.Hour), RunStarted: began, RunOwner: owner, Now: now,
		},
		LastStarted: began, Ticks: []dblock.Outcome{dblock.Failed, dblock.Running},
	}
}

func TestJobsSaysWhichNodeRunsAJob(t *testing.T) {
	require.Equal(t, `NAME       STATE    NEXT RUN   LAST RUN   LAST TICKS  NODES  SCHEDULE
db/backup  running  in 17h41m  6h19m ago  ✗▸          2      0 2 * * * in UTC
  running on web1 for 6h19m

`+legend+"\n", Terminal{Width: 80}.Jobs([]jobs.Glance{running("backup", "UTC", "web1")}))
}

func TestJobsFitsTheTerminalAndLosesNothing(t *testing.T) {
	for _, length := range []int{1, 11, 12, 25, 26, 128} {
		for _, letter := range []string{"x", "日"} {
			long := strings.Repeat(letter, length)
			g := running(long, "America/Argentina/Buenos_Aires", "pod-"+long)
			g.Drift, g.Stuck, g.Paused, g.Nodes = true, true, now.AddDate(0, 0, -3), 1000
			g.NextTick, g.LastStarted = now.Add(-99*24*time.Hour-23*time.Hour), now.AddDate(-57, 0, 0)
			shown := Terminal{Width: 80, Colour: true}.Jobs([]jobs.Glance{g, running("short", "UTC", "web1\x1b[2J")})
			require.LessOrEqual(t, text.LongestLineLen(shown), 80, shown)
			require.NotContains(t, shown, "\x1b[2J")
			unwrapped := strings.Join(strings.Fields(text.StripEscape(shown)), "")
			for _, want := range []string{"db/" + long, "pod-" + long, g.Zone, "pausedfor3d0h,drift,stuck"} {
				require.Contains(t, unwrapped, want)
			}
		}
	}
}

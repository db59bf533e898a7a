package decide

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// everyMinute is a job that a node declared just after the hour, and has left.
func everyMinute(t *testing.T, missed string) *world {
	w := newWorld(t, hour+second)
	s := spec(t, "* * * * *", "UTC", Settings{Missed: missed, Attempts: 1})
	w.edits = []edit{{w.row.Now, s.period.ticks}}
	w.settle(View{Edit: &Edit{Spec: s, At: w.row.Now, From: w.row.Now}})
	return w
}

func (w *world) nodeComesAfter(minutes int64) {
	w.advance(w.row.Now + minutes*minute)
	w.settle(View{Since: w.row.Now})
}

func TestMissedAllGoesBackAThousandTicksThatWereNotPaused(t *testing.T) {
	w := everyMinute(t, MissedAll)
	w.advance(w.row.Now + 600*minute)
	w.pause()
	w.advance(w.row.Now + 50*minute)
	w.resume()
	w.nodeComesAfter(403)

	counts := map[string]int{}
	for _, outcome := range w.outcomes() {
		counts[outcome]++
	}
	require.Equal(t, map[string]int{Late: 3, Paused: 50, begun: 1000}, counts)
	require.Equal(t, hour+3*minute, w.records[0].Last)
}

func TestLongGapIsOneRecordWithItsWholeCount(t *testing.T) {
	w := everyMinute(t, MissedLatest)
	const year = 365 * 24 * 60
	w.nodeComesAfter(year)
	require.Len(t, w.records, 1)
	require.EqualValues(t, year-1, w.records[0].Count)
	require.Len(t, w.runs, 1)
}

func TestTickWhoseRunHasLeftTheHistoryIsNotRecordedAsSkipped(t *testing.T) {
	w := everyMinute(t, MissedSkip)
	const missed = 1100
	for i := range int64(1200) {
		if w.advance(w.row.Now + minute); i != missed {
			require.True(t, w.begin(w.row.Now-second, 0))
			w.end(true)
		}
	}
	w.nodeComesAfter(0)
	require.Len(t, w.records, 1)
	require.Equal(t, []int64{hour + (missed+1)*minute, 1}, []int64{w.records[0].First, w.records[0].Count})
}

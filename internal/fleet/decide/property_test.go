package decide

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// These tests draw their cases from a seed, which a failure prints and -rapid.seed repeats.

const second, minute, hour int64 = 1000, 60_000, 3_600_000

// Every tick is on a whole minute, and all else happens between them.
var (
	expressions = []string{"* * * * *", "*/20 * * * *", "0,20,40 * * * *", "@hourly", "30 2 * * *", "15 1-3 * * *", "@every 7m"}
	zoneNames   = []string{"UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe"}
	// eves are a few hours before those zones change their clocks.
	eves = []string{
		"2027-03-27T22:00:00Z", "2027-10-30T22:00:00Z", "2027-03-14T04:00:00Z",
		"2027-11-07T03:00:00Z", "2027-04-03T12:00:00Z", "2027-10-02T12:00:00Z",
	}
)

func drawWorld(t *rapid.T) (*world, Settings) {
	eve, err := time.Parse(time.RFC3339, rapid.SampledFrom(eves).Draw(t, "start"))
	require.NoError(t, err)
	return newWorld(t, eve.UnixMilli()+10*second), Settings{
		Missed:   rapid.SampledFrom([]string{MissedSkip, MissedLatest, MissedAll}).Draw(t, "missed"),
		MaxLate:  rapid.SampledFrom([]int64{0, 0, 25 * second, 45 * minute}).Draw(t, "max-late"),
		Attempts: 1,
	}
}

// drawEdit is a node's declaration, now.
func drawEdit(t *rapid.T, w *world, settings Settings) *Edit {
	s := spec(t, rapid.SampledFrom(expressions).Draw(t, "cron"), rapid.SampledFrom(zoneNames).Draw(t, "zone"), settings)
	w.edits = append(w.edits, edit{w.row.Now, s.period.ticks})
	return &Edit{Spec: s, At: w.row.Now, From: w.row.Now}
}

func drawLater(t *rapid.T, w *world, longest int64) int64 {
	minutes := rapid.OneOf(rapid.Int64Range(1, 3), rapid.Int64Range(1, longest)).Draw(t, "minutes")
	return (w.row.Now/minute+minutes)*minute + rapid.Int64Range(1, 59).Draw(t, "seconds")*second
}

// watch has a node that is up look just after each tick until the end.
func (w *world) watch(view View, end int64) {
	for _, tick := range w.ticks(w.row.Now, end) {
		w.advance(tick + skipAfter)
		w.settle(view)
	}
	w.advance(end)
}

func TestEachTickIsBegunOrSkippedAsTheTableSays(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w, settings := drawWorld(t)
		view := View{Since: w.row.Now}
		w.settle(View{Since: view.Since, Edit: drawEdit(t, w, settings)})
		want := map[int64]string{}

		for range rapid.IntRange(1, 6).Draw(t, "phases") {
			trouble := rapid.SampledFrom([]string{"", NoNode, Held, Paused, Late, "paused unseen"}).Draw(t, "trouble")
			longest := int64(20 * 60) // over 1,000 ticks of the busiest schedule
			if trouble == "" || trouble == Held || trouble == Paused {
				longest = 4 * 60
			}
			from, end := w.row.Now, drawLater(t, w, longest)
			var edited *Edit
			switch trouble {
			case "":
				w.watch(view, end)
			case Held:
				w.hold(end - 1)
				w.watch(view, end)
			case Paused:
				w.pause()
				w.watch(view, end)
				w.resume()
			case "paused unseen":
				w.pause()
				w.advance(end)
				w.resume()
				trouble, view.Since = Paused, end
			case NoNode:
				w.advance(end)
				view.Since = end
			case Late: // the database is away, and meanwhile the node may be given another schedule
				if w.advance((from+end)/2 + 1); rapid.Bool().Draw(t, "edit in the outage") {
					edited = drawEdit(t, w, settings)
				}
				w.advance(end)
			}
			if edited == nil && rapid.Bool().Draw(t, "edit") {
				edited = drawEdit(t, w, settings)
			}
			w.settle(View{Since: view.Since, Edit: edited})

			ticks := w.ticks(from, end)
			for i, tick := range ticks {
				want[tick] = byTheTable(trouble, settings, len(ticks)-i, end-tick)
			}
		}

		outcomes := w.outcomes()
		require.Len(t, outcomes, len(want))
		for tick, outcome := range want {
			if outcomes[tick] != outcome {
				require.Equal(t, outcome, outcomes[tick], "the tick %v", Instant(tick))
			}
		}
		for i := 1; i < len(w.records); i++ {
			a, b := w.records[i-1], w.records[i]
			require.False(t, a.Reason == b.Reason && len(w.ticks(a.Last, b.First)) == 1, "adjoining skips are two records")
		}
	})
}

// byTheTable is the outcome of a tick that is the nth from the end of a trouble, and that old when it ends.
func byTheTable(trouble string, settings Settings, nth int, age int64) string {
	var runs bool
	switch {
	case trouble == "":
		return begun
	case trouble == Paused:
	case settings.Missed == MissedAll && nth > 1000:
		return Late
	case settings.Missed == MissedAll:
		runs = true
	case settings.Missed == MissedLatest || trouble == Late:
		runs = nth == 1
	case trouble == NoNode:
		runs = nth == 1 && age <= minute
	}
	switch {
	case !runs:
		return trouble
	case settings.MaxLate > 0 && age > settings.MaxLate:
		return Late
	}
	return begun
}

func TestEachTickIsAccountedForOnceThoughEverythingHappensAtOnce(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w, settings := drawWorld(t)
		settings.Attempts = rapid.Int64Range(1, 3).Draw(t, "attempts")
		start, view := w.row.Now, View{Since: w.row.Now, TTL: rapid.SampledFrom([]int64{30 * second, 25 * minute}).Draw(t, "ttl")}
		w.settle(View{Since: view.Since, TTL: view.TTL, Edit: drawEdit(t, w, settings)})
		var late []decision
		look := func(*rapid.T) {
			if w.row.Wake <= w.row.Now {
				w.take(w.decide(view), view.TTL)
			}
		}
		pastTick := func(t *rapid.T) int64 {
			ticks := append([]int64{None}, w.ticks(start, w.row.Now)...)
			return ticks[len(ticks)-1-rapid.IntRange(0, min(3, len(ticks)-1)).Draw(t, "ticks ago")]
		}

		t.Repeat(map[string]func(*rapid.T){
			"time passes":            func(t *rapid.T) { w.advance(drawLater(t, w, 90)) },
			"a node restarts":        func(*rapid.T) { view.Since = w.row.Now },
			"an outage ends":         func(t *rapid.T) { view.Unsure = rapid.Bool().Draw(t, "unsure") },
			"a node looks":           look,
			"a node looks later":     func(t *rapid.T) { w.advance(drawLater(t, w, 3)); look(t) },
			"a call is slow":         func(*rapid.T) { late = append(late, w.decide(view)) },
			"a node catches up":      func(*rapid.T) { w.settle(view) },
			"a run ends":             func(t *rapid.T) { w.end(rapid.Bool().Draw(t, "succeeded")) },
			"a grant is handed back": func(*rapid.T) { w.handBack() },
			"a trigger":              func(t *rapid.T) { w.trigger(pastTick(t)) },
			"a rerun by hand": func(t *rapid.T) {
				if tick := pastTick(t); tick != None && w.rerun(tick, false, view.TTL) {
					w.end(rapid.Bool().Draw(t, "succeeded"))
				}
			},
			"a slow call lands": func(t *rapid.T) {
				if len(late) > 0 {
					w.take(late[rapid.IntRange(0, len(late)-1).Draw(t, "which")], view.TTL)
				}
			},
			"an edit": func(t *rapid.T) {
				settings.Missed = rapid.SampledFrom([]string{MissedSkip, MissedLatest, MissedAll}).Draw(t, "missed")
				settings.Attempts = rapid.Int64Range(1, 3).Draw(t, "attempts")
				w.settle(View{Since: view.Since, TTL: view.TTL, Edit: drawEdit(t, w, settings)})
			},
			"a pause begins or ends": func(*rapid.T) {
				if w.row.paused() {
					w.resume()
				} else {
					w.pause()
				}
			},
			"another caller runs some ticks": func(t *rapid.T) {
				for range rapid.IntRange(1, 4).Draw(t, "runs") {
					w.advance(drawLater(t, w, 90))
					if ticks := w.ticks(start, w.row.Now); len(ticks) > 0 && w.begin(ticks[len(ticks)-1], view.TTL) {
						w.end(rapid.Bool().Draw(t, "succeeded"))
					}
				}
			},
			"": func(t *rapid.T) {
				if step := Decide(w.row, view); w.row.Wake > w.row.Now {
					require.False(t, step.Begins(), "a run waits, and no node would look")
				}
			},
		})

		if w.row.paused() {
			w.resume()
		}
		w.advance((max(w.row.Now, w.row.Grant.Until)/minute+1)*minute + second)
		w.settle(View{Since: view.Since})
		require.Empty(t, w.row.Triggers)
		outcomes, ticks := w.outcomes(), w.ticks(start, w.row.Now)
		for _, tick := range ticks {
			if outcomes[tick] == "" {
				require.Failf(t, "a tick vanished", "%v", Instant(tick))
			}
		}
		require.Len(t, outcomes, len(ticks))
		succeeded := map[int64]bool{}
		for _, run := range w.runs {
			require.False(t, succeeded[run.tick], "a tick ran after it had succeeded")
			succeeded[run.tick] = run.succeeded && run.tick != None
		}
	})
}

package fleet

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

// A world is one job's row in virtual time, with what the procedures do to it.
type world struct {
	t   require.TestingT
	row Row
	// runs is newest first, and records oldest first.
	runs    []dblock.Run
	records []record
	// edits is the test's own account of which schedule held from when.
	edits []edit
}

type edit struct {
	after int64
	ticks *cron.Schedule
}

func newWorld(t require.TestingT, now int64) *world {
	return &world{t: t, row: Row{Now: now, lastTick: None, books: books{accounted: None, next: Never, skip: record{first: None, last: None}}}}
}

func (w *world) advance(to int64) {
	w.row.Now, w.row.held = to, w.row.held && to < w.row.grant.until
}

func (w *world) hold(until int64) {
	w.row.Token++
	w.row.grant, w.row.held = span{w.row.Now, until}, until > w.row.Now
}

func (w *world) pause() {
	w.row.revision++
	w.row.pauses = append(slices.Clone(w.row.pauses), span{w.row.Now, Never})
}

func (w *world) resume() {
	w.row.revision++
	w.row.pauses = slices.Clone(w.row.pauses)
	w.row.pauses[len(w.row.pauses)-1].until = w.row.Now
}

// begin is proc_dm_begin_run, for a run that succeeds after lasting so long.
func (w *world) begin(tick, lasting int64) bool {
	r := &w.row
	if r.held || r.paused() || tick < r.lastTick || (tick == r.lastTick && r.succeeded) || (tick > r.lastTick && r.returned()) {
		return false
	}
	w.grant(tick, lasting)
	return true
}

func (w *world) grant(tick, lasting int64) {
	r := &w.row
	r.lastTick, r.attempts, r.maxAttempts, r.succeeded = tick, 1, 1, true
	w.hold(r.Now + lasting)
	w.runs = slices.Insert(w.runs, 0, dblock.Run{Tick: instant(tick), Started: instant(r.Now)})
}

func (w *world) handBack() {
	r := &w.row
	r.Token, r.revision, r.attempts, r.succeeded, r.grant, r.held, r.wake = r.Token+1, r.revision+1, 0, false, span{}, false, 0
	w.runs = w.runs[1:]
}

// decide is a node's look, with the history if that is asked for.
func (w *world) decide(view View) Step {
	step := Decide(w.row, view)
	if step.needsHistory {
		view.history = newHistory(w.runs[:min(len(w.runs), historySize)])
		step = Decide(w.row, view)
	}
	require.NoError(w.t, step.Err)
	require.Greater(w.t, step.Again, w.row.Now)
	return step
}

// take is proc_dm_node_account and proc_dm_node_claim. It reports whether a run began.
func (w *world) take(step Step, lasting int64) bool {
	r, saw := &w.row, step.row
	if r.revision != saw.revision || r.lastTick != saw.lastTick || r.attempts != saw.attempts {
		return false
	}
	if step.write != nil {
		r.books, r.revision = *step.write, r.revision+1
		var err error
		r.plan, err = plans{}.read(encode(r.plan))
		require.NoError(w.t, err)
		if r.skip.number > 0 {
			w.records = append(w.records[:r.skip.number-1], r.skip)
		}
	}
	c := step.Claim
	if c == nil || r.Token != saw.Token || r.held || r.paused() {
		return false
	}
	require.LessOrEqual(w.t, c.Tick, r.Now, "a tick ran early")
	w.grant(c.Tick, lasting)
	r.accounted, r.next, r.wake, r.revision = max(r.accounted, c.Tick), c.Next, c.wake, r.revision+1
	return true
}

// settle has a node take steps until there is nothing to do now. Its runs take no time.
func (w *world) settle(view View) {
	for range 10_000 {
		if view.Edit == nil && w.row.wake > w.row.Now { // proc_dm_node_look would not show it
			return
		}
		step := w.decide(view)
		if !step.Writes() && !step.Begins() {
			return
		}
		w.take(step, 0)
		view.Edit = nil
	}
	require.Fail(w.t, "the node never came to rest")
}

// ticks lists those after from and until to, by the test's own account.
func (w *world) ticks(from, to int64) (ticks []int64) {
	for i, e := range w.edits {
		end := to
		if i+1 < len(w.edits) {
			end = min(to, w.edits[i+1].after)
		}
		for tick := e.ticks.Next(instant(max(from, e.after))); tick.UnixMilli() <= end; tick = e.ticks.Next(tick) {
			ticks = append(ticks, tick.UnixMilli())
		}
	}
	return ticks
}

const begun = "begun"

// fates has what became of each tick, and fails if that was more than one thing.
func (w *world) fates(reruns map[int64]bool) map[int64]string {
	fates := map[int64]string{}
	add := func(tick int64, fate string) {
		if fates[tick] != "" {
			require.Failf(w.t, "a tick has two fates", "%v was %s and %s", instant(tick), fates[tick], fate)
		}
		fates[tick] = fate
	}
	for _, r := range w.records {
		ticks := w.ticks(r.first-1, r.last)
		require.Len(w.t, ticks, int(r.count))
		var described []int64
		for tt, tick := r.periods(), r.first-1; tt.next(tick) != Never; described = append(described, tick) {
			tick = tt.next(tick)
		}
		require.Equal(w.t, ticks, described, "the record's own timetable")
		for _, tick := range ticks {
			add(tick, r.reason)
		}
	}
	for _, run := range w.runs {
		if !reruns[run.Tick.UnixMilli()] {
			add(run.Tick.UnixMilli(), begun)
		}
	}
	return fates
}

func spec(t require.TestingT, expression, zoneName string, settings Settings) Spec {
	zone, err := time.LoadLocation(zoneName)
	require.NoError(t, err)
	ticks, err := cron.Parse(expression, zone)
	require.NoError(t, err)
	return NewSpec(ticks, settings)
}

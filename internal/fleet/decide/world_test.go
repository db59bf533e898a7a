package decide

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

// A world is one job's row in virtual time, with what the procedures do to it.
type world struct {
	t   require.TestingT
	row Row
	// revision changes with the row's grant and its state.
	revision int
	// runs and records are oldest first.
	runs    []run
	records []Record
	// edits is the test's own account of which schedule held from when.
	edits []edit
}

type run struct {
	// tick is None for a plain trigger's.
	tick, attempt int64
	// first is set unless it is a retry or a rerun.
	first, triggered, running, succeeded bool
}

type edit struct {
	after int64
	ticks *cron.Schedule
}

// A decision is a step, and the revision that it was decided on.
type decision struct {
	Step
	revision int
}

func newWorld(t require.TestingT, now int64) *world {
	state := State{Accounted: None, Next: Never, Wake: None, Skip: Record{First: None, Last: None}}
	return &world{t: t, row: Row{Now: now, LastTick: None, Leased: true, State: state}}
}

func (w *world) advance(to int64) {
	w.row.Now, w.row.Held = to, w.row.Held && to < w.row.Grant.Until
}

func (w *world) hold(until int64) {
	w.revision++
	w.row.Grant, w.row.Held = Span{w.row.Now, until}, until > w.row.Now
	if len(w.runs) > 0 {
		w.runs[len(w.runs)-1].running = false
	}
}

func (w *world) wake() { w.revision, w.row.Wake = w.revision+1, 0 }

func (w *world) pause() {
	w.revision++
	w.row.Pauses = append(slices.Clone(w.row.Pauses), Span{w.row.Now, Never})
}

func (w *world) resume() {
	w.wake()
	w.row.Pauses = slices.Clone(w.row.Pauses)
	w.row.Pauses[len(w.row.Pauses)-1].Until = w.row.Now
}

func (w *world) grant(r run, ttl int64) {
	w.hold(w.row.Now + ttl)
	r.running = true
	w.runs = append(w.runs, r)
}

// running returns the run whose grant is current, if any.
func (w *world) running() *run {
	if last := len(w.runs) - 1; last >= 0 && w.runs[last].running {
		return &w.runs[last]
	}
	return nil
}

// end is proc_dm_end_run.
func (w *world) end(succeeded bool) {
	r, run := &w.row, w.running()
	if run == nil {
		return
	}
	run.running, run.succeeded, r.Held, r.Grant.Until = false, succeeded, false, r.Now
	r.Succeeded = r.Succeeded || (succeeded && run.tick == r.LastTick)
	w.revision++
	if r.Wake == 0 || len(r.Triggers) > 0 || r.Next <= r.Now || (!r.Succeeded && r.Attempts < r.MaxAttempts) {
		r.Wake = 0
	} else {
		r.Wake = r.Next
	}
}

// begin is proc_dm_begin_run for a new tick, with one attempt.
func (w *world) begin(tick, ttl int64) bool {
	r := &w.row
	if r.Held || r.paused() || tick <= r.LastTick || (!r.Succeeded && r.Attempts < r.MaxAttempts) {
		return false
	}
	r.LastTick, r.Attempts, r.MaxAttempts, r.Succeeded = tick, 1, 1, false
	w.grant(run{tick: tick, attempt: 1, first: !w.skipped(tick)}, ttl)
	return true
}

func (w *world) skipped(tick int64) bool {
	return slices.ContainsFunc(w.records, func(r Record) bool { return r.First <= tick && tick <= r.Last })
}

// judge is proc_dm_judge_rerun. It returns the tick's next attempt, or 0 if it may have none.
func (w *world) judge(tick int64) (attempt int64) {
	for _, r := range w.runs {
		if r.tick == tick && (r.succeeded || (r.running && w.row.Held)) {
			return 0
		} else if r.tick == tick {
			attempt = max(attempt, r.attempt)
		}
	}
	if attempt == 0 && !w.skipped(tick) {
		return 0
	}
	return attempt + 1
}

// trigger is proc_dm_trigger.
func (w *world) trigger(tick int64) {
	if r := &w.row; !r.paused() && !slices.Contains(r.Triggers, tick) && (tick == None || w.judge(tick) > 0) {
		r.Triggers = append(slices.Clone(r.Triggers), tick)
		w.wake()
	}
}

// rerun is proc_dm_begin_rerun.
func (w *world) rerun(tick int64, triggered bool, ttl int64) bool {
	r, attempt := &w.row, int64(1)
	if tick != None {
		attempt = w.judge(tick)
	}
	if r.Held || r.paused() || attempt == 0 {
		return false
	}
	if tick > r.LastTick && r.handedBack() {
		w.record(Record{Number: r.Skip.Number + 1, First: r.LastTick, Last: r.LastTick, Count: 1, Reason: Late})
		w.wake()
	}
	if tick > r.LastTick {
		r.LastTick, r.Attempts, r.MaxAttempts, r.Succeeded = tick, attempt, 0, false
	} else if tick == r.LastTick && tick != None {
		r.Attempts = max(r.Attempts, attempt)
	}
	w.grant(run{tick: tick, attempt: attempt, triggered: triggered}, ttl)
	return true
}

func (w *world) record(skip Record) {
	if w.row.Skip = skip; skip.Number > 0 {
		w.records = append(w.records[:skip.Number-1], skip)
	}
}

// handBack is proc_dm_hand_back.
func (w *world) handBack() {
	r, run := &w.row, w.running()
	if run == nil {
		return
	}
	if run.tick == r.LastTick && run.attempt == r.Attempts {
		r.Attempts--
	}
	if run.triggered && !slices.Contains(r.Triggers, run.tick) {
		r.Triggers = append([]int64{run.tick}, r.Triggers...)
	}
	r.Grant, r.Held, w.runs = Span{}, false, w.runs[:len(w.runs)-1]
	w.wake()
}

// history has the last 1,000 runs.
func (w *world) history() *History {
	h, kept := &History{Ran: map[int64]bool{}}, w.runs[max(0, len(w.runs)-1000):]
	for _, r := range kept {
		h.Ran[r.tick] = true
	}
	if len(kept) == 1000 {
		h.From = kept[0].tick
	}
	return h
}

// decide is a node's look, with the history if that is asked for.
func (w *world) decide(view View) decision {
	step := Decide(w.row, view)
	if step.NeedsHistory {
		view.History = w.history()
		step = Decide(w.row, view)
	}
	require.NoError(w.t, step.Err)
	require.Greater(w.t, step.Again, w.row.Now)
	return decision{step, w.revision}
}

// take is proc_dm_node_account, and then proc_dm_node_claim or a trigger's proc_dm_begin_rerun.
func (w *world) take(d decision, ttl int64) {
	r := &w.row
	if w.revision != d.revision {
		return
	}
	if d.Write != nil {
		var err error
		r.State, w.revision = *d.Write, w.revision+1
		r.Plan, err = ReadPlan(r.Plan.String())
		require.NoError(w.t, err)
		w.record(r.Skip)
	}
	switch c := d.Claim; {
	case d.Triggered:
		tick := r.Triggers[0]
		r.Triggers, w.revision = r.Triggers[1:], w.revision+1
		w.rerun(tick, true, ttl)
	case c != nil:
		require.LessOrEqual(w.t, c.Tick, r.Now, "a tick ran early")
		require.False(w.t, r.Held || r.paused() || (c.Tick == r.LastTick && r.Succeeded), "the procedure would refuse for ever")
		require.LessOrEqual(w.t, c.Attempt, c.Attempts)
		r.LastTick, r.Attempts, r.MaxAttempts, r.Succeeded = c.Tick, c.Attempt, c.Attempts, false
		r.Accounted, r.Next, r.Wake = max(r.Accounted, c.Tick), c.Next, c.Wake
		w.grant(run{tick: c.Tick, attempt: c.Attempt, first: c.Attempt == 1}, ttl)
	}
}

// settle has a node take steps for as long as proc_dm_node_look would show it the row. Its runs succeed, and take no time.
func (w *world) settle(view View) {
	for range 10_000 {
		if view.Edit == nil && w.row.Wake > w.row.Now {
			return
		}
		d := w.decide(view)
		require.True(w.t, d.Writes() || d.Begins() || view.Edit != nil, "the row stays due with nothing to do")
		if w.take(d, view.TTL); d.Begins() {
			w.end(true)
		}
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
		for tick := e.ticks.Next(Instant(max(from, e.after))); tick.UnixMilli() <= end; tick = e.ticks.Next(tick) {
			ticks = append(ticks, tick.UnixMilli())
		}
	}
	return ticks
}

const begun = "begun"

// outcomes has what became of each tick, and fails if that was more than one thing. Retries and reruns do not count.
func (w *world) outcomes() map[int64]string {
	outcomes := map[int64]string{}
	add := func(tick int64, outcome string) {
		if outcomes[tick] != "" {
			require.Failf(w.t, "a tick has two outcomes", "%v was %s and %s", Instant(tick), outcomes[tick], outcome)
		}
		outcomes[tick] = outcome
	}
	for _, r := range w.records {
		ticks := w.ticks(r.First-1, r.Last)
		require.Len(w.t, ticks, int(r.Count))
		var described []int64
		for tt, tick := ReadTimetable(r.Timetable), r.First-1; tt.Next(tick) != Never; described = append(described, tick) {
			tick = tt.Next(tick)
		}
		if r.Timetable != "" {
			require.Equal(w.t, ticks, described, "the record's own timetable")
		}
		for _, tick := range ticks {
			add(tick, r.Reason)
		}
	}
	for _, run := range w.runs {
		if run.first {
			add(run.tick, begun)
		}
	}
	return outcomes
}

func spec(t require.TestingT, expression, zoneName string, settings Settings) Spec {
	zone, err := time.LoadLocation(zoneName)
	require.NoError(t, err)
	ticks, err := cron.Parse(expression, zone)
	require.NoError(t, err)
	return NewSpec(ticks, settings)
}

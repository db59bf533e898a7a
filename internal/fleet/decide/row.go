package decide

import "slices"

// A Row is a job's lock as it was at Now.
type Row struct {
	Now int64
	State
	// Unreadable is why there is no Plan, if one is stored.
	Unreadable error

	// Attempts and Succeeded describe LastTick.
	LastTick, Attempts int64
	Succeeded          bool
	// Grant is when the latest grant kept others out, and Held whether it still does.
	// Leased is set if that grant is a lease, whose end wakes the nodes.
	Grant        Span
	Held, Leased bool
	// CancelledBy has asked the holder to stop, unless it is empty.
	CancelledBy string
	// Pauses ends with one that lasts until Never, if the job is paused.
	Pauses []Span
	// Covered is when other nodes are known to have had the job, and Nodes how many live ones have it.
	// The database works them out only where they can matter.
	Covered []Span
	Nodes   int64
}

// State is the part of a row that nodes write.
type State struct {
	Plan *Plan
	// Decider marks the declaration that Plan follows.
	Decider int64
	// Accounted is the time until which every tick is begun or skipped, and Next the tick after it.
	Accounted, Next int64
	// Wake is when nodes should look at the row.
	Wake int64
	// MaxAttempts is how many the last tick was begun with, or 0 if it must not be tried again.
	MaxAttempts int64
	// Triggers has a tick, or None, for each that waits.
	Triggers []int64
	// Skip is the latest record of skips.
	Skip Record
}

// A Record is adjoining ticks that were skipped for one reason. Its Number is 0 if there is none.
type Record struct {
	Number, First, Last, Count int64
	Reason                     string
	// Timetable is for [ReadTimetable].
	Timetable string
}

// A Span is the time from one instant to just before another.
type Span struct{ From, Until int64 }

func (s Span) has(t int64) bool { return s.From <= t && t < s.Until }

func within(spans []Span, t int64) bool {
	return slices.ContainsFunc(spans, func(s Span) bool { return s.has(t) })
}

func (r *Row) paused() bool { return len(r.Pauses) > 0 && r.Pauses[len(r.Pauses)-1].Until == Never }

// handedBack reports whether the last tick was granted and handed back, and so waits again.
func (r *Row) handedBack() bool { return r.Attempts == 0 && r.MaxAttempts > 0 }

// History is the ticks that have runs. Nothing is known of those before From.
type History struct {
	Ran  map[int64]bool
	From int64
}

package schedule

import (
	"errors"
	"log/slog"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
)

// Event is something that happened to a job on this node.
type Event struct {
	Kind EventKind
	Key  dblock.Key
	// Tick is the tick that ran, or the last of those skipped, in UTC. It is zero for a run that was triggered without one.
	Tick time.Time
	// Attempt, Duration and Err describe a run.
	Attempt  int
	Duration time.Duration
	Err      error
	// Count is how many ticks were skipped.
	Count int
	// Reason is why they were: "no-node", "held", "paused" or "late".
	Reason string
}

// EventKind says what happened. Later releases may add kinds.
type EventKind string

const (
	// Started is a run whose Func is about to be called. Succeeded, Failed or Lost follows.
	Started EventKind = "started"
	// Succeeded is a run that returned nil and was recorded so.
	Succeeded EventKind = "succeeded"
	// Failed is a run that returned an error, panicked, or could not be recorded.
	Failed EventKind = "failed"
	// Lost is a run that did not keep its lease.
	Lost EventKind = "lost"
	// Skipped is one or more ticks that this node has recorded as skipped. No other node reports them.
	Skipped EventKind = "skipped"
)

func outcome(err error) EventKind {
	switch {
	case err == nil:
		return Succeeded
	case errors.Is(err, dblock.ErrLost):
		return Lost
	}
	return Failed
}

var whySkipped = map[string]string{
	decide.NoNode: "no node had the job",
	decide.Held:   "the lock was held",
	decide.Paused: "the job is paused",
	decide.Late:   "they could not be started in time",
}

// emit has the event logged and observed, and returns as [notices.add] does.
func (s *Scheduler) emit(e Event, more ...any) <-chan struct{} {
	return s.notices.add(s.log(), e.Key, func() { s.deliver(e, more) })
}

func (s *Scheduler) deliver(e Event, more []any) {
	args := append([]any{"job", e.Key.String(), tickAttr(e.Tick)}, more...)
	switch e.Kind {
	case Skipped:
		s.log().Warn("ticks skipped", append(args, "why", whySkipped[e.Reason], "count", e.Count, "reason", e.Reason)...)
	case Started:
		s.log().Info("run started", append(args, "attempt", e.Attempt)...)
	case Succeeded:
		s.log().Info("run succeeded", append(args, "attempt", e.Attempt, "duration", e.Duration)...)
	default:
		s.log().Error("run "+string(e.Kind), append(args, "attempt", e.Attempt, "duration", e.Duration, "error", e.Err.Error())...)
	}
	if s.options.Observe != nil {
		s.options.Observe(e)
	}
}

// tickAttr is empty, and so left out of the log, for a run that has no tick.
func tickAttr(tick time.Time) slog.Attr {
	if tick.IsZero() {
		return slog.Attr{}
	}
	return slog.Time("tick", tick)
}

const callFailed = "database call failed, and will be tried again"

// complain logs a trouble, but at most one a second: in an outage, every job has one.
func (s *Scheduler) complain(message string, err error, args ...any) {
	if now := time.Now().Unix(); s.complained.Swap(now) != now {
		s.notices.add(s.log(), dblock.Key{}, func() { s.log().Error(message, append(args, "error", err.Error())...) })
	}
}

func (s *Scheduler) warn(key dblock.Key, message string, args ...any) {
	s.notices.add(s.log(), key, func() { s.log().Warn(message, append([]any{"job", key.String()}, args...)...) })
}

func (s *Scheduler) log() *slog.Logger {
	if s.options.Logger == nil {
		return slog.Default()
	}
	return s.options.Logger
}

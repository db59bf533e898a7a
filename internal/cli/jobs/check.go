package jobs

import "time"

// Limits say how long a job may be running, or paused, before somebody should look at it.
type Limits struct{ Run, Pause time.Duration }

// NeedsAttention reports whether the job is overdue, skipped or failed, or past one of the limits.
func (j Job) NeedsAttention(limits Limits) bool {
	exceeds := func(began time.Time, limit time.Duration) bool { return !began.IsZero() && j.Now.Sub(began) > limit }
	inTrouble := j.State == StateOverdue || j.State == StateSkipped || j.State == StateFailed
	return inTrouble || exceeds(j.RunStarted, limits.Run) || exceeds(j.Paused, limits.Pause)
}

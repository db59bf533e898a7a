package schedule

import "time"

// SetPace sets how often the scheduler reports, and looks at its jobs.
func (s *Scheduler) SetPace(d time.Duration) { s.reportEvery, s.lookEvery = d, min(d, s.lookEvery) }

// Now is the time of the last report. It is zero unless it is running, and its jobs are declared and reviewed.
func (s *Scheduler) Now() time.Time {
	n := s.node.Load()
	if n == nil {
		return time.Time{}
	}
	answer := make(chan time.Time, 1)
	select {
	case n.events <- func() {
		if edits, _ := s.counts(); n.leaving() || n.adopted != edits || n.reviewing() {
			close(answer)
			return
		}
		answer <- time.UnixMilli(n.news.Now)
	}:
		return <-answer
	case <-n.life.Done():
		return time.Time{}
	}
}

package schedule

import "time"

// SetPace sets how often the scheduler reports, and looks at its jobs.
func (s *Scheduler) SetPace(d time.Duration) { s.pace = d }

// Now is the time of the last report. It is zero unless it is running, and its jobs are declared and reviewed.
func (s *Scheduler) Now() time.Time {
	n := s.node.Load()
	if n == nil {
		return time.Time{}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if n.open.Err() != nil || n.declared != s.edits || n.reviewed != n.reviews {
		return time.Time{}
	}
	return time.UnixMilli(n.news.Now)
}

package zonename

import "time"

// OffsetEnd returns a later time until which t's zone keeps the offset that it has at t,
// or the zero Time if it keeps it for ever.
func OffsetEnd(t time.Time) time.Time {
	const day = 24 * time.Hour
	_, end := t.ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// On 31 December of a leap year ZoneBounds can give an end that has passed.
		// It is right again from the next UTC day.
		return t.Truncate(day).Add(day)
	}
	return end
}

// Package fleet makes the scheduler's calls. Package decide says what they should be.
//
// Times in this package are epoch milliseconds on the database's clock, unless they are a time.Time.
package fleet

import "time"

const (
	// ReportEvery is how often a node reports in.
	ReportEvery = 5 * time.Second
	// Silence is how long a node stays live without a report.
	Silence = 30 * time.Second

	// retryFor is how long a call is tried before its failure is reported.
	retryFor = 3 * time.Second
)

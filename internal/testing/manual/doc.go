// Package manual holds the tests that keep the pages in docs/ true.
//
// After a change to a procedure's answers, or to a call in docs/sql.md, this
// writes the server's answers into that page:
//
//	go test ./internal/testing/manual -run TestReferenceShowsWhatTheServerAnswers -update
package manual

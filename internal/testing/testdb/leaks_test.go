package testdb

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// recorder is a test whose clean-up can be run, and fail, inside another.
type recorder struct {
	*testing.T
	cleanups []func()
	failures string
}

func (r *recorder) Cleanup(f func())                  { r.cleanups = append([]func(){f}, r.cleanups...) }
func (r *recorder) Errorf(format string, args ...any) { r.failures += fmt.Sprintf(format, args...) }

func (r *recorder) end() string {
	for _, f := range r.cleanups {
		f()
	}
	return r.failures
}

func TestLeakedConnectionFailsItsTest(t *testing.T) {
	defer func(before time.Duration) { leakPatience = before }(leakPatience)
	leakPatience = 0

	inner := &recorder{T: t}
	tx, err := Empty(inner).Begin()
	require.NoError(t, err)
	require.Contains(t, inner.end(), "1 connections in use")
	_ = tx.Rollback() // its pool has been closed under it

	inner = &recorder{T: t}
	forgotten := open(Empty(inner).Config)
	require.NoError(t, forgotten.Ping())
	require.Contains(t, inner.end(), "left connections open on the server")
	require.NoError(t, forgotten.Close())
}

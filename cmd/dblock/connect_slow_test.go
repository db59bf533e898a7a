//go:build linux && slow

package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSlowWaitOutlastsAServerThatIsWaking(t *testing.T) {
	h := setUp(t)
	h = h.on(h.db.At(startSlowRelay(h, 7*time.Second)))
	impatient := h.start("run", "x", "--", "echo", "ran")
	require.Equal(t, result{0, "ran\n", ""}, h.run("run", "x", "--wait=2m", "--", "echo", "ran"))
	require.Contains(t, impatient.wait().stderr, "no answer in 5s")
}

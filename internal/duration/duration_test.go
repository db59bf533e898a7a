package duration_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mysqldblock/mysql-dblock/internal/duration"
)

func TestDayIs24Hours(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0d": 0, "90s": 90 * time.Second, "-1s": -time.Second, "1d": 24 * time.Hour, "1.5d": 36 * time.Hour,
		"1d12h30m": 36*time.Hour + 30*time.Minute, "65535d": 65535 * 24 * time.Hour,
	} {
		got, err := duration.Parse(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestAnythingElseIsRefused(t *testing.T) {
	for _, text := range []string{"", "60", "d", ".d", "1d2", "1d-1h", "-1d", "1d1d", "1h1d", "1 d", "1day", "1w", "106752d", "106751d24h"} {
		_, err := duration.Parse(text)
		assert.ErrorContains(t, err, "not a duration", text)
	}
}

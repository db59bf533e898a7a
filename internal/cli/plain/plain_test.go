package plain

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyWhatCouldMoveTheCursorIsEscaped(t *testing.T) {
	for text, want := range map[string]string{
		`räp 🌍 日本 'a' "b" \c`:     `räp 🌍 日本 'a' "b" \c`,
		"a\r\nb\t\x00\x1b[2J\x7f": `a\r\nb\t\x00\x1b[2J\x7f`,
		"\u009b2J\u2028\u202egnp": `\u009b2J\u2028\u202egnp`,
		"\x9b2J":                  "\uFFFD2J",
	} {
		require.Equal(t, want, Text(text))
	}
}

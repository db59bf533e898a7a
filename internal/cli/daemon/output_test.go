package daemon

import (
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
)

func splitLines(t *testing.T, text string, writeSize int) (lines []string) {
	keep := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == "line" {
			lines = append(lines, a.Value.String())
		}
		return slog.Attr{}
	}
	w := &tagger{tail: &job.Tail{}, json: slog.New(slog.NewJSONHandler(io.Discard, &slog.HandlerOptions{ReplaceAttr: keep}))}
	for chunk := range slices.Chunk([]byte(text), writeSize) {
		n, err := w.Write(chunk)
		require.NoError(t, err)
		require.Equal(t, len(chunk), n)
	}
	w.close()
	return lines
}

func TestLinesDoNotDependOnHowTheyWereWritten(t *testing.T) {
	for _, size := range []int{1, 3, 100} {
		assert.Equal(t, []string{"one", "", "two", "rest"}, splitLines(t, "one\n\ntwo\r\nrest", size))
	}
	full := strings.Repeat("x", maxLine)
	assert.Equal(t, []string{full}, splitLines(t, full+"\n", 1000))
}

func TestEndlessLineComesInBoundedPieces(t *testing.T) {
	for _, unit := range []string{"x", "a€😀é", "\x80"} {
		for _, size := range []int{1000, 1 << 20} {
			text := strings.Repeat(unit, 5*maxLine)
			pieces := splitLines(t, text, size)
			require.True(t, text == strings.Join(pieces, ""), "the pieces differ from the line")
			for _, piece := range pieces {
				require.LessOrEqual(t, len(piece), maxLine)
				require.Equal(t, utf8.ValidString(unit), utf8.ValidString(piece))
			}
		}
	}
}

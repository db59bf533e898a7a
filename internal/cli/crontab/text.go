package crontab

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// blanks are what cron takes for white space within a line.
const blanks = " \t"

// readText returns a whole file. As in cron, a command's bytes need not be UTF-8.
func readText(name string, r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	text := string(data)
	lineAt := func(offset int) int { return 1 + strings.Count(text[:offset], "\n") }
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s:%d: the file is over %d MiB: split it", name, lineAt(maxFileBytes), maxFileBytes>>20)
	}
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return "", fmt.Errorf("%s:1: the file is in UTF-16: save it as UTF-8", name)
	}
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", fmt.Errorf("%s:%d: a NUL byte, so the file is in UTF-16 or is not text: save it as UTF-8", name, lineAt(i))
	}
	return text, nil
}

// cleanLine strips what editors differ on. A byte order mark can start any
// line of a file that was joined from several.
func cleanLine(raw string) (string, error) {
	line := strings.Trim(strings.TrimPrefix(raw, "\ufeff"), blanks+"\r\n")
	if strings.Contains(line, "\r") {
		return "", errors.New("a carriage return within the line: save the file with LF or CRLF line endings")
	}
	if len(line) > maxLineBytes {
		return "", fmt.Errorf("the line is over %d KiB: move the command into a script", maxLineBytes>>10)
	}
	return line, nil
}

// cutWord splits text that starts with a word into that and what follows the
// blanks after it.
func cutWord(text string) (word, rest string) {
	i := strings.IndexAny(text, blanks)
	if i < 0 {
		return text, ""
	}
	return text[:i], strings.TrimLeft(text[i:], blanks)
}

// cutQuoted splits text that starts with a single or double quote at the next
// quote of that kind. There are no escapes, as in cron.
func cutQuoted(text string) (inside, rest string, closed bool) {
	return strings.Cut(text[1:], text[:1])
}

func startsWithQuote(text string) bool {
	return strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'")
}

// editDistance counts the insertions, deletions, changes and swaps of
// neighbours that turn a into b.
func editDistance(a, b string) int {
	twoAbove, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		twoAbove, above, row = above, row, twoAbove
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = 1 + min(above[j], row[j-1], above[j-1])
			if a[i-1] == b[j-1] {
				row[j] = above[j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], twoAbove[j-2]+1)
			}
		}
	}
	return row[len(b)]
}

package crontab

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// blanks are what the shell takes for white space within a line.
const blanks = " \t"

// readText returns a whole file. As in cron, a command's bytes need not be UTF-8.
func readText(name string, r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, encoding.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	text := string(data)
	lineAt := func(offset int) int { return 1 + strings.Count(text[:offset], "\n") }
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s:%d: the file is over %d MiB: split it", name, lineAt(maxFileBytes), maxFileBytes>>20)
	}
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", fmt.Errorf("%s:%d: a NUL byte, so the file is not text, or is UTF-16 with no byte order mark: save it as UTF-8",
			name, lineAt(i))
	}
	return text, nil
}

// cleanLine strips what editors differ on.
func cleanLine(raw string) (string, error) {
	line := strings.TrimRight(strings.TrimLeftFunc(raw, isInvisible), blanks+"\r\n")
	if strings.Contains(line, "\r") {
		return "", errors.New("a carriage return within the line: save the file with LF or CRLF line endings")
	}
	if len(line) > maxLineBytes {
		return "", fmt.Errorf("the line is over %d KiB: move the command into a script", maxLineBytes>>10)
	}
	return line, nil
}

func isInvisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// nameInvisible refuses a word with a character that its writer cannot see.
func nameInvisible(word string) error {
	for _, r := range word {
		if isInvisible(r) {
			return fmt.Errorf("%q has the invisible character %U: remove it, or retype it as a plain space", word, r)
		}
	}
	return nil
}

package job

import (
	"bytes"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// tailSize is how much of a run's output is kept.
	tailSize = 64 << 10
	// detailSize is how many characters history keeps of a run's error.
	detailSize = 1024
)

// Tail keeps the end of a command's output.
type Tail struct {
	mu   sync.Mutex
	text []byte
}

// Add adds parts, with no other stream's text between them.
func (t *Tail) Add(parts ...[]byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, part := range parts {
		t.text = append(t.text, part...)
	}
	if len(t.text) > 2*tailSize {
		t.text = append(t.text[:0], t.text[len(t.text)-tailSize-1:]...)
	}
}

// Lines returns the whole lines among the last 64 KiB, or all of those if they are one line.
func (t *Tail) Lines() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.text) <= tailSize {
		return t.text
	}
	last := t.text[len(t.text)-tailSize-1:]
	if _, whole, _ := bytes.Cut(last, []byte("\n")); len(whole) > 0 {
		return whole
	}
	return last[1:]
}

// Failure is a run's error, with the end of its output.
type Failure struct {
	Err    error
	Output []byte
	// Record adds the output to the error's text, which is what history keeps.
	Record bool
}

// WithOutput makes a Failure of err, unless that is nil.
func WithOutput(err error, output []byte, record bool) error {
	if err == nil {
		return nil
	}
	return Failure{Err: err, Output: output, Record: record}
}

func (f Failure) Unwrap() error { return f.Err }

// Error drops the start of the output, since history would drop its end.
func (f Failure) Error() string {
	text := f.Err.Error()
	room := detailSize - utf8.RuneCountInString(text) - len("\n")
	output := []rune(strings.TrimRight(string(f.Output), "\r\n"))
	if !f.Record || len(output) == 0 || room <= 0 {
		return text
	}
	return text + "\n" + string(output[max(0, len(output)-room):])
}

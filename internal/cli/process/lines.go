package process

import (
	"bytes"
	"io"
	"sync"
	"unicode/utf8"
)

// maxLine bounds the memory that an endless line costs.
const maxLine = 16 << 10

// NewLineWriter returns a writer that calls emit with each line, less its LF or
// CRLF. A line over 16 KiB comes in pieces, cut between UTF-8 characters. The
// slice is valid only during the call. Close emits an unfinished last line.
func NewLineWriter(emit func(line []byte)) io.WriteCloser {
	return &lineWriter{emit: emit}
}

type lineWriter struct {
	mu   sync.Mutex
	emit func([]byte)
	line []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for part := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(part, []byte("\n"))
		for len(w.line)+len(text) > maxLine {
			// One byte past the limit shows whether the cut splits a character.
			n := maxLine + 1 - len(w.line)
			w.line, text = append(w.line, text[:n]...), text[n:]
			cut := cutPoint(w.line)
			w.emit(w.line[:cut])
			w.line = append(w.line[:0], w.line[cut:]...)
		}
		w.line = append(w.line, text...)
		if ended {
			w.emit(bytes.TrimSuffix(w.line, []byte("\r")))
			w.line = w.line[:0]
		}
	}
	return len(p), nil
}

func (w *lineWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.line) > 0 {
		w.emit(w.line)
	}
	w.line = nil
	return nil
}

func cutPoint(line []byte) int {
	for i := maxLine; i > maxLine-utf8.UTFMax; i-- {
		if utf8.RuneStart(line[i]) {
			return i
		}
	}
	return maxLine
}

package daemon

import (
	"bytes"
	"log/slog"
	"strings"
	"unicode/utf8"

	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

const (
	// batchSize is how much is gathered for one write, when lines come fast.
	batchSize = 32 << 10
	// maxLine bounds the memory that an endless line costs.
	maxLine = 16 << 10
)

// capture has the lines that a command prints passed on, each tagged with name.
// Call the result when the command has ended: it returns the end of the output.
func (d *daemon) capture(name string, spec *process.Spec) func() []byte {
	last := &job.Tail{}
	stream := func(stream string, to *job.Outlet) *tagger {
		t := &tagger{to: to, tail: last, tag: "[" + plain.Text(name) + "] "}
		if d.JSON {
			t.json = d.Logger(&t.batch).With("job", name, "stream", stream)
		}
		return t
	}
	stdout, stderr := stream("stdout", d.stdout), stream("stderr", d.stderr)
	if d.JSON {
		stderr.to = d.stdout
	}
	spec.Stdout, spec.Stderr = stdout, stderr
	return func() []byte {
		stdout.close()
		stderr.close()
		return last.Lines()
	}
}

// A tagger is one stream of one command.
type tagger struct {
	to   *job.Outlet
	tail *job.Tail
	tag  string
	// json is nil for text.
	json *slog.Logger

	unfinished []byte
	batch      bytes.Buffer
}

func (t *tagger) Write(p []byte) (int, error) {
	t.unfinished = append(t.unfinished, p...)
	text := t.unfinished
	for line, rest, found := cutLine(text); found; line, rest, found = cutLine(rest) {
		t.add(line)
		text = rest
	}
	t.unfinished = append(t.unfinished[:0], text...)
	t.flush()
	return len(p), nil
}

// cutLine finds the first line, less its LF or CRLF. A line over maxLine comes in pieces, cut between UTF-8 characters.
func cutLine(text []byte) (line, rest []byte, found bool) {
	if line, rest, found = bytes.Cut(text, []byte("\n")); len(line) <= maxLine {
		return bytes.TrimSuffix(line, []byte("\r")), rest, found
	}
	end := maxLine
	for end > maxLine-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end], text[end:], true
}

func (t *tagger) close() {
	if len(t.unfinished) > 0 {
		t.add(t.unfinished)
	}
	t.flush()
}

func (t *tagger) add(line []byte) {
	t.tail.Add(line, []byte("\n"))
	if t.json != nil {
		t.json.Info("output", "line", string(line))
	} else {
		separator := t.tag
		for column := range strings.SplitSeq(string(line), "\t") { // a tab is harmless, unlike other control characters
			t.batch.WriteString(separator)
			t.batch.WriteString(plain.Text(column))
			separator = "\t"
		}
		t.batch.WriteByte('\n')
	}
	if t.batch.Len() >= batchSize {
		t.flush()
	}
}

func (t *tagger) flush() {
	if t.batch.Len() > 0 {
		t.to.Send(t.batch.Bytes())
	}
	t.batch.Reset()
}

package daemon

import (
	"bytes"
	"io"
	"log/slog"

	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

// batchSize is how much is gathered for one write, when lines come fast.
const batchSize = 32 << 10

// capture has the lines that a command prints passed on, each tagged with name.
// Call the result when the command has ended: it returns the end of the output.
func (d *daemon) capture(name string, spec *process.Spec) func() []byte {
	last := &job.Tail{}
	stream := func(stream string, to *job.Outlet) *tagger {
		t := &tagger{to: to, tail: last, tag: "[" + plain.Text(name) + "] "}
		if d.JSON {
			t.json = d.Logger(&t.batch).With("job", name, "stream", stream)
		}
		t.lines = process.NewLineWriter(t.add)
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
	to    *job.Outlet
	tail  *job.Tail
	lines io.WriteCloser
	tag   string
	// json is nil for text.
	json *slog.Logger

	batch bytes.Buffer
}

func (t *tagger) Write(p []byte) (int, error) {
	defer t.flush()
	return t.lines.Write(p)
}

func (t *tagger) close() {
	_ = t.lines.Close() // it cannot fail
	t.flush()
}

func (t *tagger) add(line []byte) {
	t.tail.Add(line, []byte("\n"))
	if t.json != nil {
		t.json.Info("output", "line", string(line))
	} else {
		separator := t.tag
		for column := range bytes.SplitSeq(line, []byte("\t")) { // a tab is harmless, unlike other control characters
			t.batch.WriteString(separator)
			if printable(column) {
				t.batch.Write(column)
			} else {
				t.batch.WriteString(plain.Text(string(column)))
			}
			separator = "\t"
		}
		t.batch.WriteByte('\n')
	}
	if t.batch.Len() >= batchSize {
		t.flush()
	}
}

// printable finds the usual text, which needs no copy and no escapes.
func printable(text []byte) bool {
	for _, b := range text {
		if b < ' ' || b > '~' {
			return false
		}
	}
	return true
}

func (t *tagger) flush() {
	if t.batch.Len() > 0 {
		t.to.Send(t.batch.Bytes())
	}
	t.batch.Reset()
}

// Package show lays out the command's results: as tables, as JSON, and for a person at a terminal.
package show

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
)

// A Listing prints items as they come, as a table or as a JSON array, in bounded memory.
type Listing[T any] struct {
	Header []string
	// Row gives an item's cells, which may hold anyone's text.
	Row    func(T) []string
	Object func(T) any
}

// Print prints what each yields, and counts it. After an error, what was printed is left unfinished.
func (l Listing[T]) Print(w io.Writer, asJSON bool, each func(yield func(T) error) error) (count int, err error) {
	out := bufio.NewWriter(w)
	table, array := &block{out: out, rows: [][]string{l.Header}}, newArray(out)
	err = each(func(item T) error {
		if count++; asJSON {
			return array.add(l.Object(item))
		}
		return table.add(l.Row(item))
	})
	switch {
	case err != nil:
	case asJSON:
		array.end()
	default:
		err = table.flush()
	}
	return count, cmp.Or(err, out.Flush())
}

// All yields the items of a slice.
func All[T any](items []T) func(func(T) error) error {
	return func(yield func(T) error) error {
		for _, item := range items {
			if err := yield(item); err != nil {
				return err
			}
		}
		return nil
	}
}

// blockRows is how many rows of a table are aligned at a time.
const blockRows = 2000

// A block holds the rows of a table that are not printed yet.
type block struct {
	out  *bufio.Writer
	rows [][]string
}

func (b *block) add(row []string) error {
	if len(b.rows) == blockRows {
		if err := b.flush(); err != nil {
			return err
		}
	}
	for i, text := range row {
		row[i] = cell(text)
	}
	b.rows = append(b.rows, row)
	return nil
}

func (b *block) flush() error {
	for _, line := range align(b.rows) {
		_, _ = fmt.Fprintln(b.out, line) // Flush reports an error
	}
	b.rows = b.rows[:0]
	return b.out.Flush()
}

// An array is an indented JSON array.
type array struct {
	out     *bufio.Writer
	encoder *json.Encoder
	element bytes.Buffer
	begun   bool
}

func newArray(out *bufio.Writer) *array {
	a := &array{out: out}
	a.encoder = json.NewEncoder(&a.element)
	a.encoder.SetIndent("  ", "  ")
	a.encoder.SetEscapeHTML(false)
	return a
}

func (a *array) add(value any) error {
	a.element.Reset()
	if a.begun {
		a.element.WriteString(",\n  ")
	} else {
		a.element.WriteString("[\n  ")
	}
	a.begun = true
	if err := a.encoder.Encode(value); err != nil {
		return err
	}
	// JSON allows some characters that a terminal would obey.
	text := bytes.TrimSuffix(a.element.Bytes(), []byte("\n"))
	for {
		i := bytes.IndexFunc(text, func(r rune) bool { return r > '~' && plain.Text(string(r)) != string(r) })
		if i < 0 {
			_, err := a.out.Write(text)
			return err
		}
		r, size := utf8.DecodeRune(text[i:])
		_, _ = fmt.Fprintf(a.out, `%s\u%04x`, text[:i], r) // the last write reports an error
		text = text[i+size:]
	}
}

func (a *array) end() {
	closing := "[]\n"
	if a.begun {
		closing = "\n]\n"
	}
	_, _ = a.out.WriteString(closing) // Flush reports an error
}

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
)

// A listing prints items as they come, as a table or as a JSON array, in bounded memory.
type listing[T any] struct {
	header []string
	row    func(T) []string
	object func(T) any
	// paint, if set, adds colour to a cell.
	paint func(column int, cell string) string
}

// print prints what each yields, and counts it. After an error, what was printed is left unfinished.
func (l listing[T]) print(asJSON bool, each func(yield func(T) error) error) (count int, err error) {
	out := bufio.NewWriter(os.Stdout)
	table, array := &table{out: out, paint: l.paint, widths: make([]int, len(l.header)), rows: [][]string{l.header}}, newArray(out)
	err = each(func(item T) error {
		if count++; asJSON {
			return array.add(l.object(item))
		}
		return table.add(l.row(item))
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

// all yields the items of a slice.
func all[T any](items []T) func(func(T) error) error {
	return func(yield func(T) error) error {
		for _, item := range items {
			if err := yield(item); err != nil {
				return err
			}
		}
		return nil
	}
}

// tableBlock is how many rows are aligned at a time. A column can widen from one block to the next.
const tableBlock = 10000

// A table aligns rows under a header. Cells may hold anyone's text.
type table struct {
	out    *bufio.Writer
	paint  func(column int, cell string) string
	widths []int
	rows   [][]string
}

func (t *table) add(row []string) error {
	for i, cell := range row {
		row[i] = cmp.Or(plain.Text(cell), "-")
	}
	if t.rows = append(t.rows, row); len(t.rows) < tableBlock {
		return nil
	}
	return t.flush()
}

func (t *table) flush() error {
	for _, row := range t.rows {
		for i, cell := range row {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range t.rows {
		for i, cell := range row {
			gap := "\n"
			if i < len(row)-1 {
				gap = strings.Repeat(" ", t.widths[i]+2-utf8.RuneCountInString(cell))
			}
			if t.paint != nil {
				cell = t.paint(i, cell)
			}
			_, _ = t.out.WriteString(cell + gap) // Flush reports an error
		}
	}
	t.rows = t.rows[:0]
	return t.out.Flush()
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

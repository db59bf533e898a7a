// Package show lays out the command's results: as tables, as JSON, and for a person at a terminal.
package show

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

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
	out, write := bufio.NewWriter(w), l.writeTable
	if asJSON {
		write = l.writeArray
	}
	count, err = write(out, each)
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

func (l Listing[T]) writeTable(out io.Writer, each func(func(T) error) error) (count int, err error) {
	block := [][]string{l.Header}
	flush := func() error {
		_, err := fmt.Fprintln(out, strings.Join(align(block), "\n"))
		block = block[:0]
		return err
	}
	err = each(func(item T) (err error) {
		if len(block) == blockRows {
			err = flush()
		}
		row := l.Row(item)
		for i, text := range row {
			row[i] = cell(text)
		}
		block = append(block, row)
		count++
		return err
	})
	if err != nil {
		return count, err
	}
	return count, flush()
}

func (l Listing[T]) writeArray(out io.Writer, each func(func(T) error) error) (count int, err error) {
	var element bytes.Buffer
	encoder := json.NewEncoder(&element)
	encoder.SetIndent("  ", "  ")
	encoder.SetEscapeHTML(false)
	before, end := "[", "[]"
	err = each(func(item T) error {
		element.Reset()
		if err := encoder.Encode(l.Object(item)); err != nil {
			return err
		}
		_, err := fmt.Fprintf(out, "%s\n  %s", before, plain.JSON(strings.TrimSpace(element.String())))
		before, end = ",", "\n]"
		count++
		return err
	})
	if err == nil {
		_, err = fmt.Fprintln(out, end)
	}
	return count, err
}

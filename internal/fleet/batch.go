package fleet

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// MaxBatch is the most jobs that one call takes.
const MaxBatch = 64

// A batch becomes one argument for each of its items' fields, in which the cells have one width.
type batch[T any] []T

// call starts with the batch's size and its names.
func (b batch[T]) call(procedure string, key func(T) dblock.Key, more ...wire.Arg) wire.Call {
	return wire.NewCall(procedure, append([]wire.Arg{
		wire.Number(int64(len(b))),
		b.texts(func(item T) string { return key(item).Type }),
		b.texts(func(item T) string { return key(item).ID }),
	}, more...)...)
}

func (b batch[T]) numbers(field func(T) int64) wire.Arg {
	cells := append(make([]byte, 0, 20*len(b)+2), '\'')
	for _, item := range b {
		cells = fmt.Appendf(cells, "%020d", field(item))
	}
	return wire.Arg(append(cells, '\''))
}

// texts is for a LONGTEXT, which is measured in characters.
func (b batch[T]) texts(field func(T) string) wire.Arg {
	return b.padded(field, utf8.RuneCountInString)
}

// blobs is for a LONGBLOB, which is measured in bytes.
func (b batch[T]) blobs(field func(T) string) wire.Arg {
	return b.padded(field, func(s string) int { return len(s) })
}

func (b batch[T]) padded(field func(T) string, length func(string) int) wire.Arg {
	cells, width := make([]string, len(b)), 0
	for i, item := range b {
		cells[i] = field(item)
		width = max(width, length(cells[i]))
	}
	for i, cell := range cells {
		cells[i] += strings.Repeat(" ", width-length(cell))
	}
	return wire.Text(strings.Join(cells, ""))
}

// place reads the first column of a row that answers for one item of a batch.
func place(r wire.Row) (n int, err error) {
	err = r.Scan(&n)
	return n, err
}

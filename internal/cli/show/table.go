package show

import (
	"cmp"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
)

// align returns a line for each row. The rows are of one length, and their cells of one line.
func align(rows [][]string) []string {
	writer := table.NewWriter()
	writer.SetStyle(table.Style{Box: table.BoxStyle{MiddleVertical: "  "}, Options: table.Options{SeparateColumns: true}})
	// The last column is neither padded nor wrapped, however long one of its cells is.
	asItIs := func(cell string, _ int) string { return cell }
	writer.SetColumnConfigs([]table.ColumnConfig{{Number: len(rows[0]), WidthMax: 1, WidthMaxEnforcer: asItIs}})
	for _, cells := range rows {
		row := make(table.Row, len(cells))
		for i, cell := range cells {
			row[i] = cell
		}
		writer.AppendRow(row)
	}
	return strings.Split(writer.Render(), "\n")
}

// cell makes anyone's text safe for a table, and shows that it is empty.
func cell(text string) string { return cmp.Or(plain.Text(text), "-") }

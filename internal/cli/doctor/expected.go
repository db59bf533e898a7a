package doctor

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

var (
	parameters = regexp.MustCompile(`(?m)^\s*(IN|OUT) p_`)
	creates    = regexp.MustCompile(`(?ms)^ *CREATE TABLE IF NOT EXISTS (\w+) \($.*?PRIMARY KEY \(([^)]+)\)`)
)

var known = sync.OnceValue(func() []sqltext.Migration {
	known, err := sqltext.Migrations(migrations.FS)
	if err != nil {
		panic(err) // they are embedded, and tested
	}
	return known
})

// expected has each procedure's text, by name.
var expected = sync.OnceValue(func() map[string]string { return sqltext.Procedures(known()) })

// expectedAt is the same for a version of the schema, which may be an earlier one.
func expectedAt(version int64) map[string]string {
	return sqltext.Procedures(slices.DeleteFunc(slices.Clone(known()), func(m sqltext.Migration) bool { return m.Version > version }))
}

type table struct {
	name string
	// key is the columns of its primary key, with ", " between them.
	key string
	// since is the version of the schema that brought it.
	since int64
}

// keyedBy accepts the key's columns in any order, as an adopted table may have them.
func (t table) keyedBy(key string) bool {
	columns := func(key string) []string { return slices.Sorted(strings.SplitSeq(key, ", ")) }
	return slices.Equal(columns(key), columns(t.key))
}

// expectedTables lists the tables that the migrations create and the procedures use.
func expectedTables() (tables []table) {
	for _, migration := range known() {
		for _, statement := range migration.Statements {
			for _, match := range creates.FindAllStringSubmatch(statement, -1) {
				if used(match[1]) && !slices.ContainsFunc(tables, func(t table) bool { return t.name == match[1] }) {
					tables = append(tables, table{match[1], match[2], migration.Version})
				}
			}
		}
	}
	return tables
}

func used(table string) bool {
	for _, text := range expected() {
		if strings.Contains(text, " "+table) {
			return true
		}
	}
	return false
}

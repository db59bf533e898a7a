// Package installed compares what a database has with what this release installs.
// It only reads. Package migrate acts on the result, and "dblock doctor" reports it.
package installed

import (
	"sync"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// Pair names the procedures of the classic lock, which are all that sql/lock installs.
var Pair = []string{"proc_dm_lock", "proc_dm_unlock"}

// Migrations returns this release's migrations. Their versions count from 1, without a gap.
var Migrations = sync.OnceValue(func() []sqltext.Migration {
	all, err := sqltext.Migrations(migrations.FS)
	if err != nil {
		panic(err) // they are embedded, and tested
	}
	return all
})

// Wanted returns the CREATE statement of each of this release's procedures, by name.
var Wanted = sync.OnceValue(func() map[string]string { return sqltext.Procedures(Migrations()) })

// Latest is this release's version of the schema.
func Latest() int64 { return int64(len(Migrations())) }

package sql_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// released has the SHA-256, without its guard, of each hand-written migration that users may have applied, and of those in lock.
// A hand-written one may be mended, and internal/testing/install then shows that it leaves the same columns and keys.
var released = map[string]string{
	"00001_tables.sql":   "6d9cbd529b9ff5ca5c329ba88e1330ae6351daf8715a6b03fd3e81a8f6dd716d",
	"00003_jobs.sql":     "1b34097bbb6fed19c3b4321bacf59035771e4f482d7af0698d7644f2d7b59bd0",
	"00005_run_name.sql": "86b17acc9acbdec9274be4d0c5855bda47cfabce8430bdd9f96a699505329f88",

	"00001_table.sql":          "6d003fa4e26b4f1d3bad14a77127192edf1b6f899bb530140d3b4d3664734910",
	"00002_proc_dm_lock.sql":   "a4ba1552e0f3a81c2cb6f8482fc096a8c8b2e1356e6c4213448b1c6aefa52b7e",
	"00003_proc_dm_unlock.sql": "a51a13ede3072926362780c2b87235cca223c05d231c4a9fc803a6671e6464ef",
}

func TestAReleasedMigrationIsNotEditedByAccident(t *testing.T) {
	all, err := sqltext.Migrations(migrations.FS)
	require.NoError(t, err)
	lock, err := sqltext.Migrations(os.DirFS("lock"))
	require.NoError(t, err)
	sums := map[string]string{}
	for _, migration := range slices.Concat(all, lock) {
		sums[migration.Name] = fmt.Sprintf("%x", sha256.Sum256([]byte(migration.Text)))
	}
	for name, sum := range released {
		require.Equal(t, sum, sums[name], "databases that have %s will not run it again: add a migration", name)
	}
}

package sql_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// released has the SHA-256 of each hand-written migration that users may have applied, without its guard.
// One may be mended, and internal/testing/install then shows that it leaves the same columns and keys.
var released = map[string]string{
	"00001_tables.sql": "6d9cbd529b9ff5ca5c329ba88e1330ae6351daf8715a6b03fd3e81a8f6dd716d",
	"00003_jobs.sql":   "1b34097bbb6fed19c3b4321bacf59035771e4f482d7af0698d7644f2d7b59bd0",
}

func TestAReleasedMigrationIsNotEditedByAccident(t *testing.T) {
	all, err := sqltext.Migrations(migrations.FS)
	require.NoError(t, err)
	sums := map[string]string{}
	for _, migration := range all {
		sums[migration.Name] = fmt.Sprintf("%x", sha256.Sum256([]byte(migration.Text)))
	}
	for name, sum := range released {
		require.Equal(t, sum, sums[name], "databases that have %s will not run it again: add a migration", name)
	}
}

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
	"00001_tables.sql": "7e088fd53a6d3b818059b7e88dee56e399037955e617b06cc218d4fa186e9e5f",
	"00003_jobs.sql":   "17094221b10eac249fd51a334f37e7a5a05897a25473d8bff8c03ef48768b3bf",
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

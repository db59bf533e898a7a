package sql_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// released has the SHA-256 of each hand-written migration that users may have applied. One may be
// mended, and internal/testing/install then shows that it leaves the same columns and keys.
var released = map[string]string{
	"00001_tables.sql": "d7584003df6c9a6ff389cf992e2c63b3320ab872f328f0e1920f41b75a744675",
	"00003_jobs.sql":   "17094221b10eac249fd51a334f37e7a5a05897a25473d8bff8c03ef48768b3bf",
}

func TestAReleasedMigrationIsNotEditedByAccident(t *testing.T) {
	for name, sum := range released {
		text, err := migrations.FS.ReadFile(name)
		require.NoError(t, err)
		require.Equal(t, sum, fmt.Sprintf("%x", sha256.Sum256(text)), "databases that have %s will not run it again: add a migration", name)
	}
}

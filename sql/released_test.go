package sql_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// released has the SHA-256 of each migration that users may have applied. One may be mended
// only where it fails, and internal/testing/install then shows that it leaves the same tables.
var released = map[string]string{
	"00001_tables.sql":     "d7584003df6c9a6ff389cf992e2c63b3320ab872f328f0e1920f41b75a744675",
	"00002_procedures.sql": "93114ed8b82ab74ce2830070a9503b8586dc01edd98503e130b0b49087165048",
	"00003_jobs.sql":       "17094221b10eac249fd51a334f37e7a5a05897a25473d8bff8c03ef48768b3bf",
	"00004_procedures.sql": "5c5e214000b91b76957860f10c3152ff1a36a06c4180f3b244619fce22756397",
}

func TestAReleasedMigrationIsNeverEdited(t *testing.T) {
	for name, sum := range released {
		text, err := migrations.FS.ReadFile(name)
		require.NoError(t, err)
		require.Equal(t, sum, fmt.Sprintf("%x", sha256.Sum256(text)), "databases that have %s will not run it again: add a migration", name)
	}
}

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
}

func TestAReleasedMigrationIsNeverEdited(t *testing.T) {
	for name, sum := range released {
		text, err := migrations.FS.ReadFile(name)
		require.NoError(t, err)
		require.Equal(t, sum, fmt.Sprintf("%x", sha256.Sum256(text)), "databases that have %s will not run it again: add a migration", name)
	}
}

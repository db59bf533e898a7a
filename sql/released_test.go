package sql_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// released has the SHA-256 of each migration that users may have applied.
var released = map[string]string{
	"00001_tables.sql":     "379a7e694ebcc90174be1586059c2443b979f8bd99601ec1791cabb49a2eb321",
	"00002_procedures.sql": "93114ed8b82ab74ce2830070a9503b8586dc01edd98503e130b0b49087165048",
}

func TestAReleasedMigrationIsNeverEdited(t *testing.T) {
	for name, sum := range released {
		text, err := migrations.FS.ReadFile(name)
		require.NoError(t, err)
		require.Equal(t, sum, fmt.Sprintf("%x", sha256.Sum256(text)), "databases that have %s will not run it again: add a migration", name)
	}
}

package procedures_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

func TestWhatIsInstalledIsWhatThisFolderSays(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	known, err := sqltext.Migrations(migrations.FS)
	require.NoError(t, err)
	files, err := filepath.Glob("*.sql")
	require.NoError(t, err)

	installed := db.Rows("SELECT routine_name AS name, routine_definition AS body FROM information_schema.routines WHERE routine_schema = DATABASE()")
	require.Len(t, installed, len(files))
	for _, row := range installed {
		text, err := os.ReadFile(row["name"] + ".sql")
		require.NoError(t, err)
		require.True(t, sqltext.Installed(row["body"], string(text), db.MariaDB()), `%s differs: run "make generate"`, row["name"])
		require.Equal(t, sqltext.Code(string(text)), sqltext.Code(sqltext.Procedures(known)[row["name"]]+";"), `run "make generate"`)
	}
}

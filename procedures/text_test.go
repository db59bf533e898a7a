package procedures_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// The generator's own test shows that the migrations say what this folder does.
func TestWhatIsInstalledIsWhatTheMigrationsSay(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	known, err := sqltext.Migrations(migrations.FS)
	require.NoError(t, err)
	want := sqltext.Procedures(known)

	installed := db.Rows(`SELECT routine_name AS name, routine_definition AS body, routine_comment AS stamp
		FROM information_schema.routines WHERE routine_schema = DATABASE()`)
	require.Len(t, installed, len(want))
	for _, row := range installed {
		require.True(t, sqltext.Matches(row["body"], want[row["name"]], db.Value("SELECT VERSION()")), row["name"])
		require.Equal(t, sqltext.Stamped(want[row["name"]]), sqltext.Stamped(row["stamp"]), row["name"])
	}
}

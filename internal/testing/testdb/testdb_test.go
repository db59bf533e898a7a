package testdb_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func TestInstallLeavesWhatMigrateDoes(t *testing.T) {
	t.Parallel()
	want := testdb.Empty(t)
	_, err := migrate.Up(t.Context(), want.DB)
	require.NoError(t, err)
	require.Equal(t, want.Schema(), testdb.Migrated(t).Schema())

	stepwise := testdb.Empty(t).Install(1)
	state, err := migrate.Status(t.Context(), stepwise.DB)
	require.NoError(t, err)
	require.EqualValues(t, 1, state.Version)
	require.Equal(t, want.Schema(), stepwise.Install(testdb.Latest).Schema())
}

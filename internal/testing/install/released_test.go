//go:build install

package install

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func TestTheLastReleaseInstallsItsVersion(t *testing.T) {
	db := testdb.Empty(t)
	released.Install(t, db)
	state, err := migrate.Status(t.Context(), db.DB)
	require.NoError(t, err)
	require.EqualValues(t, released.Version, state.Version)
}

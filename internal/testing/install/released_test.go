//go:build install

package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// earlier builds testdata/earlier, as a module of its own, against the dblock in source.
func earlier(t *testing.T, source string) string {
	app := t.TempDir()
	require.NoError(t, os.CopyFS(app, os.DirFS("testdata/earlier")))
	sums, err := os.ReadFile(filepath.Join(source, "go.sum"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(app, "go.sum"), sums, 0o644))
	run(t, app, "go", "mod", "init", "example.com/earlier")
	run(t, app, "go", "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+source)
	run(t, app, "go", "build", "-mod=mod")
	return filepath.Join(app, "earlier")
}

func TestAProgramWrittenForTheLastReleaseBehavesTheSame(t *testing.T) {
	then, now := earlier(t, released.Last.Source(t)), earlier(t, testdb.Root())
	want := run(t, ".", then, "tour", testdb.Empty(t).DSN())
	require.Contains(t, want, "job/often succeeded")
	require.Equal(t, want, run(t, ".", then, "tour", testdb.Migrated(t).DSN()), "its old build, on today's schema")
	require.Equal(t, want, run(t, ".", now, "tour", testdb.Empty(t).DSN()), "built against today's module")
}

func TestNoLeaseAndNoTickIsLostInAnUpgrade(t *testing.T) {
	db := testdb.Empty(t)
	released.Last.Install(t, db)
	db.Run("CREATE TABLE ticks (id SERIAL PRIMARY KEY, n BIGINT)")
	var complaints strings.Builder
	node := exec.CommandContext(t.Context(), earlier(t, released.Last.Source(t)), "load", db.DSN())
	node.Stderr = &complaints
	input, err := node.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, node.Start())
	awaitTicks := func() {
		enough := db.Rows("SELECT COUNT(*) + 20 AS n FROM ticks")[0].Int("n")
		await(t, "more ticks", func() bool { return db.Rows("SELECT COUNT(*) AS n FROM ticks")[0].Int("n") >= enough })
	}

	awaitTicks()
	upgrade(t, db)
	awaitTicks()
	require.NoError(t, input.Close())
	require.NoError(t, node.Wait(), &complaints)
	require.Equal(t, "1", db.Value("SELECT COUNT(*) = MAX(n) AND COUNT(*) = COUNT(DISTINCT n) FROM ticks"), "each tick ran, once")
}

func TestTheLastReleaseRecognisesWhatTheUsersOwnGooseInstalled(t *testing.T) {
	db, dir, dblock := testdb.Empty(t), t.TempDir(), today(t)
	t.Setenv("DBLOCK_DSN", db.DSN())
	run(t, dir, os.Getenv("DBLOCK_TEST_GOOSE"), "create", "shop", "sql")
	run(t, dir, dblock, "migrate", "export", ".")
	run(t, dir, os.Getenv("DBLOCK_TEST_GOOSE"), "mysql", db.DSN(), "up")

	before := db.Schema()
	require.Subset(t, before, testdb.Migrated(t).Schema())
	run(t, dir, dblock, "doctor")
	require.Equal(t, "the schema is up to date\n", run(t, dir, dblock, "migrate", "up"))
	run(t, dir, released.Last.Command(t), "migrate", "up")
	require.Equal(t, before, db.Schema())
}

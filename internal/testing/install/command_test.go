//go:build install

package install

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func requireMigratesAndRuns(t *testing.T, dblock string) {
	db, elsewhere := testdb.Empty(t), t.TempDir()
	t.Setenv("DBLOCK_DSN", db.DSN())
	run(t, elsewhere, dblock, "migrate", "up")
	require.Equal(t, "ran hello\n", run(t, elsewhere, dblock, "run", "hello", "-c", "echo ran $DBLOCK_ID"))
	require.Equal(t, "succeeded", db.Rows("CALL proc_dm_history('job', 'hello', NULL)")[0]["outcome"])
}

func TestGoInstallGivesAWorkingCommand(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("GOBIN", bin)
	run(t, testdb.Root(), "go", "install", "./cmd/dblock")
	requireMigratesAndRuns(t, filepath.Join(bin, "dblock"))
}

func TestMakeDistGivesStaticCommandsTheSQLAndChecksums(t *testing.T) {
	dist := t.TempDir()
	run(t, testdb.Root(), "make", "dist", "DIST="+dist, "VERSION=v9.9.9")

	checked := run(t, dist, "sha256sum", "--check", "SHA256SUMS")
	migrations, err := filepath.Glob(filepath.Join(testdb.Root(), "sql", "*.sql"))
	require.NoError(t, err)
	for _, name := range append(migrations, "00001_table.sql", "dblock.sql",
		"dblock-linux-arm64", "dblock-darwin-arm64", "dblock-windows-amd64.exe") {
		require.Contains(t, checked, filepath.Base(name)+": OK")
	}

	binary, err := elf.Open(filepath.Join(dist, "dblock-linux-amd64"))
	require.NoError(t, err)
	defer func() { require.NoError(t, binary.Close()) }()
	libraries, err := binary.ImportedLibraries()
	require.NoError(t, err)
	require.Empty(t, libraries)

	dblock := filepath.Join(dist, strings.Join([]string{"dblock", runtime.GOOS, runtime.GOARCH}, "-"))
	require.Contains(t, run(t, dist, dblock, "--version"), "v9.9.9")
	script, err := os.ReadFile(filepath.Join(dist, "dblock.sql"))
	require.NoError(t, err)
	require.Equal(t, run(t, dist, dblock, "migrate", "script"), string(script))
	requireMigratesAndRuns(t, dblock)
}

//go:build install

package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// run runs a program in dir that must succeed, and returns its standard output.
func run(t *testing.T, dir string, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s: %s%s", cmd, stdout, &stderr)
	return string(stdout)
}

func upgrade(t *testing.T, db *testdb.Database) {
	t.Helper()
	_, err := migrate.Up(t.Context(), db.DB)
	require.NoError(t, err)
}

func today(t *testing.T) string {
	bin := t.TempDir()
	run(t, testdb.Root(), "go", "build", "-o", bin, "./cmd/dblock")
	return filepath.Join(bin, "dblock")
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(50 * time.Millisecond) {
		require.Less(t, time.Since(began), 3*time.Minute, "waiting for %s", what)
	}
}

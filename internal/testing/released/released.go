// Package released builds dblock's last release from the git history, for
// tests of what must go on working. A tarball has no history, so those tests
// belong behind the build tag "install".
package released

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const (
	// Commit is the last release.
	Commit = "e886056f51b290d5130c56506a30421d2c27b44e"
	// Version is its schema's version.
	Version = 2
)

// Source is a folder with the release's files. Tests share it, and must not change it.
func Source(t testing.TB) string {
	t.Helper()
	folder, err := Build()
	require.NoError(t, err)
	return folder
}

// Command is the path of the release's dblock command.
func Command(t testing.TB) string {
	t.Helper()
	return filepath.Join(Source(t), "bin", "dblock")
}

// Install runs the release's "dblock migrate up", which brings db to [Version].
func Install(t testing.TB, db *testdb.Database) {
	t.Helper()
	cmd := exec.Command(Command(t), "migrate", "up")
	cmd.Env = append(os.Environ(), "DBLOCK_DSN="+db.DSN())
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// Build is [Source] outside a test. It works in a folder of its own and then renames it, so that other processes see all or nothing.
var Build = sync.OnceValues(func() (string, error) {
	cache := filepath.Join(testdb.Root(), ".cache", "released")
	folder := filepath.Join(cache, Commit)
	if exists(folder) {
		return folder, nil
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(cache, "draft-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	for _, step := range [][]string{
		{"git", "-C", testdb.Root(), "archive", "--output", filepath.Join(draft, "source.tar"), Commit},
		{"tar", "-xf", "source.tar"},
		{"go", "build", "-buildvcs=false", "-o", "bin/", "./cmd/dblock"},
	} {
		cmd := exec.Command(step[0], step[1:]...)
		cmd.Dir = draft
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building the last release, which needs the git history: %s: %w: %s", cmd, err, output)
		}
	}
	if err := os.Rename(draft, folder); err != nil && !exists(folder) {
		return "", err
	}
	return folder, nil
})

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

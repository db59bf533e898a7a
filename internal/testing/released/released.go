// Package released builds dblock's releases from the git history, for tests of
// what must go on working. A tarball has no history, so those tests belong
// behind the build tag "install".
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

// A Release is a commit that users may have installed.
type Release struct {
	// Version is its schema's version.
	Version int64
	folder  func() (string, error)
}

// The releases, and All of them in order.
var (
	First = at("e886056f51b290d5130c56506a30421d2c27b44e", 2)
	Last  = at("801229959409e5209de18a08b864d50ca905bae1", 4)
	All   = []Release{First, Last}
)

func at(commit string, version int64) Release {
	return Release{version, sync.OnceValues(func() (string, error) { return build(commit) })}
}

func (r Release) String() string { return fmt.Sprint("version ", r.Version) }

// Source is a folder with the release's files. Tests share it, and must not change it.
func (r Release) Source(t testing.TB) string {
	t.Helper()
	folder, err := r.folder()
	require.NoError(t, err)
	return folder
}

// Command is the path of the release's dblock command.
func (r Release) Command(t testing.TB) string {
	t.Helper()
	return filepath.Join(r.Source(t), "bin", "dblock")
}

// Install runs the release's "dblock migrate up", and returns db.
func (r Release) Install(t testing.TB, db *testdb.Database) *testdb.Database {
	t.Helper()
	cmd := exec.Command(r.Command(t), "migrate", "up")
	cmd.Env = append(os.Environ(), "DBLOCK_DSN="+db.DSN())
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return db
}

// build works in a folder of its own and then renames it, so that other processes see all or nothing.
func build(commit string) (string, error) {
	cache := filepath.Join(testdb.Root(), ".cache", "released")
	folder := filepath.Join(cache, commit)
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
		{"git", "-C", testdb.Root(), "archive", "--output", filepath.Join(draft, "source.tar"), commit},
		{"tar", "-xf", "source.tar"},
		{"go", "build", "-buildvcs=false", "-o", "bin/", "./cmd/dblock"},
	} {
		cmd := exec.Command(step[0], step[1:]...)
		cmd.Dir = draft
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building a release, which needs the git history: %s: %w: %s", cmd, err, output)
		}
	}
	if err := os.Rename(draft, folder); err != nil && !exists(folder) {
		return "", err
	}
	return folder, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

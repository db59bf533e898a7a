//go:build install

package install

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// modulesInGoSum lists what "go mod tidy" records for a new module that imports one of our packages.
func modulesInGoSum(t *testing.T, pkg string) (modules []string) {
	app := t.TempDir()
	source := fmt.Sprintf("package app\n\nimport _ %q\n", module+"/"+pkg)
	require.NoError(t, os.WriteFile(filepath.Join(app, "app.go"), []byte(source), 0o600))
	run(t, app, "go", "mod", "init", "example.com/app")
	run(t, app, "go", "mod", "edit", "-replace="+module+"="+testdb.Root())
	run(t, app, "go", "mod", "tidy")
	sum, err := os.ReadFile(filepath.Join(app, "go.sum"))
	require.NoError(t, err)
	modules = []string{module} // which a real user's has too
	for line := range strings.Lines(string(sum)) {
		modules = append(modules, strings.Fields(line)[0])
	}
	slices.Sort(modules)
	modules = slices.Compact(modules)
	t.Log(len(modules), modules)
	return modules
}

func TestUsersGoSumStaysShort(t *testing.T) {
	const docker = `docker|moby|containerd|opencontainers`
	for _, pkg := range []string{"dblock", "dblock/cron", "dblock/schedule"} {
		t.Run(pkg, func(t *testing.T) {
			modules := modulesInGoSum(t, pkg)
			require.LessOrEqual(t, len(modules), 10, modules)
			require.NotRegexp(t, docker+"|goose", strings.Join(modules, " "))
		})
	}
	t.Run("migrate", func(t *testing.T) {
		require.NotRegexp(t, docker, strings.Join(modulesInGoSum(t, "migrate"), " "))
	})
}

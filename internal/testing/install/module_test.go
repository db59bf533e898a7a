//go:build install

package install

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const module = "github.com/mysqldblock/mysql-dblock"

func TestNewModuleCanGetThePackageFromALocalGitURL(t *testing.T) {
	// A repository of the work tree as it stands, so that changes are tested before they are committed.
	repository := t.TempDir()
	run(t, repository, "git", "init", "--quiet")
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--no-gpg-sign", "--message=Snapshot"}} {
		run(t, testdb.Root(), "git", append([]string{
			"--git-dir=" + repository + "/.git", "--work-tree=.", "-c", "user.name=Test", "-c", "user.email=test@example.com",
		}, args...)...)
	}

	app := t.TempDir()
	require.NoError(t, os.CopyFS(app, os.DirFS("testdata/app")))
	goEnv := func(name string) string { return strings.TrimSpace(run(t, app, "go", "env", name)) }
	// The snapshot stays out of the user's module cache, which serves the other modules.
	t.Setenv("GOPROXY", "file://"+goEnv("GOMODCACHE")+"/cache/download,"+goEnv("GOPROXY"))
	t.Setenv("GOMODCACHE", t.TempDir())
	t.Setenv("GOFLAGS", "-modcacherw")
	t.Setenv("GONOPROXY", module)
	t.Setenv("GONOSUMDB", "*")
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "url.file://"+repository+".insteadOf")
	t.Setenv("GIT_CONFIG_VALUE_0", "https://"+module)

	run(t, app, "go", "mod", "init", "example.com/app")
	run(t, app, "go", "get", module+"/dblock", module+"/migrate")
	db := testdb.Empty(t)
	require.Equal(t, "ran report/daily\n", run(t, app, "go", "run", ".", db.DSN()))
	require.Equal(t, "free", db.Rows("CALL proc_dm_status('report', 'daily')")[0]["state"])
}

//go:build install

package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestTheChangelogNamesEachBreakOfTheLastReleasesAPI(t *testing.T) {
	apidiff := os.Getenv("DBLOCK_TEST_APIDIFF")
	require.NotEmpty(t, apidiff, `DBLOCK_TEST_APIDIFF is not set: run "make test-install"`)
	changelog, err := os.ReadFile(filepath.Join(testdb.Root(), "docs", "changelog.md"))
	require.NoError(t, err)

	then, exported := released.Last.Source(t), filepath.Join(t.TempDir(), "api")
	for pkg := range strings.FieldsSeq(run(t, then, "go", "list", "./dblock/...", "./migrate/...", "./sql/...")) {
		run(t, then, apidiff, "-w", exported, pkg)
		// Each line is like "- Job.Name: removed" or "- (*Client).Do: changed from …".
		for change := range strings.Lines(run(t, testdb.Root(), apidiff, "-incompatible", exported, pkg)) {
			name, _, _ := strings.Cut(strings.TrimPrefix(change, "- "), ":")
			name = strings.NewReplacer("(*", "", ")", "").Replace(name)
			require.True(t, strings.Contains(string(changelog), name+"`"), "docs/changelog.md does not name this break in %s: %s", pkg, change)
		}
	}
}

package manual

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// read returns a file, by its path from the top of the checkout.
func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testdb.Root(), path))
	require.NoError(t, err)
	return string(text)
}

var update = flag.Bool("update", false, "write what the server says into the pages that show it")

// requirePage checks that a page is as wanted, or with -update makes it so.
func requirePage(t *testing.T, path, wanted string) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(filepath.Join(testdb.Root(), path), []byte(wanted), 0o644))
	}
	require.Equal(t, read(t, path), wanted, `if the server is right, run "go test ./internal/testing/manual -update"`)
}

// fenced matches a code block in a language. Its group is the code.
func fenced(language string) *regexp.Regexp {
	return regexp.MustCompile("(?ms)^```" + language + "\n(.*?)^```$")
}

// captures lists the first group of every match.
func captures(pattern *regexp.Regexp, text string) []string {
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

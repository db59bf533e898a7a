//go:build examples

package examples

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEverySnippetInTheDocsIsPartOfATestedFile(t *testing.T) {
	for _, name := range []string{"direct-sql.md", "recipes.md"} {
		t.Run(name, func(t *testing.T) { checkSnippets(t, "../docs/"+name) })
	}
}

func checkSnippets(t *testing.T, path string) {
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	snippets := regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, snippets)
	require.Len(t, snippets, strings.Count(string(page), "```")/2)

	extensions := map[string]string{"go": "go", "java": "java", "python": "py", "php": "php", "js": "mjs", "bash": "sh"}
	for _, snippet := range snippets {
		require.Contains(t, extensions, snippet[1])
		files, err := filepath.Glob("*/*." + extensions[snippet[1]])
		require.NoError(t, err)
		require.True(t, slices.ContainsFunc(files, func(file string) bool {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			return containsIndented(string(text), snippet[2])
		}), "no example has these lines:\n%s", snippet[2])
	}
}

// containsIndented reports whether text has the snippet's lines, all moved right by one amount.
func containsIndented(text, snippet string) bool {
	starts := regexp.MustCompile(`(?m)^(.)`)
	for depth := range 12 {
		for _, indent := range []string{" ", "\t"} {
			if strings.Contains(text, "\n"+starts.ReplaceAllString(snippet, strings.Repeat(indent, depth)+"$1")) {
				return true
			}
		}
	}
	return false
}

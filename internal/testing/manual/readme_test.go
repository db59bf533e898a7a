package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

const readme = "README.md"

// "make test-install" runs the goose command itself.
func TestReadmeInstallsLocksAndUnlocks(t *testing.T) {
	t.Parallel()
	db, page := testdb.Empty(t), read(t, readme)
	flags := regexp.MustCompile(`(?m)^goose -dir (\S+) -table (\S+) mysql '\S+' up$`).FindStringSubmatch(page)
	require.NotNil(t, flags, "the page has no goose command")
	provider, err := goose.NewProvider(goose.DialectMySQL, db.DB,
		os.DirFS(filepath.Join(testdb.Root(), flags[1])), goose.WithTableName(flags[2]))
	require.NoError(t, err)
	_, err = provider.Up(t.Context())
	require.NoError(t, err)
	result, err := migrate.Up(t.Context(), db.DB)
	require.NoError(t, err)
	require.Empty(t, result.Applied, "dblock must recognise what goose installed")

	statements := captures(regexp.MustCompile(`(?m)^([A-Z].*?);`), strings.Join(captures(fenced("sql"), page), ""))
	require.Len(t, statements, 3)
	lock, ask, unlock := statements[0], statements[1], statements[2]
	first, second := db.Session(lock), db.Session(lock)
	require.NotEqual(t, testdb.Null, first.Value(ask))
	require.Equal(t, testdb.Null, second.Value(ask))

	second.Run(unlock)
	second.Run(lock)
	require.Equal(t, testdb.Null, second.Value(ask), "a caller that was refused must not free the lock")

	first.Run(unlock)
	second.Run(lock)
	require.NotEqual(t, testdb.Null, second.Value(ask))
}

func TestReadmeGoIsPartOfAnExample(t *testing.T) {
	t.Parallel()
	snippets := captures(fenced("go"), read(t, readme))
	require.NotEmpty(t, snippets)
	for _, snippet := range snippets {
		require.Contains(t, oneLine(read(t, "internal/testing/manual/example_test.go")), oneLine(snippet))
	}
}

// A slow test holds the tutorial's table to what the command prints.
func TestReadmeListsJobsAsTheTutorialDoes(t *testing.T) {
	t.Parallel()
	frame := func(page string) string {
		table := regexp.MustCompile("(?s)\\$ dblock jobs\n(.*?\n).*?\n\n(.*?)```").FindStringSubmatch(read(t, page))
		require.NotNil(t, table, page)
		return oneLine(table[1] + table[2])
	}
	require.Equal(t, frame("docs/tutorial.md"), frame(readme))
}

func TestReadmeLinksEveryPage(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(filepath.Join(testdb.Root(), "docs", "*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range pages {
		require.Contains(t, read(t, readme), "(docs/"+filepath.Base(page)+")")
	}
}

// oneLine makes each stretch of white space one space.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

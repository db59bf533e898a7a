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
func TestReadmeInstallsLocksUnlocksAndCompletesTheInstall(t *testing.T) {
	t.Parallel()
	page := read(t, readme)
	installs := regexp.MustCompile(`(?m)^goose -dir (\S+) -table (\S+) mysql '\S+' up$`).FindAllStringSubmatch(page, -1)
	require.Len(t, installs, 2)
	statements := captures(regexp.MustCompile(`(?m)^([A-Z].*?);`), strings.Join(captures(fenced("sql"), page), ""))
	require.Len(t, statements, 5)
	lock, ask, unlock := statements[:2], statements[2], statements[3:]

	db := testdb.Empty(t)
	for _, flags := range installs {
		provider, err := goose.NewProvider(goose.DialectMySQL, db.DB,
			os.DirFS(filepath.Join(testdb.Root(), flags[1])), goose.WithTableName(flags[2]))
		require.NoError(t, err)
		_, err = provider.Up(t.Context())
		require.NoError(t, err)

		// Many drivers turn autocommit off.
		for _, params := range []string{"autocommit=1", "autocommit=0"} {
			first, second := db.With(params).Session(), db.With(params).Session()
			send := func(s *testdb.Session, statements []string) (granted bool) {
				for _, statement := range statements {
					s.Run(statement)
				}
				return s.Value(ask) != testdb.Null
			}
			require.True(t, send(first, lock))
			require.False(t, send(second, lock))
			send(second, unlock)
			require.False(t, send(second, lock), "a caller that was refused must not free the lock")
			send(first, unlock)
			require.True(t, send(second, lock))
			send(second, unlock)
		}
	}
	result, err := migrate.Up(t.Context(), db.DB)
	require.NoError(t, err)
	require.Empty(t, result.Applied, "dblock must recognise what goose installed")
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

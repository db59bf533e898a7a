package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

const original = "CREATE PROCEDURE proc_dm_b(p INT)\nSQL SECURITY DEFINER\nBEGIN\n  SELECT 'a -- b' /*M! , 1 */;\nEND;\n"

type checkout struct {
	*testing.T
	root string
}

func newCheckout(t *testing.T) checkout {
	c := checkout{t, t.TempDir()}
	c.write("sql/00002_procedures.sql", header+"-- +goose Up\n-- +goose StatementBegin\n"+original+"-- +goose StatementEnd\n")
	return c
}

func (c checkout) write(name, text string) {
	path := filepath.Join(c.root, name)
	require.NoError(c, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(c, os.WriteFile(path, []byte(text), 0o644))
}

// generate returns the migrations after the released one.
func (c checkout) generate() []sqltext.Migration {
	_, err := generate(c.root, 2)
	require.NoError(c, err)
	all, err := sqltext.Migrations(os.DirFS(filepath.Join(c.root, "sql")))
	require.NoError(c, err)
	return all[1:]
}

func TestOnlyAChangeOfCodeMakesAMigration(t *testing.T) {
	for text, changed := range map[string]bool{
		"-- It's new.\nCREATE PROCEDURE proc_dm_b(\n  p INT # why\n) SQL SECURITY DEFINER BEGIN /* so */ SELECT 'a -- b' /*M! , 1 */; END;": false,
		"CREATE PROCEDURE proc_dm_b(p BIGINT) SQL SECURITY DEFINER BEGIN SELECT 'a -- b' /*M! , 1 */; END;":                                 true,
		"CREATE PROCEDURE proc_dm_b(p INT) SQL SECURITY DEFINER BEGIN SELECT 'a -- c' /*M! , 1 */; END;":                                    true,
		"CREATE PROCEDURE proc_dm_b(p INT) SQL SECURITY DEFINER BEGIN SELECT 'a -- b' /*M! , 2 */; END;":                                    true,
		"CREATE PROCEDURE proc_dm_b(p INT) SQL SECURITY DEFINER BEGIN SELECT 'a -- b' /*M! , 1 */ /*! , 3 */; END;":                         true,
	} {
		c := newCheckout(t)
		c.write("procedures/proc_dm_b.sql", text)
		require.Equal(t, changed, len(c.generate()) == 1, text)
	}
}

func TestTheUnreleasedMigrationIsRewrittenAfterTheLastHandWrittenOne(t *testing.T) {
	c := newCheckout(t)
	c.write("procedures/proc_dm_b.sql", "CREATE PROCEDURE proc_dm_b() SQL SECURITY DEFINER DO 1;")
	draft := c.generate()
	c.write("procedures/proc_dm_b.sql", "-- A remark.\nCREATE PROCEDURE proc_dm_b() SQL SECURITY DEFINER DO 1;")
	require.Equal(t, draft, c.generate())

	c.write("sql/00003_jobs.sql", "-- +goose Up\nDO 0;\n")
	c.write("procedures/proc_dm_a.sql", "CREATE PROCEDURE proc_dm_a() SQL SECURITY DEFINER DO 2;")
	after := c.generate()
	require.Len(t, after, 2)
	require.Equal(t, "00004_procedures.sql", after[1].Name)
	require.Regexp(t, `(?s)PROCEDURE proc_dm_b\(\).*schema 4.*PROCEDURE proc_dm_a\(\).*goose Down.*EXISTS proc_dm_a;.*proc_dm_b\(p INT\)`, after[1].Text)
}

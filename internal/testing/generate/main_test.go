package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

const original = "SELECT 'a -- b' /*M! , 1 */;"

// checkout is a project whose version 2 is released, with the procedures lock, unlock and b.
type checkout struct {
	*testing.T
	root     string
	released int64
}

func newCheckout(t *testing.T) *checkout {
	c := &checkout{t, t.TempDir(), 1}
	c.write("sql/00001_tables.sql", "-- +goose Up\nDO 0;\n")
	for _, name := range []string{"lock", "unlock", "b"} {
		c.procedure(name, original)
	}
	c.generate()
	c.released = 2
	return c
}

func (c *checkout) write(name, text string) {
	path := filepath.Join(c.root, name)
	require.NoError(c, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(c, os.WriteFile(path, []byte(text), 0o644))
}

func (c *checkout) procedure(name, body string) {
	c.write("procedures/proc_dm_"+name+".sql", "CREATE PROCEDURE proc_dm_"+name+"()\nSQL SECURITY DEFINER\nBEGIN\n  "+body+"\nEND;\n")
}

// generate returns a line for each generated migration: its version, what it retires, what it
// creates and with which stamp, and what its Down half drops.
func (c *checkout) generate() (summary []string) {
	changes, err := generate(c.root, c.released)
	require.NoError(c, err)
	require.NoError(c, write(c.root, changes))
	changes, err = generate(c.root, c.released)
	require.NoError(c, err)
	require.Empty(c, changes, "a second run changes nothing")

	for _, migration := range c.read("sql") {
		if !strings.HasPrefix(migration.Text, header) {
			continue
		}
		s := readStep(migration)
		var creates []string
		for _, name := range slices.Sorted(maps.Keys(s.creates)) {
			creates = append(creates, fmt.Sprint(name, "@", sqltext.Stamped(s.creates[name])))
		}
		line := fmt.Sprintf("%d retires %v creates %v undoes %v", s.version, s.retires, creates, s.introduces)
		summary = append(summary, strings.ReplaceAll(line, "proc_dm_", ""))
	}
	return summary
}

func (c *checkout) read(folder string) []sqltext.Migration {
	migrations, err := sqltext.Migrations(os.DirFS(filepath.Join(c.root, folder)))
	require.NoError(c, err)
	return migrations
}

func TestTheMigrationsAreUpToDate(t *testing.T) {
	changes, err := generate("../../..", released)
	require.NoError(t, err)
	require.Empty(t, slices.Sorted(maps.Keys(changes)), `run "make generate"`)
}

func TestOnlyAChangeOfCodeMakesAMigration(t *testing.T) {
	for body, changed := range map[string]bool{
		"-- It's new.\n/* so */ SELECT # why\n'a -- b' /*M! , 1 */;": false,
		"SELECT 'a -- c' /*M! , 1 */;":                               true,
		"SELECT 'a -- b' /*M! , 2 */;":                               true,
		"SELECT 'a -- b' /*M! , 1 */ /*! , 3 */;":                    true,
	} {
		c := newCheckout(t)
		c.procedure("b", body)
		require.Equal(t, changed, len(c.generate()) == 2, body)
	}
}

func TestAProcedureStandsOnlyWhereItLastChanged(t *testing.T) {
	c := newCheckout(t)
	c.procedure("a", "DO 1;")
	c.procedure("b", "DO 2;")
	require.Equal(t, []string{
		"2 retires [] creates [lock@2 unlock@2] undoes [b lock unlock]",
		"3 retires [] creates [a@3 b@3] undoes [a]",
	}, c.generate())
	require.Regexp(t, `(?s)PROCEDURE proc_dm_b\(.*PROCEDURE proc_dm_a\(`, c.read("sql")[2].Text, "replace, then add")

	c.released = 3
	c.procedure("a", "DO 3;")
	require.NoError(t, os.Remove(filepath.Join(c.root, "procedures/proc_dm_b.sql")))
	want := []string{
		"2 retires [] creates [lock@2 unlock@2] undoes [b lock unlock]",
		"3 retires [] creates [] undoes [a]",
		"4 retires [b] creates [a@4] undoes []",
	}
	require.Equal(t, want, c.generate())
	c.released = 4
	require.Equal(t, want, c.generate())
}

func TestTheUnreleasedMigrationFollowsTheLastHandWrittenOneAndTheFirstKeepsALock(t *testing.T) {
	c := newCheckout(t)
	c.procedure("lock", "DO 1;")
	c.generate()
	c.write("sql/00003_jobs.sql", "-- +goose Up\nDO 0;\n")
	want := []string{
		"2 retires [] creates [b@2 lock@4 unlock@2] undoes [b lock unlock]",
		"4 retires [] creates [lock@4] undoes []",
	}
	require.Equal(t, want, c.generate())
	c.released = 4
	require.Equal(t, want, c.generate())
}

func TestTheLockOnlyInstallHasTheSamePairAndDropsNothingOnTheWayUp(t *testing.T) {
	c := newCheckout(t)
	c.write("sql/lock/00001_table.sql", "-- +goose Up\nDO 0;\n")
	c.procedure("unlock", "DO 1;")
	c.generate()
	want := sqltext.Procedures(c.read("sql"))
	delete(want, "proc_dm_b")
	require.Equal(t, want, sqltext.Procedures(c.read("sql/lock")))
	for _, migration := range c.read("sql/lock")[1:] {
		require.NotRegexp(t, "DROP|REPLACE", strings.Join(migration.Statements, "\n"))
		require.Equal(t, 1, strings.Count(migration.Text, "DROP"))
	}
}

func TestFragmentsAreWrittenOutInLineWithTheirCalls(t *testing.T) {
	definitions := map[string]string{"shared": `
-- A remark.
{{define "both a b"}}
{{.a}}

AND {{.b}}
{{end}}
{{define "named"}}name = '{{procedure}}'{{end}}`}
	text, err := expand("p", `WHERE {{both named (both "x" "y")}};`, definitions)
	require.NoError(t, err)
	require.Equal(t, "WHERE name = 'p'\n\n      AND x\n\n          AND y;", text)

	for body, mistake := range map[string]string{`{{both "x"}}`: `"both a b" got 1 arguments`, `{{nameless}}`: `"nameless" not defined`} {
		_, err = expand("p", body, definitions)
		require.ErrorContains(t, err, mistake)
	}
	definitions["other"] = `{{define "named x"}}{{.x}}{{end}}`
	_, err = expand("p", "", definitions)
	require.ErrorContains(t, err, "named is defined twice")
}

package migrate_test

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// survivesKill has kill interrupt an adoption, and checks that a rerun finishes it.
func survivesKill(t *testing.T, name string, want []testdb.Row, kill func(*testing.T, *testdb.Database)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		db := oldRecipe(t, "CHARSET latin1 ENGINE MyISAM")
		addOldRows(db)
		before := oldRows(db, "config_log_quartz")
		kill(t, db)
		up(t, db)
		require.Equal(t, want, db.Schema())
		require.NotContains(t, tables(db), "dblock_try_")
		requireAdopted(t, db, before)
	})
}

// Statements of a kind are alike, so one table and two procedures stand for all.
var changesSomething = regexp.MustCompile(`EXISTS (dblock_migrations|dblock_runs) \(|CALL dblock_(rehearse|adopt|alter)\(\)$|` +
	`INSERT INTO dblock_migrations|PROCEDURE (IF EXISTS )?proc_dm_lock\b|EXISTS proc_dm_acquire \*`)

func TestRerunFinishesAfterAKillAtAnyStatement(t *testing.T) {
	t.Parallel()
	counter := oldRecipe(t, "").Proxy()
	statements := 0
	counter.SetRule(func(request []byte) testdb.Fault {
		if changesSomething.Match(request) {
			statements++
		}
		return 0
	})
	up(t, counter.Database)
	counter.SetRule(nil)
	want := counter.Schema()

	for n := range statements {
		survivesKill(t, fmt.Sprint("after ", n+1), want, func(t *testing.T, db *testdb.Database) {
			proxy, seen := db.Proxy(), 0
			proxy.SetRule(func(request []byte) testdb.Fault {
				if seen > n {
					return testdb.LoseRequest
				}
				// A prepared statement's text comes ahead of its execution.
				if changesSomething.Match(request) {
					if seen++; seen > n && !bytes.Contains(request, []byte("?")) {
						return testdb.LoseReply
					}
				}
				return 0
			})
			_, err := migrate.Up(t.Context(), proxy.DB)
			require.Error(t, err)
		})
	}
}

func TestRerunFinishesAfterAKillInsideTheAdoption(t *testing.T) {
	t.Parallel()
	want := testdb.Migrated(t).Schema()
	known, err := sqltext.Migrations(migrations.FS)
	require.NoError(t, err)
	for _, step := range []string{"RENAME TABLE", "START TRANSACTION", "IF v_spare IS NULL", "DROP TABLE dblock_try_twins", "DEALLOCATE"} {
		survivesKill(t, "before "+step, want, func(t *testing.T, db *testdb.Database) {
			s := db.Session()
			for _, statement := range known[0].Statements {
				if strings.Contains(statement, "CREATE PROCEDURE dblock_adopt") {
					statement = strings.Replace(statement, step, "KILL CONNECTION_ID(); "+step, 1)
				}
				if _, err := s.Try(statement); err != nil {
					require.Contains(t, statement, "CALL dblock_adopt")
					return
				}
			}
			require.Fail(t, "the step was never reached")
		})
	}
}

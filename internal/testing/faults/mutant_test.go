//go:build faults

package faults

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

type edit struct{ pattern, replacement string }

var (
	noTokenCheck  = []edit{{`\btoken\s*=\s*p_token\b`, "TRUE"}}
	noExpiryCheck = []edit{{`>\s*v_now\b`, "> TIMESTAMP '9999-01-01 00:00:00'"}}
	// The guard still asks for the token, but with a plain read.
	noWrite = []edit{
		{`UPDATE\s+(\w+)\s+SET\s+touches\s*=\s*touches\s*\+\s*1`, "SELECT COUNT(*) INTO @found FROM $1"},
		{`ROW_COUNT\(\)`, "@found"},
	}
)

func TestCheckerCatchesABrokenProcedure(t *testing.T) {
	server := startServer(t, mySQL)
	for _, mutant := range []struct {
		procedure, without string
		edits              []edit
	}{
		{"proc_dm_renew", "token check", noTokenCheck},
		{"proc_dm_release", "token check", noTokenCheck},
		{"proc_dm_end_run", "token check", noTokenCheck},
		{"proc_dm_guard", "token check", noTokenCheck},
		{"proc_dm_acquire", "expiry check", noExpiryCheck},
		{"proc_dm_begin_run", "expiry check", noExpiryCheck},
		{"proc_dm_lock", "expiry check", noExpiryCheck},
		{"proc_dm_guard", "write", noWrite},
	} {
		t.Run(mutant.procedure+" without its "+mutant.without, func(t *testing.T) {
			g := newRig(t, &lockWorkload, server)
			mutate(t, g.writer, mutant.procedure, mutant.edits)
			for range 100 {
				err := g.play(nil, func() {
					g.awaitTransfers(g.writer)
					time.Sleep(2 * time.Second)
				})
				if errors.Is(err, errIllegal) {
					t.Logf("caught in round %d", g.rounds)
					return
				}
			}
			t.Fatalf("the model found nothing wrong in %v", &g.tally)
		})
	}
}

// mutate replaces an installed procedure with its text in procedures/, edited.
func mutate(t *testing.T, db *testdb.Database, procedure string, edits []edit) {
	text, err := os.ReadFile(filepath.Join(testdb.Root(), "procedures", procedure+".sql"))
	require.NoError(t, err)
	text = regexp.MustCompile(`(?m)-- .*$`).ReplaceAll(text, nil) // a match in a comment would change nothing
	for _, e := range edits {
		pattern := regexp.MustCompile(e.pattern)
		require.True(t, pattern.Match(text), "%s no longer has %s: bring this mutation up to date", procedure, e.pattern)
		text = pattern.ReplaceAll(text, []byte(e.replacement))
	}
	db.Run("DROP PROCEDURE " + procedure)
	db.Run(string(text))
}

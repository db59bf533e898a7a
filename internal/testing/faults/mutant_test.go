//go:build faults

package faults

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

type edit struct{ pattern, replacement string }

var (
	noTokenCheck  = []edit{{`\btoken\s*=\s*p_token\b`, "TRUE"}}
	noExpiryCheck = []edit{{`>\s*v_now\b`, "> TIMESTAMP '9999-01-01 00:00:00'"}}
	// The guard still asks for the token, but with a plain read.
	noWrite = []edit{
		{`UPDATE\s+(\w+)\s+SET\s+touches\s*=\s*touches\s*\+\s*1.*`, "SELECT COUNT(*) INTO @found FROM $1"},
		{`ROW_COUNT\(\)`, "@found"},
	}
)

// A mutant is a procedure without something that it needs.
type mutant struct {
	procedure, without string
	edits              []edit
}

func TestModelCatchesABrokenProcedure(t *testing.T) {
	catchEach(t, lockWorkload, errIllegal, []mutant{
		{"proc_dm_renew", "token check", noTokenCheck},
		{"proc_dm_release", "token check", noTokenCheck},
		{"proc_dm_end_run", "token check", noTokenCheck},
		{"proc_dm_guard", "token check", noTokenCheck},
		{"proc_dm_acquire", "expiry check", noExpiryCheck},
		{"proc_dm_begin_run", "expiry check", noExpiryCheck},
		{"proc_dm_lock", "expiry check", noExpiryCheck},
		{"proc_dm_guard", "write", noWrite},
		{"proc_dm_hand_back", "request check", []edit{{`\brequest_id\s*=\s*p_request_id\b`, "TRUE"}}},
	})
}

func TestAccountsCatchABrokenProcedure(t *testing.T) {
	catchEach(t, fleetWorkload, errUnaccounted, []mutant{
		{"proc_dm_node_account", "copy of earlier skips", []edit{{`IF v_new_skips > 0`, "IF FALSE"}}},
		{"proc_dm_node_claim", "check of the row", []edit{
			{`WHERE token = CAST\(MID\(p_tokens.*\n.*p_revisions.*`, ""},
			{`(?s)(WHERE dblock_n < p_count AND v_open >> dblock_n & 1)\s+AND token = [^;]*`, "$1"},
		}},
	})
	catchEach(t, fleetWorkload, errBadBank, []mutant{
		{"proc_dm_end_run", "record of success", []edit{{`DEFAULT p_outcome = 'succeeded'`, "DEFAULT FALSE"}}},
	})
}

// catchEach plays rounds with no faults against each mutant, until the checks report verdict.
func catchEach(t *testing.T, w workload, verdict error, mutants []mutant) {
	w.Locks, w.Dawdles = w.Locks/4, 8 // so that holders are overtaken all the time
	server := startServer(t, mySQL)
	for _, m := range mutants {
		t.Run(m.procedure+" without its "+m.without, func(t *testing.T) {
			g := newRig(t, &w, server)
			mutate(t, g.writer, m.procedure, m.edits)
			for range 50 {
				err := g.play(nil, func() {
					g.awaitTransfers(g.writer)
					time.Sleep(w.calm / 2)
				})
				if errors.Is(err, verdict) {
					t.Logf("caught in round %d", g.rounds)
					return
				}
			}
			t.Fatalf("the checks found nothing wrong in %v", &g.tally)
		})
	}
}

// mutate replaces an installed procedure with an edited one.
func mutate(t *testing.T, db *testdb.Database, procedure string, edits []edit) {
	known, err := sqltext.Migrations(migrations.FS)
	require.NoError(t, err)
	text := []byte(sqltext.Procedures(known)[procedure])
	text = regexp.MustCompile(`(?m)-- .*$`).ReplaceAll(text, nil) // a match in a comment would change nothing
	for _, e := range edits {
		pattern := regexp.MustCompile(e.pattern)
		require.True(t, pattern.Match(text), "%s no longer has %s: bring this mutation up to date", procedure, e.pattern)
		text = pattern.ReplaceAll(text, []byte(e.replacement))
	}
	db.Run("DROP PROCEDURE " + procedure)
	db.Run(string(text))
}

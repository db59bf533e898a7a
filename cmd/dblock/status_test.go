//go:build linux

package main

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

func (h host) lockKey(name string) dblock.Key {
	key, err := dblock.ParseKey(name)
	require.NoError(h.t, err)
	return key
}

// leaseFor holds a lock for an hour.
func (h host) leaseFor(name, owner string) *dblock.Lease {
	h.t.Helper()
	lease, err := dblock.New(h.db.DB).Acquire(h.t.Context(), h.lockKey(name), dblock.WithOwner(owner), dblock.WithTTL(time.Hour))
	require.NoError(h.t, err)
	return lease
}

// recordRun adds a run that ended with result to a lock's history.
func (h host) recordRun(name string, tick time.Time, result error) {
	h.t.Helper()
	job := func(context.Context, *dblock.Lease) error { return result }
	require.ErrorIs(h.t, dblock.New(h.db.DB).DoTick(h.t.Context(), h.lockKey(name), tick, job, dblock.WithOwner("web1")), result)
}

// listTable runs a command that prints a table, and returns the rows by column name.
func (h host) listTable(args ...string) (rows []map[string]string) {
	h.t.Helper()
	gap := regexp.MustCompile(`  +`)
	lines := strings.Split(strings.TrimSuffix(h.ok(args...), "\n"), "\n")
	header := gap.Split(lines[0], -1)
	for _, line := range lines[1:] {
		cells, row := gap.Split(line, -1), map[string]string{}
		require.Len(h.t, cells, len(header), line)
		for i, name := range header {
			row[name] = cells[i]
		}
		rows = append(rows, row)
	}
	return rows
}

// listJSON runs a command with --json, and returns the rows as SQL would show them.
func (h host) listJSON(args ...string) (rows []map[string]string) {
	h.t.Helper()
	var objects []map[string]json.RawMessage
	require.NoError(h.t, json.Unmarshal([]byte(h.ok(append(args, "--json")...)), &objects))
	for _, object := range objects {
		row := map[string]string{}
		for field, raw := range object {
			text := strings.ToUpper(string(raw)) // a number, or NULL
			if raw[0] == '"' {
				require.NoError(h.t, json.Unmarshal(raw, &text))
			}
			row[field] = text
		}
		rows = append(rows, row)
	}
	return rows
}

func listedNames(rows []map[string]string) (names []string) {
	for _, row := range rows {
		names = append(names, row["NAME"])
	}
	return names
}

func TestStatusShowsWhoHoldsWhat(t *testing.T) {
	h := setUp(t)
	h.leaseFor("report/daily", "web1:42")
	h.db.Run("CALL proc_dm_lock('report', 'classic', 5, @until)")
	h.db.Session("SET timestamp = UNIX_TIMESTAMP() - 3600", "CALL proc_dm_acquire('mail', 'crashed', 1000, 'web2', NULL)")
	h.recordRun("backup", time.UnixMilli(1e12), nil)
	h.db.Run("CALL proc_dm_pause('job', 'backup', NULL)")

	rows := h.listTable("status")
	require.Equal(t, []string{"job/backup", "mail/crashed", "report/classic", "report/daily"}, listedNames(rows))
	require.Subset(t, rows[0], map[string]string{"STATE": "free", "OWNER": "-", "LAST RUN": "succeeded", "NOTE": "paused"})
	require.Subset(t, rows[1], map[string]string{"STATE": "expired", "OWNER": "web2", "LEFT": "-"})
	require.Subset(t, rows[2], map[string]string{"STATE": "held", "KIND": "classic"})
	require.Subset(t, rows[3], map[string]string{"STATE": "held", "KIND": "lease", "OWNER": "web1:42", "LAST SUCCESS": "-"})
	require.Regexp(t, `^(1h0m0s|5\dm\d+s)$`, rows[3]["LEFT"])
	granted := h.db.Value(`SELECT DATE_FORMAT(granted_at, '%Y-%m-%dT%TZ') FROM config_log_quartz WHERE target_id = 'daily'`)
	require.Equal(t, granted, rows[3]["SINCE"])

	// The JSON is the procedure's result, whatever the host's zone.
	listed, stored := h.with("TZ=Asia/Tokyo").listJSON("status"), h.db.Rows("CALL proc_dm_status(NULL, NULL)")
	require.Len(t, listed, len(stored))
	for i, want := range stored {
		require.Regexp(t, `^\d{13}$`, listed[i]["now_ms"])
		want["now_ms"] = listed[i]["now_ms"]
		require.EqualValues(t, want, listed[i])
	}

	require.Equal(t, []string{"report/classic", "report/daily"}, listedNames(h.listTable("status", "report/")))
	require.Equal(t, []string{"report/daily"}, listedNames(h.listTable("status", "REPORT/Daily")))
	require.Equal(t, []string{"job/backup"}, listedNames(h.listTable("status", "backup")))
	require.Equal(t, result{0, "[]\n", ""}, h.run("status", "%/", "--json"))
	slip := h.run("status", "report")
	require.Zero(t, slip.status)
	require.Contains(t, slip.stderr, `give "report/"`)
}

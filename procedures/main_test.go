package procedures_test

import (
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const null = testdb.Null

// noon is where a test's clock starts, unless it says otherwise.
var noon = time.Date(2027, time.June, 1, 12, 0, 0, 0, time.UTC)

// caller is a connection that works on the lock t/x, with a clock that only the test moves.
type caller struct {
	*testdb.Session
	t *testing.T
}

func connect(t *testing.T, db *testdb.Database, setup ...string) caller {
	return caller{db.Session(setup...), t}.at(0)
}

// pair starts a parallel test with a database and two callers.
func pair(t *testing.T) (*testdb.Database, caller, caller) {
	t.Parallel()
	db := testdb.Migrated(t)
	return db, connect(t, db), connect(t, db)
}

func (c caller) at(afterNoon time.Duration) caller { return c.on(noon.Add(afterNoon)) }

func (c caller) on(now time.Time) caller {
	c.Run(fmt.Sprintf("SET timestamp = %d.%06d", now.Unix(), now.Nanosecond()/1000))
	return c
}

func ms(afterNoon time.Duration) string {
	return strconv.FormatInt(noon.Add(afterNoon).UnixMilli(), 10)
}

func (c caller) lock(minutes any) string {
	c.t.Helper()
	require.Empty(c.t, c.Run("CALL proc_dm_lock('t', 'x', ?, @until)", minutes))
	return c.Value("SELECT CAST(@until AS CHAR)")
}

func (c caller) unlock(receipt any) string {
	c.t.Helper()
	require.Empty(c.t, c.Run("CALL proc_dm_unlock('t', 'x', ?, @released)", receipt))
	return c.Value("SELECT @released")
}

// rawUnlock has the shape of what the old recipe's users send: no owner, and arithmetic on a date.
func (c caller) rawUnlock() {
	c.t.Helper()
	c.Run(`UPDATE config_log_quartz SET expire_date = NOW() - 0.0001, updated_date = NOW(), updated_by = 'sys'
		WHERE target_type = 't' AND target_id = 'x' AND expire_date > NOW()`)
}

// acquire asks for a minute.
func (c caller) acquire(requestID any) testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_acquire('t', 'x', 60000, ?, ?)", "caller "+c.ID, requestID)
}

func (c caller) granted() string {
	c.t.Helper()
	row := c.acquire(nil)
	require.Equal(c.t, "acquired", row["status"])
	return row["token"]
}

func (c caller) renew(token string) testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_renew('t', 'x', ?, 60000)", token)
}

func (c caller) release(token string, minHold any) string {
	c.t.Helper()
	return c.Row("CALL proc_dm_release('t', 'x', ?, ?)", token, minHold)["status"]
}

func (c caller) force() string {
	c.t.Helper()
	return c.Value("CALL proc_dm_force_unlock('t', 'x')")
}

func (c caller) status() testdb.Row {
	c.t.Helper()
	return c.Row("CALL proc_dm_status('t', 'x')")
}

// answered waits for the one row of a call that was queued.
func answered(t *testing.T, answer func() ([]testdb.Row, error)) testdb.Row {
	t.Helper()
	rows, err := answer()
	require.NoError(t, err)
	require.Len(t, rows, 1)
	return rows[0]
}

var tables = []string{
	"config_log_quartz", "dblock_runs", "dblock_skips", "dblock_nodes", "dblock_node_jobs", "dblock_bookmarks", "dblock_cells",
}

func dump(db *testdb.Database) (rows []testdb.Row) {
	for _, table := range tables {
		rows = append(rows, db.Rows("SELECT * FROM "+table)...)
	}
	return rows
}

// race has every caller try at once, and counts those that won.
func race(t *testing.T, callers []caller, try func(caller) (bool, error)) (winners int) {
	t.Helper()
	won, failures := make([]bool, len(callers)), make([]error, len(callers))
	start := make(chan struct{})
	var all sync.WaitGroup
	for i, c := range callers {
		all.Go(func() {
			<-start
			won[i], failures[i] = try(c)
		})
	}
	close(start)
	all.Wait()
	for i := range callers {
		require.NoError(t, failures[i])
		if won[i] {
			winners++
		}
	}
	return winners
}

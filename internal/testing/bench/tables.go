package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// marker is in the type of a table's locks and nowhere else, so it counts the rows in any form of output.
const (
	marker    = "~"
	tableType = "bench" + marker
)

// A table has locks that have each had two runs. One in ten, spread evenly, has had no tick and so can be pruned.
type table struct {
	db    *sql.DB
	dsn   string
	locks int
}

// A reading is one thing that is done with a table. It returns its peak memory, if it is a process.
type reading struct {
	name    string
	repeats int
	do      func(t *table) (megabytes float64, err error)
}

// measureTables shows whether cost follows the answer or the table.
func measureTables(s *site) error {
	var tables [2]*table
	for i, locks := range []int{*tableSize / 10, *tableSize} {
		var err error
		if tables[i], err = s.fill(locks); err != nil {
			return err
		}
	}
	fmt.Printf("\n| Work | %d locks: ms | Rows read | Peak MB | %d locks: ms | Rows read | Peak MB | Ratio of times |\n",
		tables[0].locks, tables[1].locks)
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, r := range []reading{
		{"status", 1, listing(1, "status")},
		{"status --json", 1, listing(1, "status", "--json")},
		{"history -n 0", 1, listing(2, "history", "-n", "0")},
		{"history -n 0 --json", 1, listing(2, "history", "-n", "0", "--json")},
		{"the newest 50 runs", 9, newest(dblock.Key{})},
		{"the newest 50 runs of a type", 9, newest(dblock.Key{Type: tableType})},
	} {
		if err := r.print(tables); err != nil {
			return err
		}
	}
	if err := printScrapes(s, tables); err != nil {
		return err
	}
	// A flush for each deleted lock would hide a search that grows faster than the table.
	if err := execAll(tables[0].db, "SET GLOBAL innodb_flush_log_at_trx_commit = 0, GLOBAL sync_binlog = 0"); err != nil {
		return err
	}
	return reading{"prune a tenth", 1, prune}.print(tables)
}

// print gives the tables their turns, and prints the medians.
func (r reading) print(tables [2]*table) error {
	var ms, rows, megabytes [2][]float64
	for range r.repeats {
		for i, t := range tables {
			before, err := counter(t.db, "Handler_read%")
			if err != nil {
				return err
			}
			start := time.Now()
			peak, err := r.do(t)
			if err != nil {
				return fmt.Errorf("%s, with %d locks: %w", r.name, t.locks, err)
			}
			ms[i] = append(ms[i], time.Since(start).Seconds()*1000)
			after, err := counter(t.db, "Handler_read%")
			if err != nil {
				return err
			}
			rows[i], megabytes[i] = append(rows[i], after-before), append(megabytes[i], peak)
		}
	}
	fmt.Print("| ", r.name)
	for i := range tables {
		fmt.Printf(" | %.1f | %.0f | ", quantile(ms[i], 0.5), quantile(rows[i], 0.5))
		if peak := quantile(megabytes[i], 1); peak > 0 {
			fmt.Printf("%.0f", peak)
		}
	}
	fmt.Printf(" | %.1f |\n", quantile(ms[1], 0.5)/quantile(ms[0], 0.5))
	return nil
}

// fill writes the rows itself, since real runs would take an hour.
func (s *site) fill(locks int) (*table, error) {
	db, config, err := s.migrated(0)
	if err != nil {
		return nil, err
	}
	err = execAll(db, fmt.Sprintf(`INSERT INTO config_log_quartz (%s, kind, grant_state, owner, request_id, granted_at, changed_at,
			token, run_no, run_token, run_tick_ms, run_attempt, run_owner, run_started_at, run_ended_at, run_outcome,
			last_success_at, last_tick_ms, tick_attempts, tick_max_attempts, tick_succeeded)
		SELECT %s, 'lease', 'released', 'bench', LEFT(UUID(), 26), '2020-01-02', '2020-01-02',
			%[4]d + n, 2, %[4]d + n, %[5]s, 1, 'bench', '2020-01-02', '2020-01-02', 'succeeded',
			'2020-01-02', %[5]s, 1, 1, n %% 10 > 0 FROM %[3]s`,
		recipeColumns, recipeValues(tableType, "dblock"), numbers(locks), 1577923200_000000, "IF(n % 10, 1577923200000, NULL)"),
		`INSERT INTO dblock_runs (target_type, target_id, slot, run_no, token, tick_ms, attempt, owner, started_at, ended_at, outcome)
		 SELECT target_type, target_id, 1, 1, token - 86400000000, run_tick_ms - 86400000, 1, owner, '2020-01-01', '2020-01-01', 'succeeded'
		   FROM config_log_quartz`)
	if err != nil {
		return nil, err
	}
	return &table{db, config.FormatDSN(), locks}, execAll(db, "ANALYZE TABLE config_log_quartz, dblock_runs")
}

func expect[N int | int64](what string, got, want N) error {
	if got != want {
		return fmt.Errorf("got %d %s, not %d", got, what, want)
	}
	return nil
}

func newest(match dblock.Key) func(*table) (float64, error) {
	return func(t *table) (float64, error) {
		runs, err := dblock.New(t.db).History(context.Background(), match, 50)
		if err != nil {
			return 0, err
		}
		return 0, expect("runs", len(runs), 50)
	}
}

func prune(t *table) (float64, error) {
	deleted, err := dblock.New(t.db).Prune(context.Background(), time.Hour)
	if err != nil {
		return 0, err
	}
	return 0, expect("deleted locks", deleted, int64(t.locks+9)/10)
}

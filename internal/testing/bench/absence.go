package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os/exec"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

const (
	day      = 24 * time.Hour
	minutely = "* * * * *"
)

// A past is a database in which nodes have lived and died.
type past struct {
	site   *site
	db     *sql.DB
	config *mysql.Config
}

func (s *site) newPast() (past, error) {
	db, config, err := s.migrated(0)
	return past{s, db, config}, err
}

// start starts a node with that many minutely jobs. If at is not zero, the database's clock stands there for the node.
func (p past) start(settings nodeSettings, jobs int, at time.Time) (*fleet, error) {
	config := p.config.Clone()
	if !at.IsZero() {
		config.Params = map[string]string{"timestamp": fmt.Sprint(at.Unix())}
	}
	settings.DSN = config.FormatDSN()
	f, err := p.site.startFleet("dblock", p.db, 1, jobs, func(int) *exec.Cmd { return settings.command() })
	if err == nil {
		_, err = f.ask(fmt.Sprint(jobs, " ", minutely))
	}
	return f, err
}

// crash has a node declare its jobs some time ago, and die.
func (p past) crash(settings nodeSettings, jobs int, ago time.Duration) error {
	at := time.Now().Add(-ago).Truncate(time.Minute).Add(30 * time.Second)
	f, err := p.start(settings, jobs, at)
	if err != nil {
		return err
	}
	defer f.stop()
	if settings.Pulse {
		jobs++
	}
	return p.await(`SELECT (SELECT COUNT(*) FROM dblock_nodes JOIN dblock_node_jobs USING (node) WHERE seen_ms = ?) >= ?
		AND (SELECT COUNT(*) FROM config_log_quartz WHERE dblock_next_ms IS NOT NULL) >= ?`, at.UnixMilli(), jobs, jobs)
}

// await polls until a query answers yes.
func (p past) await(query string, args ...any) (err error) {
	for start := time.Now(); time.Since(start) < 5*time.Minute; time.Sleep(20 * time.Millisecond) {
		if err = answersYes(p.db.QueryRow(query, args...)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("waiting for %s: %w", query, err)
}

// succeeded counts the runs of a type that succeeded, for the ticks from one time to just before another.
func succeeded(db *sql.DB, lockType string, from, until time.Time) (count int, err error) {
	runs, err := dblock.New(db).History(context.Background(), dblock.Key{Type: lockType}, 0)
	for _, run := range runs {
		if run.Outcome == dblock.Succeeded && !run.Tick.Before(from) && run.Tick.Before(until) {
			count++
		}
	}
	return count, err
}

// measureBehind shows how a job that is due every second fares after a long time with no node.
func measureBehind(s *site) error {
	fmt.Println("\n| No node for | Minutely jobs beside it | Time to its first run | Its ticks that ran |\n|---|--:|--:|--:|")
	return errors.Join(s.comeBackAfter(70*day, *jobs), s.comeBackAfter(365*day, 0))
}

func (s *site) comeBackAfter(absence time.Duration, jobs int) error {
	p, err := s.newPast()
	if err != nil {
		return err
	}
	settings := nodeSettings{Pulse: true}
	if err := p.crash(settings, jobs, absence); err != nil {
		return err
	}
	start := time.Now()
	f, err := p.start(settings, jobs, time.Time{})
	if err != nil {
		return err
	}
	defer f.stop()
	if err := p.await("SELECT last_tick_ms > ? FROM config_log_quartz WHERE target_type = ?",
		start.Add(-time.Minute).UnixMilli(), pulse.Type); err != nil {
		return err
	}
	first := time.Since(start)
	time.Sleep(time.Until(start.Add(*idle + time.Second)))
	runs, err := succeeded(p.db, pulse.Type, start, start.Add(*idle))
	fmt.Printf("| %d days | %d | %.1f s | %d of %.0f |\n", absence/day, jobs, first.Seconds(), runs, idle.Seconds())
	return err
}

// measureAbandonedJobs times a node's look beside overdue jobs that no node has, and beside none.
func measureAbandonedJobs(s *site) error {
	const repeats = 100
	abandoned := 20 * *jobs
	var looks [2]func() error
	for i := range looks {
		p, err := s.newPast()
		if err == nil && i == 1 {
			err = p.crash(nodeSettings{Type: "abandoned"}, abandoned, time.Hour)
		}
		if err != nil {
			return err
		}
		f, err := p.start(nodeSettings{}, 10, time.Time{})
		if err != nil {
			return err
		}
		if err := f.awaitRest(5 * time.Second); err != nil {
			return err
		}
		seen, err := p.overhearLooks()
		if err != nil {
			return err
		}
		f.stop()
		looks[i] = func() error {
			for n := range repeats {
				if err := execAll(p.db, seen[n%len(seen)]); err != nil {
					return err
				}
			}
			return nil
		}
	}
	return compareTimes(fmt.Sprintf("%d looks, beside no other jobs and beside %d overdue ones", repeats, abandoned), looks)
}

// overhearLooks returns the looks that nodes send for a while, from the server's log.
func (p past) overhearLooks() ([]string, error) {
	if err := execAll(p.db, "TRUNCATE mysql.general_log", "SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON"); err != nil {
		return nil, err
	}
	time.Sleep(max(*idle, 5*time.Second))
	var all string
	err := errors.Join(execAll(p.db, "SET GLOBAL general_log = OFF"),
		p.db.QueryRow(`SELECT /*+ SET_VAR(group_concat_max_len = 1000000) */ GROUP_CONCAT(argument SEPARATOR ';')
			FROM mysql.general_log WHERE argument LIKE 'CALL %proc_dm_node_look%'`).Scan(&all))
	return strings.Split(all, ";"), err
}

// measureCrashes times dblock jobs after one node has crashed, and after one has each minute.
func measureCrashes(s *site) error {
	var listings [2]func() error
	for i, count := range []int{1, *crashes} {
		p, err := s.newPast()
		if err == nil { // only the reading is timed
			err = execAll(p.db, "SET GLOBAL innodb_flush_log_at_trx_commit = 0, GLOBAL sync_binlog = 0")
		}
		for left := count; left > 0 && err == nil; left-- {
			if left%100 == 0 {
				log.Printf("%d crashes to go", left)
			}
			err = p.crash(nodeSettings{}, *jobs, time.Duration(left+1)*time.Minute)
		}
		var declarations int
		if err == nil {
			err = p.db.QueryRow("SELECT COUNT(*) FROM dblock_node_jobs").Scan(&declarations)
		}
		if err != nil {
			return err
		}
		fmt.Printf("\nCrashes: %d, which have left %d declarations\n", count, declarations)
		listings[i] = func() error {
			cmd := commandOn(p.config.FormatDSN(), "jobs")
			cmd.Stdout = io.Discard
			return cmd.Run()
		}
	}
	return compareTimes(fmt.Sprintf("dblock jobs with %d jobs, after 1 crash and after %d", *jobs, *crashes), listings)
}

// compareTimes gives two pieces of work their turns, and prints how long they took.
func compareTimes(what string, works [2]func() error) error {
	var ms [2][]float64
	for range *rounds {
		for i, work := range works {
			start := time.Now()
			if err := work(); err != nil {
				return err
			}
			ms[i] = append(ms[i], time.Since(start).Seconds()*1000)
		}
	}
	fmt.Printf("\n%s: %s ms and %s ms; ratio %s\n", what, spread(ms[0]), spread(ms[1]), ratio(ms[1], ms[0]))
	return nil
}

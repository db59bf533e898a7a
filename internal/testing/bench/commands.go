package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// scrapedJobs is how many of a table's locks are the jobs of the daemon that is scraped.
const scrapedJobs = 100

func commandOn(dsn string, args ...string) *exec.Cmd {
	cmd := exec.Command(*command, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "DBLOCK_DSN="+dsn), os.Stderr
	return cmd
}

// markers counts what is written to it.
type markers int

func (m *markers) Write(p []byte) (int, error) {
	*m += markers(bytes.Count(p, []byte(marker)))
	return len(p), nil
}

// listing runs a command that must print so many rows for each lock.
func listing(each int, args ...string) func(*table) (float64, error) {
	return func(t *table) (peak float64, err error) {
		var rows markers
		cmd := commandOn(t.dsn, args...)
		cmd.Stdout = &rows
		exited, err := testdb.Spawn(cmd)
		if err != nil {
			return 0, err
		}
		// The peak in the exit status will not do: on Linux it starts from the parent's.
		for {
			select {
			case <-time.After(10 * time.Millisecond):
				peak = max(peak, peakMegabytes(cmd.Process.Pid))
			case <-exited:
				if !cmd.ProcessState.Success() {
					return 0, fmt.Errorf("it ended with %v", cmd.ProcessState)
				}
				return peak, expect("rows", int(rows), each*t.locks)
			}
		}
	}
}

// A daemon is dblock cron, with jobs that are not due.
type daemon struct {
	*node
	address string
}

func printScrapes(s *site, tables [2]*table) error {
	daemons := map[*table]daemon{}
	for _, t := range tables {
		d, err := t.startDaemon(s.server.Local.Dir)
		if d.node != nil {
			defer d.kill()
		}
		if err != nil {
			return err
		}
		daemons[t] = d
	}
	return reading{fmt.Sprintf("a scrape of %d jobs", scrapedJobs), 9, func(t *table) (float64, error) {
		err := daemons[t].scrape()
		return peakMegabytes(daemons[t].cmd.Process.Pid), err
	}}.print(tables)
}

func (t *table) startDaemon(dir string) (d daemon, err error) {
	var crontab strings.Builder
	notDue := time.Now().UTC().Add(12 * time.Hour).Format("4 15 * * *")
	for job := 1; job <= scrapedJobs; job++ {
		// Every tenth lock is left for prune.
		fmt.Fprintf(&crontab, "# dblock: name=%s/%d\n%s true\n", tableType, job+(job-1)/9, notDue)
	}
	path := filepath.Join(dir, fmt.Sprint("crontab-", t.locks))
	if err := os.WriteFile(path, []byte(crontab.String()), 0o600); err != nil {
		return d, err
	}
	port, err := testdb.FreePort()
	if err != nil {
		return d, err
	}
	d.address = fmt.Sprint("127.0.0.1:", port)
	cmd := commandOn(t.dsn, "cron", "--listen", d.address, path)
	cmd.Stderr = nil
	exited, err := testdb.Spawn(cmd)
	if err != nil {
		return d, err
	}
	d.node = &node{cmd: cmd, exited: exited}
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(time.Second) {
		if err = d.scrape(); err == nil {
			break
		}
	}
	return d, err
}

// scrape checks that each job's last success was read from the database.
func (d daemon) scrape() error {
	response, err := http.Get("http://" + d.address + "/metrics")
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	successes := 0
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "dblock_last_success_timestamp_seconds") && !strings.HasSuffix(line, " 0\n") {
			successes++
		}
	}
	return expect("last successes", successes, scrapedJobs)
}

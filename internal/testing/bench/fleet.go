package main

import (
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A fleet is some nodes that share a database and its jobs.
type fleet struct {
	site  *site
	db    *sql.DB
	name  string
	jobs  int
	nodes []*node
	// move, if set, is a quicker way to make the jobs due than giving them a new schedule.
	move func(tick time.Time) error
	// notice is how far ahead a tick is set. It grows until the nodes are at rest well before their tick.
	notice time.Duration
	// length is how long each job takes.
	length time.Duration

	// Each of these has a figure for each tick. busiest is the share of the runs that one node took.
	seconds, callsPerRun, rowsPerRun, serverCPU, nodeCPU, busiest []float64
}

func (s *site) startFleet(name string, db *sql.DB, nodes, jobs int, program func(i int) *exec.Cmd) (*fleet, error) {
	f := &fleet{site: s, db: db, name: name, jobs: jobs, notice: 4*time.Second + time.Duration(jobs)*time.Millisecond}
	for i := range nodes {
		n, err := startNode(program(i))
		if err != nil {
			return nil, err
		}
		s.nodes, f.nodes = append(s.nodes, n), append(f.nodes, n)
	}
	_, err := f.ask("")
	return f, err
}

func (s *site) dblockFleet(nodes, jobs int, settings nodeSettings) (*fleet, error) {
	db, config, err := s.migrated(0)
	if err != nil {
		return nil, err
	}
	settings.DSN = config.FormatDSN()
	f, err := s.startFleet("dblock", db, nodes, jobs, func(int) *exec.Cmd { return settings.command() })
	if err == nil {
		f.length = settings.Length
	}
	return f, err
}

// stop kills the fleet's nodes.
func (f *fleet) stop() {
	for _, n := range f.nodes {
		n.kill()
	}
}

// ask returns each node's answer.
func (f *fleet) ask(order string) (answers [][]string, err error) {
	answers = make([][]string, len(f.nodes))
	for i, n := range f.nodes {
		if answers[i], err = n.ask(order); err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// calls counts the procedure calls that the server has had, from anyone.
func (f *fleet) calls() (float64, error) { return counter(f.db, "Com_call_procedure") }

// costs counts those calls, and the rows that the server has read.
func (f *fleet) costs() (calls, rows float64, err error) {
	calls, callsErr := f.calls()
	rows, rowsErr := counter(f.db, "Handler_read%")
	return calls, rows, errors.Join(callsErr, rowsErr)
}

func (f *fleet) cpuSeconds() (server, nodes float64) {
	for _, n := range f.nodes {
		nodes += cpuTime(n.cmd.Process.Pid).Seconds()
	}
	return cpuTime(f.site.server.Local.PID()).Seconds(), nodes
}

// dueAt makes every job due daily at the time of tick, and waits until the nodes have come to rest.
func (f *fleet) dueAt(tick time.Time) error {
	if f.move != nil {
		return f.move(tick)
	}
	if _, err := f.ask(fmt.Sprint(f.jobs, tick.UTC().Format(" 5 4 15 * * ?"))); err != nil {
		return err
	}
	return f.awaitRest(500 * time.Millisecond)
}

// awaitRest waits for a window in which the nodes do no more than report in.
func (f *fleet) awaitRest(window time.Duration) error {
	for start := time.Now(); time.Since(start) < 5*time.Minute; {
		before, err := f.calls()
		if err != nil {
			return err
		}
		time.Sleep(window)
		var running int
		if err := f.db.QueryRow(`SELECT COUNT(*) FROM information_schema.processlist
			WHERE command IN ('Query', 'Execute') AND id <> CONNECTION_ID()`).Scan(&running); err != nil {
			return err
		}
		if after, err := f.calls(); err != nil || (running == 0 && after-before <= float64(len(f.site.nodes))*max(1, 2*window.Seconds())) {
			return err
		}
	}
	return fmt.Errorf("%s's nodes never came to rest", f.name)
}

// awaitRuns waits until each job has run once, and returns the last start and how many runs each node had.
func (f *fleet) awaitRuns(tick time.Time) (last time.Time, shares []int, err error) {
	ran := map[string]bool{}
	shares = make([]int, len(f.nodes))
	for len(ran) < f.jobs {
		if time.Since(tick) > 5*time.Minute {
			return last, nil, fmt.Errorf("%s ran only %d of %d jobs", f.name, len(ran), f.jobs)
		}
		time.Sleep(200 * time.Millisecond)
		answers, err := f.ask("")
		if err != nil {
			return last, nil, err
		}
		for i, runs := range answers {
			shares[i] += len(runs)
			for _, run := range runs {
				job, text, _ := strings.Cut(run, ":")
				ms, err := strconv.ParseInt(text, 10, 64)
				// Quartz fires up to 2 ms ahead.
				if err != nil || ran[job] || ms < tick.UnixMilli()-2 {
					return last, nil, fmt.Errorf("%s ran a job twice, or before the tick at %d: %q", f.name, tick.UnixMilli(), run)
				}
				ran[job], last = true, time.UnixMilli(max(ms, last.UnixMilli()))
			}
		}
	}
	return last, shares, nil
}

// tick has every job run once. A tick that found the nodes still busy with their schedule is done over.
func (f *fleet) tick(measured bool) error {
	const rest = 1500 * time.Millisecond
	tick := time.Now().Add(f.notice).Round(time.Second)
	if err := f.dueAt(tick); err != nil {
		return err
	}
	if late := rest - time.Until(tick); late > 0 {
		log.Printf("%s was ready %v too late, and gets another tick", f.name, late.Round(time.Millisecond))
		f.notice += late + 2*time.Second
		if err := f.drain(tick); err != nil {
			return err
		}
		return f.tick(measured)
	}
	time.Sleep(time.Until(tick) - rest)
	serverBefore, nodesBefore := f.cpuSeconds()
	callsBefore, rowsBefore, err := f.costs()
	if err != nil {
		return err
	}
	last, shares, err := f.awaitRuns(tick)
	if err != nil {
		return err
	}
	calls, rows, err := f.costs()
	server, nodes := f.cpuSeconds()
	log.Printf("%s, %d jobs: %v to the last start; runs by node %v", f.name, f.jobs, last.Sub(tick), shares)
	if measured {
		f.seconds = append(f.seconds, last.Sub(tick).Seconds())
		f.callsPerRun = append(f.callsPerRun, (calls-callsBefore)/float64(f.jobs))
		f.rowsPerRun = append(f.rowsPerRun, (rows-rowsBefore)/float64(f.jobs))
		f.serverCPU, f.nodeCPU = append(f.serverCPU, server-serverBefore), append(f.nodeCPU, nodes-nodesBefore)
		f.busiest = append(f.busiest, float64(slices.Max(shares))/float64(f.jobs))
	}
	return err
}

// drain discards the runs of a tick that was set too late for every job to be sure of it.
func (f *fleet) drain(tick time.Time) error {
	time.Sleep(time.Until(tick))
	for {
		time.Sleep(f.length + 3*time.Second)
		if answers, err := f.ask(""); err != nil || len(slices.Concat(answers...)) == 0 {
			return err
		}
	}
}

// megabytes is the peak memory of the fleet's largest node.
func (f *fleet) megabytes() (peak float64) {
	for _, n := range f.nodes {
		peak = max(peak, peakMegabytes(n.cmd.Process.Pid))
	}
	return peak
}

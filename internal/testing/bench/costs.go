package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/prometheus/procfs"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// cpuTime reads the time that a process has run for. It is zero without Linux's /proc.
func cpuTime(pid int) time.Duration {
	process, _ := procfs.NewProc(pid)
	stat, _ := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second))
}

// peakMegabytes reads the most memory that a process has had resident. It is zero without Linux's /proc.
func peakMegabytes(pid int) float64 {
	process, _ := procfs.NewProc(pid)
	status, _ := process.NewStatus()
	return float64(status.VmHWM) / 1e6
}

func printCosts(s *site) error {
	_, config, err := s.migrated(smallTable)
	if err != nil {
		return err
	}
	trips, err := roundTrips(s, config)
	if err != nil {
		return err
	}
	fmt.Printf("\nRound trips for a lease call: %.2f\n", trips)
	return printMemory(config)
}

func roundTrips(s *site, config *mysql.Config) (float64, error) {
	var writes atomic.Int64
	db, err := s.connect(watched(config, func() { writes.Add(1) }))
	if err == nil {
		err = db.Ping()
	}
	if err != nil {
		return 0, err
	}
	writes.Store(0)
	const leases = 100
	ctx, locks := context.Background(), dblock.New(db)
	for range leases {
		lease, err := locks.Acquire(ctx, key("0"))
		if err == nil {
			err = errors.Join(lease.Renew(ctx), lease.Release(ctx))
		}
		if err != nil {
			return 0, err
		}
	}
	return float64(writes.Load()) / (3 * leases), nil
}

// printMemory reads the peak resident size of dblock run and of its helper processes, after some renewals.
func printMemory(config *mysql.Config) error {
	program, err := filepath.Abs(*command)
	if err != nil {
		return err
	}
	run := exec.Command(program, "run", "--ttl=1s", "bench/0", "-c", "sleep 3; echo; cat")
	run.Env, run.Stderr = append(os.Environ(), "DBLOCK_DSN="+config.FormatDSN()), os.Stderr
	stdin, inErr := run.StdinPipe()
	stdout, outErr := run.StdoutPipe()
	if err := errors.Join(inErr, outErr, run.Start()); err != nil {
		return err
	}
	_, readErr := stdout.Read(make([]byte, 1))

	var peak, together uint64
	count := 0
	processes, _ := procfs.AllProcs() // none without /proc
	for _, process := range processes {
		stat, _ := process.Stat()
		if path, _ := process.Executable(); path != program || (process.PID != run.Process.Pid && stat.PPID != run.Process.Pid) {
			continue
		}
		status, statusErr := process.NewStatus()
		shares, sharesErr := process.ProcSMapsRollup()
		readErr = errors.Join(readErr, statusErr, sharesErr)
		peak, together, count = max(peak, status.VmHWM), together+shares.Pss, count+1
	}
	if count == 0 {
		fmt.Println("Peak memory of dblock run: not measured")
	} else {
		fmt.Printf("Peak memory of dblock run: %.1f MB; %.1f MB for all %d of its processes, with shared pages counted once\n",
			float64(peak)/1e6, float64(together)/1e6, count)
	}
	return errors.Join(readErr, stdin.Close(), run.Wait())
}

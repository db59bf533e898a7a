package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/mysqldblock/mysql-dblock/internal/testing/released"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// A build is testdata/locker.go, compiled with one version of package dblock and running on that version's schema.
type build struct{ *node }

func prepareThisBuild(s *site, _ int) (runner, error) {
	_, config, err := s.migrated(smallTable)
	if err != nil {
		return nil, err
	}
	return s.startBuild(testdb.Root(), config)
}

func prepareLastBuild(s *site, _ int) (runner, error) {
	source, buildErr := released.Build()
	_, config, err := s.lastRelease(smallTable)
	if err := errors.Join(buildErr, err); err != nil {
		return nil, err
	}
	return s.startBuild(source, config)
}

func (s *site) startBuild(module string, config *mysql.Config) (runner, error) {
	folder, err := os.MkdirTemp("", "dblock-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	program := filepath.Join(folder, "locker")
	compile := exec.Command("go", "build", "-o", program, filepath.Join(testdb.Root(), "internal/testing/bench/testdata/locker.go"))
	compile.Dir = module
	if output, err := compile.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w: %s", compile, err, output)
	}
	n, err := startNode(exec.Command(program, config.FormatDSN()))
	if err == nil {
		s.nodes = append(s.nodes, n)
	}
	return build{n}, err
}

func (b build) pid() int { return b.cmd.Process.Pid }

func (b build) run(_ work, steps []int) ([]time.Duration, error) {
	answer, err := b.ask(fmt.Sprint(len(steps), " ", turn.Nanoseconds()))
	latencies := make([]time.Duration, len(answer))
	for i := 0; i < len(answer) && err == nil; i++ {
		latencies[i], err = time.ParseDuration(answer[i])
	}
	return latencies, err
}

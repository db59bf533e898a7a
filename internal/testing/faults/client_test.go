//go:build faults

package faults

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// clientVariable turns the test binary into a client, and holds its plan.
const clientVariable = "DBLOCK_FAULTS_CLIENT"

const workersPerClient = 2

// A task is what the clients need to know of their workload.
type task struct {
	// Schedules is whether they are schedulers, with a job for each lock.
	Schedules bool
	Locks     int
	// Dawdles is how rarely a holder outstays its lease: at one chance in so many.
	Dawdles int
}

type plan struct {
	task
	DSN, Log string
	Seed     uint64
	Round    int
	// OtherSchedule is set for a scheduler that disagrees with the rest about some jobs.
	OtherSchedule bool
	// Number is unique among a test's clients.
	Number int64
}

// runClient works until its input ends, and then closes its output. It keeps
// its pool until it is killed, since exiting would hide an open transaction.
func runClient(text string) {
	var p plan
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		panic(err)
	}
	db, err := sql.Open("mysql", p.DSN)
	if err != nil {
		panic(err)
	}
	log, err := os.OpenFile(p.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		panic(err)
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn})).With("client", p.Number))
	db.SetMaxIdleConns(8)
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	work := useLocks
	if p.Schedules {
		work = runScheduler
	}
	work(ctx, p, db, &recorder{lastID: p.Number << 32})
	_ = os.Stdout.Close()
	time.Sleep(3 * patience)
	panic(fmt.Sprintf("nobody ended this client, which has %d connections", db.Stats().OpenConnections))
}

// A clientProcess is the test's side of [runClient].
type clientProcess struct {
	cmd    *exec.Cmd
	input  io.Closer
	stderr bytes.Buffer
	// history and err are set once idle is closed.
	history      []operation
	err          error
	idle, exited chan struct{}
}

func startClient(p plan) (*clientProcess, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	c := &clientProcess{cmd: exec.Command(self), idle: make(chan struct{})}
	if c.input, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	// StdoutPipe would be closed at the exit, with records still in it.
	records, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = stdout.Close() }()
	go func() {
		defer close(c.idle)
		c.history, c.err = readHistory(records)
		_ = records.Close()
	}()
	c.cmd.Env = append(os.Environ(), clientVariable+"="+string(text))
	c.cmd.Stdout, c.cmd.Stderr = stdout, &c.stderr
	c.exited, err = testdb.Spawn(c.cmd)
	return c, err
}

// stop has the client finish its work, and waits until it has.
func (c *clientProcess) stop() error {
	_ = c.input.Close() // it may be closed already
	select {
	case <-c.idle:
		return nil
	case <-time.After(patience):
		_ = c.cmd.Process.Signal(syscall.SIGQUIT) // for its stacks
		<-c.exited
		return fmt.Errorf("a client hangs:\n%s", &c.stderr)
	}
}

// kill sends SIGKILL, and reports a client that had died by itself.
func (c *clientProcess) kill() error {
	_ = c.cmd.Process.Kill() // it may have exited already
	<-c.exited
	<-c.idle
	if c.cmd.ProcessState.Exited() || c.stderr.Len() > 0 {
		return fmt.Errorf("a client crashed: %v\n%s", c.cmd.ProcessState, &c.stderr)
	}
	return c.err
}

package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// record is a line of a node's log or of its job's output.
type record struct {
	node    string
	failed  bool
	Level   string `json:"level"`
	Message string `json:"msg"`
	Line    string `json:"line"`
	Error   string `json:"error"`
}

// fleet is the nodes, with all that they print in one stream.
type fleet struct {
	stop    map[string]func()
	records chan record
}

func newFleet() *fleet { return &fleet{stop: map[string]func(){}, records: make(chan record, 1000)} }

func (f *fleet) start(name string, cmd *exec.Cmd) error {
	printed, pipe := io.Pipe()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = pipe, pipe, time.Second
	exited, err := testdb.Spawn(cmd)
	if err != nil {
		return err
	}
	f.stop[name] = func() {
		_ = cmd.Process.Kill() // it may have been killed before
		<-exited
	}
	go func() {
		<-exited
		_ = pipe.Close()
	}()
	go func() {
		for lines := bufio.NewScanner(printed); lines.Scan(); {
			r := record{node: name}
			if json.Unmarshal(lines.Bytes(), &r) != nil {
				r.Message = lines.Text()
			}
			f.records <- r
		}
		if cmd.ProcessState.Exited() { // rather than killed
			f.records <- record{node: name, failed: true}
		}
	}()
	return nil
}

func (f *fleet) kill(name string) { f.stop[name]() }

func (f *fleet) killAll() {
	for name := range f.stop {
		f.kill(name)
	}
}

// await shows the job's output and any trouble until a node says message, and returns that node.
func (f *fleet) await(ctx context.Context, message string) (node string, err error) {
	for {
		select {
		case <-ctx.Done():
			return "", fmt.Errorf("waiting for %q: %w", message, context.Cause(ctx))
		case r := <-f.records:
			if r.failed {
				return "", fmt.Errorf("%s has exited", r.node)
			}
			if r.Line != "" || r.Level != "INFO" {
				fmt.Printf("%s  %s  %s\n", time.Now().UTC().Format(time.TimeOnly), r.node, cmp.Or(r.Line, r.Error, r.Message))
			}
			if cmp.Or(r.Line, r.Message) == message {
				return r.node, nil
			}
		}
	}
}

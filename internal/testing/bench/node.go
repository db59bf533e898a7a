package main

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// nodeVariable turns this program into one of dblock's nodes, and holds its DSN.
const nodeVariable = "DBLOCK_BENCH_NODE"

const poolSize = 10

// A node is a process that answers each line with a line.
//
// It is a scheduler, dblock's or Quartz's. "COUNT EXPRESSION" gives it that many empty jobs on that schedule.
// It answers each with the runs that have ended since its last answer, as "JOB:START" in epoch milliseconds.
type node struct {
	cmd     *exec.Cmd
	orders  io.Writer
	answers *bufio.Reader
	exited  chan struct{}
}

func startNode(cmd *exec.Cmd) (*node, error) {
	orders, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	cmd.Stderr = os.Stderr
	exited, err := testdb.Spawn(cmd)
	return &node{cmd, orders, bufio.NewReader(answers), exited}, errors.Join(inErr, outErr, err)
}

func (n *node) ask(order string) (runs []string, err error) {
	_, sendErr := fmt.Fprintln(n.orders, order)
	answer, err := n.answers.ReadString('\n')
	if err := errors.Join(sendErr, err); err != nil {
		return nil, fmt.Errorf("a node has stopped: %w", err)
	}
	return strings.Fields(answer), nil
}

func (n *node) kill() {
	_ = n.cmd.Process.Kill() // it may have exited already
	<-n.exited
}

// runNode is the other side of [node.ask], for dblock.
func runNode(dsn string) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)

	var mu sync.Mutex
	var ended []string
	starts := map[string]int64{}
	start := func(_ context.Context, lease *dblock.Lease) error {
		mu.Lock()
		defer mu.Unlock()
		starts[lease.Key().ID] = time.Now().UnixMilli()
		return nil
	}
	scheduler := schedule.New(dblock.New(db), schedule.Options{
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Observe: func(e schedule.Event) {
			if e.Kind == schedule.Succeeded {
				mu.Lock()
				defer mu.Unlock()
				ended = append(ended, fmt.Sprint(e.Key.ID, ":", starts[e.Key.ID]))
			}
		},
	})
	done := make(chan error)
	go func() { done <- scheduler.Run(context.Background()) }()
	go func() {
		orders := bufio.NewScanner(os.Stdin)
		for orders.Scan() {
			if count, expression, found := strings.Cut(orders.Text(), " "); found {
				n, err := strconv.Atoi(count)
				all := make([]schedule.Job, n)
				for i := range all {
					all[i] = schedule.Job{Key: key(strconv.Itoa(i)), Cron: expression, Func: start}
				}
				if err := errors.Join(err, scheduler.Replace(all...)); err != nil {
					done <- err
				}
			}
			mu.Lock()
			fmt.Println(strings.Join(ended, " "))
			ended = nil
			mu.Unlock()
		}
		done <- orders.Err()
	}()
	return <-done
}

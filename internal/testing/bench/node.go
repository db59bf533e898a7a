package main

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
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

// nodeVariable turns this program into one of dblock's nodes, and holds its [nodeSettings].
const nodeVariable = "DBLOCK_BENCH_NODE"

const poolSize = 10

type nodeSettings struct {
	DSN string
	// Length is how long each job takes, and Attempts is as in [schedule.Job].
	Length   time.Duration
	Attempts int
	// Type, if set, is that of the jobs' names. Pulse adds the job [pulse], which is due every second.
	Type  string
	Pulse bool
}

var pulse = dblock.Key{Type: "pulse", ID: "pulse"}

// command prepares a node of dblock's.
func (settings nodeSettings) command() *exec.Cmd {
	text, _ := json.Marshal(settings) // it has only strings and numbers
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), nodeVariable+"="+string(text))
	return cmd
}

func (settings nodeSettings) jobs(count int, expression string, work func(context.Context, *dblock.Lease) error) []schedule.Job {
	all := make([]schedule.Job, count)
	for i := range all {
		name := dblock.Key{Type: cmp.Or(settings.Type, "bench"), ID: strconv.Itoa(i)}
		all[i] = schedule.Job{Key: name, Cron: expression, Attempts: settings.Attempts, Func: work}
	}
	if settings.Pulse {
		all = append(all, schedule.Job{Key: pulse, Cron: "* * * * * ?", Func: work})
	}
	return all
}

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
func runNode(text string) error {
	var settings nodeSettings
	if err := json.Unmarshal([]byte(text), &settings); err != nil {
		return err
	}
	db, err := sql.Open("mysql", settings.DSN)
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
		starts[lease.Key().ID] = time.Now().UnixMilli()
		mu.Unlock()
		time.Sleep(settings.Length)
		return nil
	}
	scheduler := schedule.New(dblock.New(db), schedule.Options{
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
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
				if err := errors.Join(err, scheduler.Replace(settings.jobs(n, expression, start)...)); err != nil {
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

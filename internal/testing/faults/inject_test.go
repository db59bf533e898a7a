//go:build faults

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"
)

// A fault strikes one client, or its server, for about d.
type fault struct {
	name   string
	strike func(r *round, client int, d time.Duration) error
}

// errMissed is a fault that found nothing to strike, and is not counted.
var errMissed = errors.New("the fault missed")

// lanes run side by side, so faults of different lanes overlap.
var lanes = [][]fault{
	{
		{"latency", func(r *round, client int, d time.Duration) error {
			return hold(slow, d, r.links[client].requests, r.links[client].replies)
		}},
		{"lost replies", func(r *round, client int, d time.Duration) error { return hold(lossy, d, r.links[client].replies) }},
		{"silence", func(r *round, client int, d time.Duration) error { return hold(silent, d, r.links[client].replies) }},
		{"cut", func(r *round, client int, _ time.Duration) error {
			r.routing.Lock()
			defer r.routing.Unlock()
			return r.links[client].cut()
		}},
	},
	{
		{"SIGSTOP", func(r *round, client int, d time.Duration) error {
			process := r.clients[client].cmd.Process
			err := process.Signal(syscall.SIGSTOP)
			time.Sleep(d)
			return errors.Join(err, process.Signal(syscall.SIGCONT))
		}},
		{"SIGKILL", func(r *round, client int, _ time.Duration) error {
			return errors.Join(r.clients[client].kill(), r.startClient(client))
		}},
	},
	{{"KILL QUERY", killQueries}},
}

const serverKill = "server kill"

// inject draws faults from a lane until ctx ends.
func (r *round) inject(ctx context.Context, lane []fault, random *rand.Rand) error {
	for ctx.Err() == nil {
		f := lane[random.IntN(len(lane))]
		d := ttl/3 + time.Duration(random.Int64N(int64(2*ttl)))
		if err := f.strike(r, random.IntN(clients), d); err == nil {
			r.tally.addFault(f.name)
		} else if !errors.Is(err, errMissed) {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		time.Sleep(ttl)
	}
	return nil
}

func hold(mode int32, d time.Duration, directions ...*switchable) error {
	for _, direction := range directions {
		direction.mode.Store(mode)
		defer direction.mode.Store(healthy)
	}
	time.Sleep(d)
	return nil
}

// killQueries interrupts whatever clients are running on one server, again and again.
func killQueries(r *round, client int, d time.Duration) error {
	node := r.nodes[client%len(r.nodes)]
	ctx, cancel := context.WithTimeout(context.Background(), d+time.Second)
	defer cancel()
	result := errMissed
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		// An error means that nothing is running, or that the server is down.
		var id int64
		err := node.QueryRowContext(ctx, `SELECT id FROM information_schema.processlist
			WHERE user = '`+clientAccount+`' AND command = 'Query' ORDER BY RAND() LIMIT 1`).Scan(&id)
		if err == nil {
			if _, err := node.ExecContext(ctx, fmt.Sprint("KILL QUERY ", id)); err == nil {
				result = nil
			}
		}
	}
	return result
}

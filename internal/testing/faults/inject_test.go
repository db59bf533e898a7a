//go:build faults

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"
)

// A strike hits one client, or its server, for about d.
type strike func(r *round, client int, d time.Duration) error

type fault struct {
	name   string
	strike strike
}

// errMissed is a fault that found nothing to strike, and is not counted.
var errMissed = errors.New("the fault missed")

// The faults of a lane come one after another. Lanes run side by side, so faults of different lanes overlap.
var (
	networkFaults = []fault{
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
		{"partition", func(r *round, client int, d time.Duration) error {
			r.routing.Lock()
			heal, err := dropPackets(r.links[client].Listen)
			r.routing.Unlock()
			if err != nil {
				return err
			}
			time.Sleep(d)
			return heal()
		}},
	}
	processFaults = []fault{
		{"SIGSTOP", func(r *round, client int, d time.Duration) error {
			process := r.clients[client].cmd.Process
			err := process.Signal(syscall.SIGSTOP)
			time.Sleep(d)
			return errors.Join(err, process.Signal(syscall.SIGCONT))
		}},
		{"SIGKILL", func(r *round, client int, _ time.Duration) error {
			return errors.Join(r.clients[client].kill(), r.startClient(client))
		}},
	}
	// These strike all of a server's clients, so each is followed by a rest.
	serverFaults = []fault{
		{"KILL QUERY", thenRest(killQueries)},
		{"global read lock", thenRest(globalReadLock.briefly)},
		{"metadata lock", thenRest(metadataLock.briefly)},
	}
)

func thenRest(s strike) strike {
	return func(r *round, client int, d time.Duration) error {
		defer time.Sleep(2 * d)
		return s(r, client, d)
	}
}

func without(lanes [][]fault, name string) (rest [][]fault) {
	for _, lane := range lanes {
		rest = append(rest, slices.DeleteFunc(slices.Clone(lane), func(f fault) bool { return f.name == name }))
	}
	return rest
}

const serverKill = "server kill"

// inject deals faults from a lane until ctx ends. None comes twice before all have come once.
func (r *round) inject(ctx context.Context, lane []fault, random *rand.Rand) error {
	var deck []int
	for ; ctx.Err() == nil; deck = deck[1:] {
		if len(deck) == 0 {
			deck = random.Perm(len(lane))
		}
		for r.relenting.Load() {
			time.Sleep(r.ttl)
		}
		f := lane[deck[0]]
		d := r.ttl/3 + time.Duration(random.Int64N(int64(2*r.ttl)))
		if err := f.strike(r, random.IntN(r.size), d); err == nil {
			r.tally.addFault(f.name)
		} else if !errors.Is(err, errMissed) {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		time.Sleep(r.ttl)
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
	node := r.nodeOf(client)
	ctx, cancel := context.WithTimeout(context.Background(), d+time.Second)
	defer cancel()
	result := errMissed
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		// An error means that nothing is running, or that the server is down.
		var id int64
		err := node.QueryRowContext(ctx, `SELECT id FROM `+sessions+`
			WHERE user = '`+clientAccount+`' AND command = 'Query' ORDER BY RAND() LIMIT 1`).Scan(&id)
		if err == nil {
			if _, err := node.ExecContext(ctx, fmt.Sprint("KILL QUERY ", id)); err == nil {
				result = nil
			}
		}
	}
	return result
}

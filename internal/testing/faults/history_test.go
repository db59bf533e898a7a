//go:build faults

package faults

import (
	"encoding/json"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

type kind string

const (
	// grant is a classic lock, a lease or a run.
	grant kind = "grant"
	renew kind = "renew"
	// transfer is a guarded transaction, and finish one that also ends its lease.
	transfer kind = "transfer"
	finish   kind = "finish"
	release  kind = "release"
	// handBack undoes a grant whose job never started.
	handBack kind = "hand back"
)

type outcome string

const (
	ok      outcome = "ok"
	refused outcome = "refused"
	// lost is the database's answer that the grant is not current.
	lost outcome = "lost"
	// failed surely had no effect, and unknown may have had one.
	failed  outcome = "failed"
	unknown outcome = "unknown"
)

const never = time.Duration(math.MaxInt64)

// An operation is one call to package dblock, as its client saw it.
type operation struct {
	ID      int64
	Kind    kind
	Lock    string
	Outcome outcome
	Error   string `json:",omitempty"`
	// Grant is the ID of the operation that gave the client the lock.
	Grant int64
	// Token is 0 for a classic lock, and Tick and Attempt for all but runs.
	Token, Tick int64
	Attempt     int
	// Serial is how many transfers a transfer found before it.
	Serial int64
	// Until is how long the client was promised the lock.
	Call, Return, Until time.Duration
}

// now reads the monotonic clock that all processes on the machine share.
func now() time.Duration {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts); err != nil {
		panic(err)
	}
	return time.Duration(ts.Nano())
}

// A recorder writes each operation before the call and again after it, so
// that one which SIGKILL cuts short is in the history as unknown.
type recorder struct {
	mu     sync.Mutex
	lastID int64
}

func (r *recorder) begin(k kind, op operation) operation {
	r.mu.Lock()
	r.lastID++
	op.ID = r.lastID
	r.mu.Unlock()
	op.Kind, op.Outcome, op.Call, op.Return = k, unknown, now(), never
	write(op)
	return op
}

func (r *recorder) end(op operation, result outcome, err error) {
	op.Outcome, op.Return = result, now()
	if err != nil && result != refused {
		op.Error = err.Error()
		op.Error = op.Error[:min(len(op.Error), 200)]
	}
	write(op)
}

// write relies on a short write to a pipe arriving whole or not at all.
func write(op operation) {
	if err := json.NewEncoder(os.Stdout).Encode(op); err != nil {
		panic(err)
	}
}

// readHistory returns the last record of each operation.
func readHistory(from io.Reader) ([]operation, error) {
	var history []operation
	index := map[int64]int{}
	for decoder := json.NewDecoder(from); decoder.More(); {
		var op operation
		if err := decoder.Decode(&op); err != nil {
			return nil, err
		}
		if i, seen := index[op.ID]; seen {
			history[i] = op
		} else {
			index[op.ID] = len(history)
			history = append(history, op)
		}
	}
	return history, nil
}

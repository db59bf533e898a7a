package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A Refusal is a repair that the job's state does not allow. It says why, and what to do.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refuse makes a [Refusal].
func Refuse(format string, args ...any) error {
	return Refusal(fmt.Sprintf("dblock: "+format, args...))
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[Refusal](err)
	return refused
}

// RefusalFor explains the status with which a procedure refused to run a job, or a tick, again.
func RefusalFor(status string, key dblock.Key, tick time.Time) error {
	at := tick.Format(time.RFC3339Nano)
	switch status {
	case "paused":
		return Refuse("%q is paused: resume it first", key)
	case "no-node":
		return Refuse("no live node has %q: start one, or run the job by hand", key)
	case "succeeded":
		return Refuse("the tick %s of %q has succeeded, and never runs again", at, key)
	case "too-old":
		return Refuse("the tick %s of %q is too old: the history no longer shows that it never succeeded", at, key)
	}
	return Refuse("the history of %q shows no tick %s that failed, was abandoned or was skipped", key, at)
}

// Rerun takes a lease to run once more a tick that failed, was abandoned or was skipped.
// It refuses any other. A lock that is held or paused gives a [dblock.Refusal].
func (s *Store) Rerun(ctx context.Context, key dblock.Key, tick time.Time, options ...dblock.Option) (*dblock.Lease, error) {
	if err := s.CheckRerun(ctx, key, tick); err != nil {
		return nil, err
	}
	call := func(ttl, owner, request wire.Arg) wire.Call {
		return rerunCall(key, tick.UnixMilli(), ttl, owner, request, false)
	}
	lease, err := bridge.Obtain(ctx, s.locks, key, options, wire.Claim{Call: call, Zone: tick.Location()})
	if errors.Is(err, dblock.ErrDone) {
		if err = s.CheckRerun(ctx, key, tick); err == nil {
			err = RefusalFor("too-old", key, tick)
		}
	}
	return lease, err
}

func rerunCall(key dblock.Key, tick int64, ttl, owner, request wire.Arg, triggered bool) wire.Call {
	return Matching("proc_dm_begin_rerun", key, orNull(tick), ttl, owner, request, boolean(triggered))
}

// CheckRerun refuses a time that is no tick in the history. The procedures
// decide the rest, but cannot read the schedule of a skip.
func (s *Store) CheckRerun(ctx context.Context, key dblock.Key, tick time.Time) error {
	found := false
	err := s.Skips(ctx, key, 0, func(skip Skip) error {
		found = found || skip.Has(tick)
		return nil
	})
	if err != nil {
		return err
	}
	runs, err := s.locks.History(ctx, key, 0)
	for _, run := range runs {
		if run.Tick.Equal(tick) && run.Outcome == dblock.Succeeded {
			return RefusalFor("succeeded", key, tick)
		}
		found = found || run.Tick.Equal(tick)
	}
	switch {
	case err != nil || found:
		return err
	case tick.UnixMilli() < newHistory(runs).From:
		return RefusalFor("too-old", key, tick)
	}
	return RefusalFor("unknown", key, tick)
}

// newHistory reads all of a lock's runs, which are newest first.
func newHistory(runs []dblock.Run) *decide.History {
	const kept = 1000
	h := &decide.History{Ran: map[int64]bool{}, From: decide.Never}
	for _, run := range runs {
		if !run.Tick.IsZero() {
			h.From = run.Tick.UnixMilli()
			h.Ran[h.From] = true
		}
	}
	if len(runs) < kept {
		h.From = 0
	}
	return h
}

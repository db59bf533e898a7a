package fleet

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A Refusal is a repair that the job's state does not allow. It says why, and what to do.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error {
	return Refusal(fmt.Sprintf("dblock: "+format, args...))
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[Refusal](err)
	return refused
}

// answer is a status, and the number that some procedures give after it.
type answer struct {
	status string
	number sql.NullInt64
}

// operate makes a call that is not repeated if it may have taken effect, since a repeat could hit a later run.
func (s *Store) operate(ctx context.Context, procedure string, key dblock.Key, more ...wire.Arg) (answer, error) {
	terms := wire.Terms{Rows: key.String(), Once: true, Patience: patience, Silence: time.Minute}
	a, _, err := wire.AskOne(ctx, s.line, matching(procedure, key, more...), terms, func(r wire.Row) (a answer, err error) {
		err = r.Scan(&a.status, &a.number)
		return a, err
	})
	return a, err
}

// Cancel has the holder stop its run. who is for the history.
func (s *Store) Cancel(ctx context.Context, key dblock.Key, who string) error {
	a, err := s.operate(ctx, "proc_dm_cancel", key, wire.Text(who))
	if err == nil && a.status != "cancelled" {
		return refuse("%q is not running, so there is nothing to cancel", key)
	}
	return err
}

// Forget takes a retired job off the list, or all those of a type if the ID is empty, and counts them.
func (s *Store) Forget(ctx context.Context, match dblock.Key) (int, error) {
	a, err := s.operate(ctx, "proc_dm_forget", match)
	switch {
	case err != nil || a.status != "live":
		return int(a.number.Int64), err
	case match.ID == "":
		return 0, refuse("live nodes have %d of the jobs in %q, so none was forgotten: remove them there first", a.number.Int64, match)
	}
	return 0, refuse("a live node has %q: remove it there first", match)
}

// A Ticket stands for the run that a trigger asked for.
type Ticket struct {
	key         dblock.Key
	tick, token int64
}

// Trigger has a live node run the job once: with no tick if tick is zero, or else that tick once more.
func (s *Store) Trigger(ctx context.Context, key dblock.Key, tick time.Time) (Ticket, error) {
	if !tick.IsZero() {
		if err := s.checkRerun(ctx, key, tick); err != nil {
			return Ticket{}, err
		}
	}
	a, err := s.operate(ctx, "proc_dm_trigger", key, orNull(millis(tick, None)))
	if err == nil && a.status != "triggered" {
		err = refusal(a.status, key, tick)
	}
	return Ticket{key, millis(tick, None), a.number.Int64}, err
}

func refusal(status string, key dblock.Key, tick time.Time) error {
	at := tick.UTC().Format(time.RFC3339Nano)
	switch status {
	case "paused":
		return refuse("%q is paused: resume it first", key)
	case "no-node":
		return refuse("no live node has %q: start one, or run the job by hand", key)
	case "succeeded":
		return refuse("the tick %s of %q has succeeded, and never runs again", at, key)
	case "too-old":
		return refuse("the tick %s of %q is too old: the history no longer shows that it never succeeded", at, key)
	}
	return refuse("the history of %q shows no tick %s that failed, was abandoned or was skipped", key, at)
}

// Await waits for the run that a trigger asked for to end, and returns its Outcome, Owner and Detail.
// It refuses to wait for a trigger that was dropped, or for long while the job is paused or has no node.
func (s *Store) Await(ctx context.Context, t Ticket) (dblock.Run, error) {
	const poll = 250 * time.Millisecond
	call := matching("proc_dm_triggered", t.key, orNull(t.tick), wire.Number(t.token))
	for hopeful := time.Now(); ; {
		run, _, err := wire.AskOne(ctx, s.line, call, wire.Terms{Names: true}, func(r wire.Row) (dblock.Run, error) {
			var status string
			var owner, detail sql.NullString
			err := r.Scan(&status, &owner, &detail)
			return dblock.Run{Key: t.key, Tick: instant(t.tick), Outcome: dblock.Outcome(status), Owner: owner.String, Detail: detail.String}, err
		})
		switch status := string(run.Outcome); {
		case err != nil || run.Outcome == dblock.Succeeded || run.Outcome == dblock.Failed || run.Outcome == dblock.Abandoned:
			return run, err
		case status == "dropped":
			return run, refuse("the trigger of %q was dropped: its tick has succeeded meanwhile, or the job was forgotten", t.key)
		case status != "paused" && status != "no-node":
			hopeful = time.Now()
		case time.Since(hopeful) > Silence:
			return run, fmt.Errorf("%w; the trigger still waits", refusal(status, t.key, time.Time{}))
		}
		if !wire.Sleep(ctx, poll) {
			return run, wire.Cancelled(ctx, nil)
		}
	}
}

// Rerun takes a lease to run once more a tick that failed, was abandoned or was skipped.
// It refuses any other. A lock that is held or paused gives a [dblock.Refusal].
func (s *Store) Rerun(ctx context.Context, key dblock.Key, tick time.Time, options ...dblock.Option) (*dblock.Lease, error) {
	if err := s.checkRerun(ctx, key, tick); err != nil {
		return nil, err
	}
	lease, err := wire.Obtain(ctx, s.locks, key.Type, key.ID, options, func(ttl, owner, request wire.Arg) wire.Call {
		return rerunCall(key, tick.UnixMilli(), ttl, owner, request, false)
	})
	if errors.Is(err, dblock.ErrDone) {
		if err = s.checkRerun(ctx, key, tick); err == nil {
			err = refusal("too-old", key, tick)
		}
	}
	if err != nil {
		return nil, err
	}
	return lease.(*dblock.Lease), nil
}

func rerunCall(key dblock.Key, tick int64, ttl, owner, request wire.Arg, triggered bool) wire.Call {
	return matching("proc_dm_begin_rerun", key, orNull(tick), ttl, owner, request, boolean(triggered))
}

// checkRerun refuses a time that is no tick in the history. The procedures
// decide the rest, but cannot read the schedule of a skip.
func (s *Store) checkRerun(ctx context.Context, key dblock.Key, tick time.Time) error {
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
			return refusal("succeeded", key, tick)
		}
		found = found || run.Tick.Equal(tick)
	}
	switch {
	case err != nil || found:
		return err
	case tick.UnixMilli() < newHistory(runs).from:
		return refusal("too-old", key, tick)
	}
	return refusal("unknown", key, tick)
}

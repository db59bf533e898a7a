package jobs

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// answer is a status, and the number that some procedures give after it.
type answer struct {
	status string
	number sql.NullInt64
}

// once is for a repair. It is not repeated if it may have taken effect, since a repeat could hit a later run.
func once(key dblock.Key) wire.Policy {
	return wire.Policy{Row: key.String(), Kind: wire.Once, RetryFor: 3 * time.Second, Timeout: time.Minute}
}

// operate makes a repair whose answer has a number.
func (s *Store) operate(ctx context.Context, procedure string, key dblock.Key, more ...wire.Arg) (answer, error) {
	a, _, err := wire.QueryRow(ctx, s.pool, fleet.Matching(procedure, key, more...), once(key), func(r wire.Row) (a answer, err error) {
		err = r.Scan(&a.status, &a.number)
		return a, err
	})
	return a, err
}

// Cancel has the holder stop its run. who is for the history.
func (s *Store) Cancel(ctx context.Context, key dblock.Key, who string) error {
	call := fleet.Matching("proc_dm_cancel", key, wire.Text(who))
	status, _, err := wire.QueryRow(ctx, s.pool, call, once(key), func(r wire.Row) (status string, err error) {
		err = r.Scan(&status)
		return status, err
	})
	if err == nil && status != "cancelled" {
		return fleet.Refuse("%q is not running, so there is nothing to cancel", key)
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
		return 0, fleet.Refuse("live nodes have %d of the jobs in %q, so none was forgotten: remove them there first", a.number.Int64, match)
	}
	return 0, fleet.Refuse("a live node has %q: remove it there first", match)
}

// A Ticket stands for the run that a trigger asked for.
type Ticket struct {
	key   dblock.Key
	tick  time.Time
	token int64
}

// Trigger has a live node run the job once: with no tick if tick is zero, or else that tick once more.
func (s *Store) Trigger(ctx context.Context, key dblock.Key, tick time.Time) (Ticket, error) {
	if !tick.IsZero() {
		if err := s.CheckRerun(ctx, key, tick); err != nil {
			return Ticket{}, err
		}
	}
	a, err := s.operate(ctx, "proc_dm_trigger", key, tickOrNull(tick))
	if err == nil && a.status != "triggered" {
		err = refusalFor(a.status, key, tick)
	}
	return Ticket{key, tick, a.number.Int64}, err
}

// AwaitSuccess returns the owner of the run that a trigger asked for, or a refusal unless it succeeds within limit.
func (s *Store) AwaitSuccess(ctx context.Context, t Ticket, limit time.Duration) (owner string, err error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	run, err := s.Await(limited, t)
	switch {
	case err != nil && limited.Err() != nil:
		return "", fleet.Refuse("the run of %q has not ended after %v: the trigger stands", t.key, limit)
	case err != nil || run.Outcome == dblock.Succeeded:
		return run.Owner, err
	case run.Detail == "":
		return "", fleet.Refuse("%q %s on %s", t.key, run.Outcome, run.Owner)
	}
	return "", fleet.Refuse("%q %s on %s: %s", t.key, run.Outcome, run.Owner, run.Detail)
}

// Await waits for the run that a trigger asked for to end, and returns its Outcome, Owner and Detail.
// It refuses to wait for a trigger that was dropped, or for long while the job is paused, stuck or has no node.
func (s *Store) Await(ctx context.Context, t Ticket) (dblock.Run, error) {
	const poll = 250 * time.Millisecond
	call := fleet.Matching("proc_dm_triggered", t.key, tickOrNull(t.tick), wire.Number(t.token))
	for hopeful := time.Now(); ; {
		run, _, err := wire.QueryRow(ctx, s.pool, call, wire.Policy{Kind: wire.TextRead}, func(r wire.Row) (dblock.Run, error) {
			var status string
			var owner, detail sql.NullString
			err := r.Scan(&status, &owner, &detail)
			return dblock.Run{Key: t.key, Tick: t.tick.UTC(), Outcome: dblock.Outcome(status), Owner: owner.String, Detail: detail.String}, err
		})
		switch status := string(run.Outcome); {
		case err != nil || run.Outcome == dblock.Succeeded || run.Outcome == dblock.Failed || run.Outcome == dblock.Abandoned:
			return run, err
		case status == "dropped":
			return run, fleet.Refuse("the trigger of %q was dropped: its tick has succeeded meanwhile, or the job was forgotten", t.key)
		case status == "waiting" || run.Outcome == dblock.Running:
			hopeful = time.Now()
		case time.Since(hopeful) > fleet.Silence:
			return run, fmt.Errorf("%w; the trigger still waits", refusalFor(status, t.key, time.Time{}))
		}
		if !wire.Sleep(ctx, poll) {
			return run, wire.Cancelled(ctx, nil)
		}
	}
}

func refusalFor(status string, key dblock.Key, tick time.Time) error {
	if status == "stuck" {
		return fleet.Refuse(`%q is stuck, with a tick ahead of the database's clock: `+
			`set that clock if it is behind, or else run "dblock unlock --force" on the job`, key)
	}
	return fleet.RefusalFor(status, key, tick)
}

func tickOrNull(tick time.Time) wire.Arg {
	if tick.IsZero() {
		return wire.Null
	}
	return wire.Number(tick.UnixMilli())
}

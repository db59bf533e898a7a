package fleet

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// Work is a step for one job, and what came of it.
type Work struct {
	Key dblock.Key
	// Step is what was decided from Row and View.
	decide.Step
	Row  Row
	View decide.View

	// Written is set once the job's state is known to have been written.
	Written bool
	// Grant is set if a run was granted, and Granted is the database's time when it answered.
	Grant   *wire.Grant
	Granted int64
	// InDoubt is set if a run may have been granted, or may yet be, though there is no Grant. Hand the request back.
	InDoubt bool
}

// NewWork decides what to do about a job.
func NewWork(key dblock.Key, row Row, view decide.View) Work {
	return Work{Key: key, Step: decide.Decide(row.Row, view), Row: row, View: view}
}

func workKey(w *Work) dblock.Key { return w.Key }

// Do takes up to [MaxBatch] steps, in an order that is the same on every node.
func (m *Member) Do(ctx context.Context, work []*Work, request string) error {
	if err := m.write(ctx, work); err != nil {
		return err
	}
	var claims batch[*Work]
	for _, w := range work {
		switch {
		case w.Write != nil && !w.Written:
		case w.Claim != nil:
			claims = append(claims, w)
		case w.Triggered:
			if err := m.takeTrigger(ctx, w, request); err != nil {
				return err
			}
		}
	}
	if len(claims) == 0 {
		return nil
	}
	return m.claim(ctx, claims, request)
}

// write brings the jobs' states up to date.
func (s *Store) write(ctx context.Context, work []*Work) error {
	var b batch[*Work]
	for _, w := range work {
		if w.NeedsHistory {
			// The row was read first, so the history has every run up to its last tick.
			runs, err := s.locks.History(ctx, w.Key, 0)
			if err != nil {
				return err
			}
			w.View.History = newHistory(runs)
			w.Step = decide.Decide(w.Row.Row, w.View)
			w.Postpone() // the node has set no room aside for a run
		}
		if w.Write != nil {
			b = append(b, w)
		}
	}
	if len(b) == 0 {
		return nil
	}

	// A revision of its own tells this write from another node's.
	revision := rand.Int64N(1 << 62)
	call := b.call("proc_dm_node_account", workKey,
		b.numbers(func(w *Work) int64 { return w.Row.revision }),
		b.numbers(func(w *Work) int64 { return w.Row.LastTick }),
		b.numbers(func(w *Work) int64 { return w.Row.Attempts }),
		wire.Number(revision),
		b.texts(func(w *Work) string { return w.Write.Plan.Timetable.Current().Cron }),
		b.texts(func(w *Work) string { return w.Write.Plan.Timetable.Current().Zone }),
		b.numbers(func(w *Work) int64 { return noneFor(0, w.Write.Plan.MaxLate) }),
		b.blobs(func(w *Work) string { return w.Write.Plan.String() }),
		b.numbers(func(w *Work) int64 { return w.Write.Decider }),
		b.numbers(func(w *Work) int64 { return w.Write.Accounted }),
		b.numbers(func(w *Work) int64 { return noneFor(decide.Never, w.Write.Next) }),
		b.numbers(func(w *Work) int64 { return w.Write.Wake }),
		b.numbers(func(w *Work) int64 { return w.Write.MaxAttempts }),
		b.blobs(func(w *Work) string { return triggerList(w.Write.Triggers) }),
		b.numbers(func(w *Work) int64 { return w.Write.Skip.Number }),
		b.numbers(func(w *Work) int64 { return w.Write.Skip.First }),
		b.numbers(func(w *Work) int64 { return w.Write.Skip.Last }),
		b.numbers(func(w *Work) int64 { return max(w.Write.Skip.Count, 0) }),
		b.texts(func(w *Work) string { return w.Write.Skip.Reason }),
		b.blobs(func(w *Work) string { return w.Write.Skip.Timetable }))
	written, _, err := wire.Query(ctx, s.pool, call, wire.Policy{Row: b[0].Key.String(), FailOnStall: true, RetryFor: retryFor}, place)
	for _, n := range written {
		w := b[n]
		w.Written, w.Row.revision, w.Row.State = true, revision, *w.Write
	}
	return err
}

// Postpone leaves the step's run, if it has one, for another step.
func (w *Work) Postpone() {
	w.More = w.More || w.Begins()
	w.Claim, w.Triggered = nil, false
}

func triggerList(triggers []int64) (list string) {
	for _, tick := range triggers {
		list += strings.Replace(strconv.FormatInt(tick, 10), "-1", "now", 1) + ","
	}
	return list
}

func noneFor(absent, n int64) int64 {
	if n == absent {
		return decide.None
	}
	return n
}

// granted is a row of a procedure that grants.
type granted struct {
	n                             int
	status                        string
	token, expires, attempt, tick sql.NullInt64
	now                           int64
}

func (w *Work) accept(g granted, request string, sent time.Time) {
	w.Granted = g.now
	w.Grant = &wire.Grant{
		Type: w.Key.Type, ID: w.Key.ID, RequestID: request, Token: g.token.Int64, Tick: wire.Instant(g.tick), Attempt: int(g.attempt.Int64),
		Deadline: sent.Add(time.Duration(g.expires.Int64-g.now) * time.Millisecond),
	}
}

type grantReader = func(wire.Row) (granted, error)

// ask makes a call that may grant runs for the work.
func (m *Member) ask(ctx context.Context, work []*Work, call wire.Call, read grantReader) ([]granted, time.Time, error) {
	policy := wire.Policy{Row: work[0].Key.String(), FailOnStall: true, RetryFor: retryFor}
	answers, result, err := wire.Query(ctx, m.pool, call, policy, read)
	for _, w := range work {
		// An answer shows what earlier tries were granted, unless one is still under way. An error can follow a grant.
		w.InDoubt = result.Doubt == wire.MayStillRun || err != nil
	}
	return answers, result.Sent, err
}

func (m *Member) claim(ctx context.Context, b batch[*Work], request string) error {
	call := b.call("proc_dm_node_claim", workKey,
		b.numbers(func(w *Work) int64 { return w.Row.Token }), b.numbers(func(w *Work) int64 { return w.Row.outcome }),
		b.numbers(func(w *Work) int64 { return w.Row.revision }), b.numbers(func(w *Work) int64 { return w.Claim.Tick }),
		b.numbers(func(w *Work) int64 { return w.Claim.Attempt }),
		b.numbers(func(w *Work) int64 { return w.Claim.Attempts }),
		b.numbers(func(w *Work) int64 { return w.View.TTL }),
		b.numbers(func(w *Work) int64 { return noneFor(decide.Never, w.Claim.Next) }),
		b.numbers(func(w *Work) int64 { return w.Claim.Wake }),
		wire.Text(m.owner), wire.Text(request))
	grants, sent, err := m.ask(ctx, b, call, func(r wire.Row) (g granted, err error) {
		err = r.Scan(&g.n, &g.token, &g.expires, &g.now)
		return g, err
	})
	for _, g := range grants {
		w := b[g.n]
		g.tick, g.attempt = sql.NullInt64{Int64: w.Claim.Tick, Valid: true}, sql.NullInt64{Int64: w.Claim.Attempt, Valid: true}
		w.accept(g, request, sent)
	}
	return err
}

// takeTrigger begins the first trigger that waits, or drops it if its tick cannot be run again.
func (m *Member) takeTrigger(ctx context.Context, w *Work, request string) error {
	tick := w.Row.Triggers[0]
	if tick != decide.None {
		if err := m.CheckRerun(ctx, w.Key, decide.Instant(tick)); isRefusal(err) {
			return m.dropTrigger(ctx, w)
		} else if err != nil {
			return err
		}
	}
	call := rerunCall(w.Key, tick, wire.Number(w.View.TTL), wire.Text(m.owner), wire.Text(request), true)
	answers, sent, err := m.ask(ctx, []*Work{w}, call, func(r wire.Row) (g granted, err error) {
		err = r.Scan(&g.status, &g.token, &g.expires, new(any), &g.now, &g.attempt, &g.tick)
		return g, err
	})
	for _, g := range answers {
		switch g.status {
		case "acquired":
			w.accept(g, request, sent)
		case "done": // if another node took it, the row has changed and nothing is dropped
			return m.dropTrigger(ctx, w)
		}
	}
	return err
}

func (m *Member) dropTrigger(ctx context.Context, w *Work) error {
	state := w.Row.State
	state.Triggers = state.Triggers[1:]
	return m.write(ctx, []*Work{{Key: w.Key, Row: w.Row, Step: decide.Step{Write: &state}}})
}

// HandBack withdraws a request for one job, and waits for the job's row until ctx ends.
func (m *Member) HandBack(ctx context.Context, key dblock.Key, request string) error {
	// Few calls may wait for long, so one whose row is free does not queue with them.
	policy := wire.Policy{Row: key.String(), FailOnStall: true, RetryFor: retryFor}
	call, ignore := Matching("proc_dm_hand_back", key, wire.Text(request)), func(wire.Row) (any, error) { return nil, nil }
	_, _, err := wire.Query(ctx, m.pool, call, policy, ignore)
	if err != nil {
		policy = wire.Policy{Kind: wire.Background, Row: key.String(), Timeout: 6 * time.Second, HedgeAfter: 3 * time.Second}
		_, _, err = wire.Query(ctx, m.pool, call, policy, ignore)
	}
	return err
}

// An Ending is a run that has succeeded, and when its job returned.
type Ending struct {
	Key          dblock.Key
	Token, Ended int64
}

// End records up to [MaxBatch] runs as succeeded, and returns the places of those that it released.
// With alone, the one run's row is waited for until ctx ends.
// doubt is set if a run may have been released though it is not among them.
func (m *Member) End(ctx context.Context, runs []Ending, alone bool) (released []int, doubt wire.Doubt, err error) {
	b := batch[Ending](runs)
	policy := wire.Policy{Row: b[0].Key.String(), Kind: wire.Priority}
	if !alone {
		policy.FailOnStall, policy.RetryFor = true, retryFor
	}
	call := b.call("proc_dm_node_end", func(e Ending) dblock.Key { return e.Key },
		b.numbers(func(e Ending) int64 { return e.Token }), b.numbers(func(e Ending) int64 { return e.Ended }))
	released, result, err := wire.Query(ctx, m.pool, call, policy, place)
	doubt = result.Doubt
	if err != nil { // it may have failed after the write
		doubt = max(doubt, wire.MayHaveRun)
	}
	return released, doubt, err
}

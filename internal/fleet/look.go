package fleet

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A Row is a job as proc_dm_node_look saw it.
type Row struct {
	decide.Row
	// Job is the number by which the node knows it.
	Job int64
	// Token is that of the latest grant.
	Token int64
	// Decides is set if the node should make the plan its own. DeciderHeard is then when the plan's node left
	// or last reported, or None, and FirstDeclared when a recent node first declared the job as this one has it.
	Decides                     bool
	DeciderHeard, FirstDeclared int64

	// A write needs these to be unchanged.
	revision, outcome int64
	planText          string
}

// A Page selects rows of a node's jobs.
type Page struct {
	// Due is how many to read of those whose Wake has come. They are in the order of Wake,
	// and are followed by the next whose Wake will, if that is within a few seconds.
	Due int
	// Undecided is how many to read of those whose plan the node should make its own. They are taken in the order of Job.
	Undecided int
	// From and Until bound Wake, except that 0 is never too early.
	From, Until int64
	// AfterWake and AfterJob are those of the last row of the page before.
	AfterWake, AfterJob int64
	// Each due row falls by chance, but alike for all nodes, into one of Shares. Only those in Share are read.
	Share, Shares int
}

// Look reads a page. With review it sets [Row.Decides], by silence as in [Report].
func (m *Member) Look(ctx context.Context, p Page, review bool, silence time.Duration) ([]Row, error) {
	const widest = 1e16 - 1
	page := fmt.Sprintf(strings.Repeat("%016d", 8),
		p.Due, p.Undecided, p.From, min(p.Until, widest), p.AfterWake, p.AfterJob, p.Shares, p.Share)
	// A cancel must get through though the jobs have filled the pool.
	return m.look(ctx, wire.Priority, wire.Null, wire.Text(page), wire.Number(m.id), boolean(review), wire.Millis(silence))
}

func (s *Store) look(ctx context.Context, kind wire.Kind, args ...wire.Arg) ([]Row, error) {
	call := wire.NewCall("proc_dm_node_look", args...)
	rows, _, err := wire.Query(ctx, s.pool, call, wire.Policy{Kind: kind, RetryFor: retryFor}, readRow)
	plans := map[string]*decide.Plan{} // many jobs have the same
	for i := range rows {
		r := &rows[i]
		if r.Plan = plans[r.planText]; r.Plan == nil {
			r.Plan, r.Unreadable = decide.ReadPlan(r.planText)
			plans[r.planText] = r.Plan
		}
	}
	return rows, err
}

func readRow(from wire.Row) (r Row, err error) {
	var plan, pauses, triggers, cancelledBy, reason, timetable sql.NullString
	var covered, takeover string // so that a look fails if a kill has emptied them
	var paused int64
	err = from.Scan(orNone(&r.Job), &r.Decides, &r.Now, &r.revision, &plan, orNone(&r.Decider),
		orNone(&r.Accounted), orNone(&r.Next), orNone(&r.Wake), &r.Token, orNone(&r.outcome),
		orNone(&r.LastTick), &r.Attempts, &r.MaxAttempts, &r.Succeeded,
		orNone(&r.Grant.From), orNone(&r.Grant.Until), &r.Held, orNone(&paused), &pauses, &triggers, &cancelledBy,
		&r.Skip.Number, orNone(&r.Skip.First), orNone(&r.Skip.Last), orNone(&r.Skip.Count), &reason, &timetable,
		&r.Nodes, &covered, &r.Leased, &takeover)

	r.planText, r.CancelledBy, r.Skip.Reason, r.Skip.Timetable = plan.String, cancelledBy.String, reason.String, timetable.String
	r.Triggers = numbers(strings.ReplaceAll(triggers.String, ",", " "))
	r.Pauses, r.Covered = spans(pauses.String), spans(covered)
	r.DeciderHeard, r.FirstDeclared = decide.None, decide.Never
	if times := numbers(takeover); len(times) == 2 {
		r.DeciderHeard, r.FirstDeclared = times[0], times[1]
	}
	if paused != decide.None {
		r.Pauses = append(r.Pauses, decide.Span{From: paused, Until: decide.Never})
	}
	if r.Next == decide.None {
		r.Next = decide.Never
	}
	if r.Grant.From == decide.None { // it was handed back
		r.Grant = decide.Span{}
	}
	return r, err
}

// orNone scans NULL as None.
func orNone(n *int64) sql.Scanner { return (*nullable)(n) }

type nullable int64

func (n *nullable) Scan(value any) error {
	number := sql.NullInt64{}
	err := number.Scan(value)
	if *n = nullable(number.Int64); !number.Valid {
		*n = nullable(decide.None)
	}
	return err
}

// numbers reads a list that spaces divide. A word, such as the "now" of a trigger, is None.
func numbers(list string) (numbers []int64) {
	for word := range strings.FieldsSeq(list) {
		n, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			n = decide.None
		}
		numbers = append(numbers, n)
	}
	return numbers
}

func spans(list string) (spans []decide.Span) {
	for ends := numbers(list); len(ends) >= 2; ends = ends[2:] {
		spans = append(spans, decide.Span{From: ends[0], Until: ends[1]})
	}
	return spans
}

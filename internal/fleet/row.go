package fleet

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A Row is a job as proc_dm_node_look saw it at Now.
type Row struct {
	// Job is the number by which the node knows it.
	Job int64
	// Decides is set if the node should make the plan its own.
	Decides bool
	Now     int64
	// Token is that of the latest grant, which CancelledBy has asked to stop unless that is empty.
	Token       int64
	CancelledBy string

	books
	// unreadable is why there is no plan, if one is stored.
	unreadable        error
	revision, outcome int64
	// attempts and succeeded describe lastTick.
	lastTick, attempts int64
	succeeded          bool
	// grant is when the latest grant kept others out, and held whether it still does.
	grant span
	held  bool
	// pauses ends with one that lasts until Never, if the job is paused.
	pauses []span
	// attended is when other nodes are known to have had the job, and nodes how many live ones have it.
	// The database works them out only where they can matter.
	attended []span
	nodes    int64
}

// books is the part of a row that nodes write.
type books struct {
	plan    *plan
	decider int64
	// accounted is the time until which every tick is begun or skipped, and next the tick after it.
	accounted, next int64
	// wake is when nodes should look at the row. Procedures only ever lower it.
	wake int64
	// maxAttempts is 0 if the last tick must not be tried again.
	maxAttempts int64
	// triggers has a tick, or None, for each that waits.
	triggers []int64
	skip     record
}

// A record is adjoining ticks that were skipped for one reason. Its number is 0 if there is none.
type record struct {
	number, first, last, count int64
	reason                     string
	// timetable is JSON.
	timetable string
}

// A span is the time from one instant to just before another.
type span struct{ from, until int64 }

func (s span) has(t int64) bool { return s.from <= t && t < s.until }

func within(spans []span, t int64) bool {
	return slices.ContainsFunc(spans, func(s span) bool { return s.has(t) })
}

// Planned reports whether some node has declared the job.
func (r *Row) Planned() bool { return r.plan != nil }

func (r *Row) paused() bool { return len(r.pauses) > 0 && r.pauses[len(r.pauses)-1].until == Never }

// returned reports whether the last tick was granted and handed back, and so waits again.
func (r *Row) returned() bool { return r.attempts == 0 && r.maxAttempts > 0 }

// orNone scans NULL as None.
type orNone int64

func (n *orNone) Scan(value any) error {
	number := sql.NullInt64{}
	err := number.Scan(value)
	if *n = orNone(number.Int64); !number.Valid {
		*n = orNone(None)
	}
	return err
}

// storedRow is a row whose plan is still text.
type storedRow struct {
	Row
	planText string
}

func readRow(from wire.Row) (storedRow, error) {
	var r Row
	var plan, pauses, triggers, cancelledBy, reason, timetable, attended sql.NullString
	var paused int64
	opt := func(n *int64) *orNone { return (*orNone)(n) }
	err := from.Scan(opt(&r.Job), &r.Decides, &r.Now, &r.revision, &plan, opt(&r.decider), opt(&r.accounted), opt(&r.next), opt(&r.wake),
		&r.Token, opt(&r.outcome), opt(&r.lastTick), &r.attempts, &r.maxAttempts, &r.succeeded,
		opt(&r.grant.from), opt(&r.grant.until), &r.held, opt(&paused), &pauses, &triggers, &cancelledBy,
		&r.skip.number, opt(&r.skip.first), opt(&r.skip.last), opt(&r.skip.count), &reason, &timetable, &r.nodes, &attended)

	r.CancelledBy, r.skip.reason, r.skip.timetable = cancelledBy.String, reason.String, timetable.String
	r.triggers = numbers(strings.ReplaceAll(triggers.String, ",", " "))
	r.pauses, r.attended = spans(pauses.String), spans(attended.String)
	if paused != None {
		r.pauses = append(r.pauses, span{paused, Never})
	}
	if r.next == None {
		r.next = Never
	}
	if r.grant.from == None { // it was handed back
		r.grant = span{}
	}
	return storedRow{r, plan.String}, err
}

// numbers reads a list that spaces divide. A word, such as the "now" of a trigger, is None.
func numbers(list string) (numbers []int64) {
	for word := range strings.FieldsSeq(list) {
		n, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			n = None
		}
		numbers = append(numbers, n)
	}
	return numbers
}

func spans(list string) (spans []span) {
	for ends := numbers(list); len(ends) >= 2; ends = ends[2:] {
		spans = append(spans, span{ends[0], ends[1]})
	}
	return spans
}

func triggerList(triggers []int64) (list string) {
	for _, tick := range triggers {
		list += strings.Replace(strconv.FormatInt(tick, 10), "-1", "now", 1) + ","
	}
	return list
}

// plans reads each text once, since many jobs have the same.
type plans map[string]*plan

func (known plans) read(text string) (*plan, error) {
	if p := known[text]; p != nil || text == "" {
		return p, nil
	}
	p := new(plan)
	err := json.Unmarshal([]byte(text), p)
	if err == nil && len(p.Timetable) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("dblock: this host cannot read the schedule that another has declared: %w", err)
	}
	known[text] = p
	return p, nil
}

package migrate

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// scratch starts the name of every table and procedure of a rehearsal.
const scratch = "dblock_try_"

// Plan says what [Up] would do.
type Plan struct {
	// Pending names the migrations that it would run, in order.
	Pending []string
	// SetAside counts the old recipe's rows that it would move to dblock_set_aside.
	SetAside int64
	// Lacking names the rights of a migrating account that this one does not have on the database.
	Lacking []string
	// Warnings are things that an operator should see to, such as grants that would be lost.
	Warnings []string
	// Obstacle is what would stop it, or nil.
	Obstacle error
}

// Check rehearses [Up] on copies of the tables, as this account, and removes them
// again. Its error is about the check itself, or is [ErrNewerSchema].
func Check(ctx context.Context, db *sql.DB) (Plan, error) {
	var plan Plan
	conn, err := db.Conn(ctx)
	if err != nil {
		return plan, failure(err)
	}
	// The session is not fit for the pool afterwards. Its end also ends the turn.
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()
	if err := new(session).SessionLock(ctx, conn); err != nil {
		return plan, failure(err)
	}
	if err = plan.make(ctx, conn); lasting(err) && !hasNumber(err, errNoDatabase) {
		plan.Obstacle, err = err, nil
	}
	return plan, failure(err)
}

func (p *Plan) warn(warning string) { p.Warnings = append(p.Warnings, warning) }

func (p *Plan) make(ctx context.Context, conn connection) error {
	state, err := readState(ctx, conn)
	if denied(err) {
		hidden, err := requireCurrent(ctx, conn, err)
		if len(hidden) > 0 {
			p.warn(hiddenWarning(hidden))
		} else if lasting(err) {
			p.Lacking = lackingRights(ctx, conn)
		}
		return err
	} else if err != nil {
		return err
	}
	if p.Pending = state.Pending; len(p.Pending) == 0 {
		missing, err := missingProcedures(ctx, conn)
		if len(missing) > 0 {
			p.warn("these procedures are missing, and would be installed again, or are hidden from this account: " + strings.Join(missing, ", "))
		}
		return err
	}

	p.Lacking = lackingRights(ctx, conn)
	grants, err := newKeeper(ctx, conn, p.warn)
	if err == nil {
		err = dropScratch(ctx, conn)
	}
	if err != nil {
		return err
	}
	foreseen := grants.foresee(ctx, conn, known()[state.Version:])
	if slices.Contains(p.Lacking, "DROP") {
		// A copy could not be removed. That stops an adoption too, which rehearses on one.
		p.warn("nothing was rehearsed, since that takes the right to DROP")
		adoption := hasNumber(run(ctx, conn, selectAdopted), errNoColumn)
		if adoption || slices.ContainsFunc(p.Lacking, func(right string) bool { return right != "DROP" }) {
			err = &refusal{reason: "this account lacks " + strings.Join(p.Lacking, ", ") + " on the database"}
		}
		return errors.Join(foreseen, err)
	}
	if err = p.rehearse(ctx, conn, state); hasNumber(err, errLockWait) {
		p.warn("an open transaction is using the table, so the rehearsal was cut short: the migration would wait for it to end")
		err = nil
	}
	return errors.Join(foreseen, err, dropScratch(ctx, conn))
}

func (p *Plan) rehearse(ctx context.Context, conn connection, state State) error {
	if err := run(ctx, conn, "SET lock_wait_timeout = 3, @dblock_check = TRUE"); err != nil {
		return err
	}
	adopted := run(ctx, conn, selectAdopted) == nil
	if !adopted {
		// The first half of 00001 is a rehearsal already. It leaves the adopted copy, if there is a table to adopt.
		first := known()[0]
		for _, statement := range first.Statements {
			err := runStep(ctx, conn, statement)
			if err == nil && !strings.Contains(statement, verdict) {
				continue
			}
			if counted := conn.QueryRowContext(ctx, "SELECT IFNULL(@dblock_surplus, 0)").Scan(&p.SetAside); err != nil {
				return stopped(first.Name, err)
			} else if counted != nil {
				return counted
			}
			break
		}
	}

	tables := append(sqltext.Tables(known()), "config_log_quartz")
	for _, table := range tables {
		if err := run(ctx, conn, "CREATE TABLE IF NOT EXISTS "+scratch+table+" LIKE "+table); err != nil && !hasNumber(err, errNoTable) {
			return err
		}
	}
	// Every migration is safe to repeat, so all are run, on the copies.
	names := regexp.MustCompile(`\b(proc_dm_\w+|` + strings.Join(tables, "|") + `)\b`)
	onCopies := func(statement string) string { return names.ReplaceAllString(statement, scratch+"$1") }
	if err := run(ctx, conn, "SET @dblock_check = NULL"); err != nil {
		return err
	}
	for _, migration := range known() {
		for _, statement := range migration.Statements {
			if err := runStep(ctx, conn, onCopies(statement)); err != nil {
				return stopped(known()[max(migration.Version-1, state.Version)].Name, asIfReal(err))
			}
		}
	}

	if adopted {
		// The last release adopted some tables in which no new name can be locked.
		if err := run(ctx, conn, onCopies("CALL proc_dm_lock('dblock', 'check', 1, @dblock_until)")); lasting(err) {
			p.warn(fmt.Sprintf("a first lock fails, unless a trigger of yours sees to this: %v", asIfReal(err)))
		}
		return nil
	}
	return p.tryViews(ctx, conn)
}

// tryViews warns of a view that the names' new collation would break.
func (p *Plan) tryViews(ctx context.Context, conn connection) error {
	views, err := read(ctx, conn, `SELECT table_name, view_definition FROM information_schema.views
		WHERE table_schema = DATABASE() AND view_definition LIKE '%config_log_quartz%'`)
	for _, view := range views {
		query := "SELECT 1 FROM (" + strings.ReplaceAll(view[1], "`config_log_quartz`", scratch+"config_log_quartz") + ") AS v LIMIT 0"
		if err := run(ctx, conn, query); hasNumber(err, errCollations) {
			p.warn(fmt.Sprintf("the view %s would fail, until it compares names with COLLATE %s: %v", view[0], sqltext.Collation, err))
		}
	}
	return err
}

// asIfReal takes the copies' names out of an error.
func asIfReal(err error) error {
	if !lasting(err) {
		return err
	}
	return &renamed{err}
}

type renamed struct{ error }

func (r *renamed) Error() string { return strings.ReplaceAll(r.error.Error(), scratch, "") }
func (r *renamed) Unwrap() error { return r.error }

// dropScratch removes what a rehearsal or a migration has made for its own use, or a killed one has left.
func dropScratch(ctx context.Context, conn connection) error {
	found, err := read(ctx, conn, `SELECT 'TABLE', table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND LEFT(table_name, 7) = 'dblock_'`)
	if err != nil {
		return err
	}
	procedures, err := visibleProcedures(ctx, conn)
	for name := range procedures {
		found = append(found, []string{"PROCEDURE", name})
	}
	for _, object := range found {
		helper := object[0] == "PROCEDURE" && strings.HasPrefix(object[1], "dblock_") && slices.ContainsFunc(known(), func(m sqltext.Migration) bool {
			return strings.Contains(m.Text, "\nCREATE PROCEDURE "+object[1]+"(")
		})
		if helper || strings.HasPrefix(object[1], scratch) {
			err = errors.Join(err, run(ctx, conn, "DROP "+object[0]+" IF EXISTS "+quoteName(object[1])))
		}
	}
	return err
}

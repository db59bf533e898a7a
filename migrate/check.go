package migrate

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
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
	// Warnings are things that an operator should see to, such as procedures that would be replaced.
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
	schema, err := installed.Read(ctx, conn)
	if err != nil {
		return err
	} else if schema.VersionErr != nil {
		if err = requireCurrent(schema, p.warn); lasting(err) {
			p.Lacking = lackingRights(ctx, conn)
		}
		return err
	}
	u := upgrade{warn: p.warn}
	if p.Pending = names(pending(schema)); len(p.Pending) == 0 {
		if missing := missing(schema); len(missing) > 0 {
			p.warn("these procedures are missing, and would be installed again, or are hidden from this account: " + strings.Join(missing, ", "))
		}
		replaces, err := u.mayMend(ctx, conn, schema)
		if replaces {
			p.warn("these procedures are not this release's, and would be replaced: " + strings.Join(stale(schema), ", "))
		}
		return err
	}

	p.Lacking = lackingRights(ctx, conn)
	if err := dropScratch(ctx, conn); err != nil {
		return err
	}
	foreseen := u.foresee(ctx, conn, schema)
	if slices.Contains(p.Lacking, "DROP") {
		// A copy could not be removed. That stops an adoption too, which rehearses on one.
		p.warn("nothing was rehearsed, since that takes the right to DROP")
		adoption := hasNumber(run(ctx, conn, selectOurTable), errNoColumn)
		if adoption || slices.ContainsFunc(p.Lacking, func(right string) bool { return right != "DROP" }) {
			err = &refusal{reason: "this account lacks " + strings.Join(p.Lacking, ", ") + " on the database"}
		}
		return errors.Join(foreseen, err)
	}
	if err = p.rehearse(ctx, conn, done(schema)); hasNumber(err, errLockWait) {
		p.warn("an open transaction is using the table, so the rehearsal was cut short: the migration would wait for it to end")
		err = nil
	}
	return errors.Join(foreseen, err, dropScratch(ctx, conn))
}

// rehearseFirst runs the first half of 00001, which is a rehearsal already, and counts the rows that
// would be set aside. It leaves the adopted copy, if there is a table to adopt.
func rehearseFirst(ctx context.Context, conn connection) (setAside int64, err error) {
	first := installed.Migrations()[0]
	end := slices.IndexFunc(first.Statements, func(statement string) bool { return strings.Contains(statement, verdict) })
	for _, statement := range slices.Concat([]string{"SET @dblock_check = TRUE"}, first.Statements[:end+1]) {
		if err = runStep(ctx, conn, statement); err != nil {
			err = stopped(first.Name, err)
			break
		}
	}
	counted := conn.QueryRowContext(ctx, "SELECT IFNULL(@dblock_surplus, 0)").Scan(&setAside)
	return setAside, cmp.Or(err, counted, run(ctx, conn, "SET @dblock_check = NULL"))
}

func (p *Plan) rehearse(ctx context.Context, conn connection, done int64) (err error) {
	if err := run(ctx, conn, "SET lock_wait_timeout = 3"); err != nil {
		return err
	}
	adopted := run(ctx, conn, selectOurTable) == nil
	if done == 0 {
		if p.SetAside, err = rehearseFirst(ctx, conn); err != nil {
			return err
		}
	}

	tables := append(sqltext.Tables(installed.Migrations()), "config_log_quartz")
	for _, table := range tables {
		if err := run(ctx, conn, "CREATE TABLE IF NOT EXISTS "+scratch+table+" LIKE "+table); err != nil && !hasNumber(err, errNoTable) {
			return err
		}
	}
	// Every migration is safe to repeat, so all are run, on the copies.
	objects := regexp.MustCompile(`\b(proc_dm_\w+|` + strings.Join(tables, "|") + `)\b`)
	onCopies := func(statement string) string { return objects.ReplaceAllString(statement, scratch+"$1") }
	for _, migration := range installed.Migrations() {
		for _, statement := range migration.Statements {
			if err := runStep(ctx, conn, onCopies(statement)); err != nil {
				return stopped(migrationName(max(migration.Version, done+1)), asIfReal(err))
			}
		}
	}

	if adopted {
		// The user may have added a column that a new row has no value for.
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

// asIfReal takes the copies' names out of the server's error.
func asIfReal(err error) error {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		server.Message = strings.ReplaceAll(server.Message, scratch, "")
	}
	return err
}

// dropScratch removes what a rehearsal or a migration has made for its own use, or a killed one has left.
func dropScratch(ctx context.Context, conn connection) error {
	tables, err := read(ctx, conn, `SELECT table_name FROM information_schema.tables
		WHERE table_schema = DATABASE() AND LOCATE('`+scratch+`', table_name) = 1`)
	if err != nil {
		return err
	}
	procedures, err := procedureNames(ctx, conn)
	for _, name := range slices.Concat(tables...) {
		err = errors.Join(err, run(ctx, conn, "DROP TABLE IF EXISTS "+quoteName(name)))
	}
	for _, name := range procedures {
		if strings.HasPrefix(name, scratch) || isHelper(name) {
			err = errors.Join(err, run(ctx, conn, "DROP PROCEDURE IF EXISTS "+quoteName(name)))
		}
	}
	return err
}

// isHelper reports whether a migration creates this procedure for its own use.
func isHelper(name string) bool {
	return strings.HasPrefix(name, "dblock_") && slices.ContainsFunc(installed.Migrations(), func(m sqltext.Migration) bool {
		return strings.Contains(m.Text, "\nCREATE PROCEDURE "+name+"(")
	})
}

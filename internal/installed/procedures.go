package installed

import (
	"context"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// Condition says how a procedure compares with this release's.
type Condition int

const (
	// Missing means that there is no such procedure.
	Missing Condition = iota
	// Hidden means that the account has no right to it, and cannot tell whether it exists.
	Hidden
	// Current means that its text is this release's.
	Current
	// Unread means that the account may not read its text, and its stamp is this release's.
	Unread
	// Older means that an earlier release made it.
	Older
	// Altered means that it has this release's stamp and another text: somebody edited it, a
	// client stripped it, or it was created on another server, such as MySQL 5.7 before an upgrade.
	Altered
	// Later means that a later release made it.
	Later
	// Foreign means that dblock did not make it, as with the old recipe's proc_dm_lock.
	Foreign
)

// Ours are the conditions of a procedure that some release of dblock made.
var Ours = []Condition{Current, Unread, Older, Altered, Later}

// procedure is one as information_schema shows it.
type procedure struct {
	name, body, comment string
	// ours and sound are [sqltext.IsOurs], and whether it runs as its definer in the mode that it was written for.
	ours, sound bool
}

func (s *Schema) readProcedures(ctx context.Context, q Querier) error {
	var server string
	if err := q.QueryRowContext(ctx, "SELECT VERSION()").Scan(&server); err != nil {
		return err
	}
	s.MariaDB = strings.Contains(server, "MariaDB")

	// An account that may call any procedure also sees them all.
	absent := Hidden
	if _, err := q.ExecContext(ctx, "CALL dblock_try_none()"); number(err) == errNoRoutine {
		absent = Missing
	}
	s.Procedures = map[string]Condition{}
	for name := range Wanted() {
		s.Procedures[name] = absent
	}

	rows, err := q.QueryContext(ctx, `SELECT LOWER(routine_name), IFNULL(routine_definition, ''), routine_comment,
		`+sqltext.IsOurs+`, security_type = 'DEFINER' AND `+sqltext.InCreationMode+`
		FROM information_schema.routines WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE' AND routine_name LIKE 'proc%'`)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	touched := sqltext.Dropped(Migrations(), false)
	for rows.Next() {
		var p procedure
		if err := rows.Scan(&p.name, &p.body, &p.comment, &p.ours, &p.sound); err != nil {
			return err
		}
		if Wanted()[p.name] != "" || (p.ours && slices.Contains(touched, p.name)) {
			s.Procedures[p.name] = p.condition(server)
		}
	}
	return rows.Err()
}

func (p procedure) condition(server string) Condition {
	create, stamp := Wanted()[p.name], sqltext.Stamped(p.comment)
	switch {
	case !p.ours:
		return Foreign
	case stamp > Latest():
		return Later
	case create == "":
		return Older
	case p.sound && p.body != "" && sqltext.Matches(p.body, create, server):
		return Current
	case stamp != sqltext.Stamped(create):
		return Older
	case p.sound && p.body == "":
		return Unread
	}
	return Altered
}

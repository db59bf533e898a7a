package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// Dropping a procedure ends the grants on it. They wait in this table until they have been given
// again, so that the next run finds them after a kill. It exists only for that time.
const (
	grantsTable       = "dblock_grants"
	createGrantsTable = "CREATE TABLE IF NOT EXISTS " + grantsTable + ` (
  routine_name VARCHAR(64) NOT NULL, user VARCHAR(128) NOT NULL, host VARCHAR(255) NOT NULL, rights VARCHAR(64) NOT NULL,
  PRIMARY KEY (routine_name, user, host)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin
  COMMENT 'dblock: grants that "dblock migrate up" has yet to give again'`
	selectGrants = "SELECT db, LOWER(routine_name), user, host, proc_priv " + sqltext.GrantsAtRisk
)

// grant is what one account has been given on one procedure.
type grant struct{ database, procedure, user, host, rights string }

func readGrants(ctx context.Context, conn connection, query string) ([]grant, error) {
	rows, err := read(ctx, conn, query+" ORDER BY 2, 3, 4")
	var grants []grant
	for _, row := range rows {
		grants = append(grants, grant{row[0], row[1], row[2], row[3], row[4]})
	}
	return grants, err
}

func (g grant) account() string {
	if g.host == "" { // a MariaDB role has none
		return quoteName(g.user)
	}
	return quoteName(g.user) + "@" + quoteName(g.host)
}

func (g grant) give() string { return "GRANT " + g.subject() + " TO " + g.account() }
func (g grant) take() string { return "REVOKE " + g.subject() + " FROM " + g.account() }

func (g grant) subject() string {
	var rights []string
	for _, right := range []string{"EXECUTE", "ALTER ROUTINE", "GRANT"} {
		if strings.Contains(strings.ToUpper(g.rights), right) {
			rights = append(rights, strings.Replace(right, "GRANT", "GRANT OPTION", 1))
		}
	}
	return fmt.Sprintf("%s ON PROCEDURE %s.%s", strings.Join(rights, ", "), quoteName(g.database), quoteName(g.procedure))
}

// try makes the same grant on a procedure of no use, and takes it back.
func (g grant) try(ctx context.Context, conn connection) error {
	g.procedure = scratch + "grant"
	drop := "DROP PROCEDURE IF EXISTS " + g.procedure
	defer func() { _ = run(ctx, conn, drop) }() // one that stays is dropped by the next try
	return run(ctx, conn, drop, "CREATE PROCEDURE "+g.procedure+"() DO 0", g.give(), g.take())
}

// foreseeGrants fails if dropping these procedures would end a grant that this account cannot give again.
// It also warns of the accounts that may want grants on the added ones.
func (u upgrade) foreseeGrants(ctx context.Context, conn connection, dropped, added []string) error {
	grants, err := readGrants(ctx, conn, selectGrants)
	if denied(err) {
		if len(dropped) > 0 {
			u.warn(fmt.Sprintf("replacing %s ends any grant made on the procedure itself, and this account cannot list those "+
				"without SELECT on mysql.procs_priv: where a caller has one, have an administrator run GRANT EXECUTE ON PROCEDURE %s "+
				"TO that account again, and so for each", strings.Join(dropped, ", "), dropped[0]))
		}
		return nil
	} else if err != nil {
		return err
	}

	var cause error
	var before, after, partial []string
	for _, g := range grants {
		// An account that has only the classic lock needs no more.
		if len(added) > 0 && !slices.Contains(installed.Pair, g.procedure) && !slices.Contains(partial, g.account()) {
			partial = append(partial, g.account())
			u.warn(fmt.Sprintf(`%s has grants on single procedures, and none on the new ones (%s): `+
				`"dblock doctor", run as that account, says which it needs`, g.account(), strings.Join(added, ", ")))
		}
		if !slices.Contains(dropped, g.procedure) {
			continue
		}
		if err := g.try(ctx, conn); lasting(err) {
			cause, before, after = err, append(before, g.take()+";"), append(after, g.give()+";")
		} else if err != nil {
			return err
		}
	}
	if cause != nil {
		return &refusal{fmt.Sprintf("replacing a procedure would end a grant that this account cannot give again (%v), so nothing was replaced. "+
			"Have an administrator revoke it, then migrate, then grant it again. Before: %s Afterwards: %s",
			cause, strings.Join(before, " "), strings.Join(after, " ")), cause}
	}
	return nil
}

// saveGrants records the grants on a procedure that is about to be dropped.
func saveGrants(ctx context.Context, conn connection, procedure string) error {
	grants, err := readGrants(ctx, conn, selectGrants+" AND routine_name = '"+procedure+"'")
	if denied(err) {
		return nil
	} else if err != nil || len(grants) == 0 {
		return err
	}
	if err := run(ctx, conn, createGrantsTable); err != nil {
		return err
	}
	for _, g := range grants {
		_, err := conn.ExecContext(ctx, "INSERT IGNORE INTO "+grantsTable+" VALUES (?, ?, ?, ?)", g.procedure, g.user, g.host, g.rights)
		if err != nil {
			return err
		}
	}
	return run(ctx, conn, commit)
}

// giveBack makes the saved grants again, unless their procedure is still missing.
func (u upgrade) giveBack(ctx context.Context, conn connection) error {
	grants, err := readGrants(ctx, conn, "SELECT DATABASE(), routine_name, user, host, rights FROM "+grantsTable)
	if hasNumber(err, errNoTable) || denied(err) {
		return nil
	} else if err != nil {
		return err
	}
	visible, err := procedureNames(ctx, conn)
	if err != nil {
		return err
	}
	// MySQL 5.7 and MariaDB would otherwise create an account that has been dropped since, without a password.
	_ = run(ctx, conn, "SET sql_mode = 'NO_AUTO_CREATE_USER'") // later servers have no such mode, and never do
	ours, waiting := installed.Wanted(), false
	for _, g := range grants {
		if !slices.Contains(visible, g.procedure) || ours[g.procedure] == "" {
			waiting = waiting || ours[g.procedure] != ""
			continue
		}
		if err := run(ctx, conn, g.give()); lasting(err) {
			u.warn(fmt.Sprintf("a grant on %s could not be given again (%v): have an administrator run %s;", g.procedure, err, g.give()))
		} else if err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, "DELETE FROM "+grantsTable+" WHERE routine_name = ? AND user = ? AND host = ?",
			g.procedure, g.user, g.host)
		if err != nil && !denied(err) {
			return err
		}
	}
	if !waiting {
		if err := run(ctx, conn, "DROP TABLE "+grantsTable); err != nil && !denied(err) {
			return err
		}
	}
	return run(ctx, conn, commit, sqltext.SetCreationMode)
}

package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// Dropping a procedure ends the grants on it. They wait in this table until they have been given
// again, so that the next run finds them after a kill. It exists only for that time.
const (
	grantsTable       = "dblock_grants"
	createGrantsTable = "CREATE TABLE IF NOT EXISTS " + grantsTable + ` (
  routine_name VARCHAR(64) NOT NULL, user VARCHAR(128) NOT NULL, host VARCHAR(255) NOT NULL, rights VARCHAR(64) NOT NULL,
  PRIMARY KEY (routine_name, user, host)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin COMMENT 'dblock: grants that "dblock migrate up" has yet to give again'`
	selectGrants = `SELECT LOWER(routine_name), user, host, proc_priv FROM mysql.procs_priv
		WHERE db = DATABASE() AND routine_type = 'PROCEDURE' AND LEFT(routine_name, 8) = 'proc_dm_' AND proc_priv <> ''`
)

// grant is what one account has been given on one procedure.
type grant struct{ procedure, user, host, rights string }

func readGrants(ctx context.Context, conn connection, query string) ([]grant, error) {
	rows, err := read(ctx, conn, query+" ORDER BY 1, 2, 3")
	var grants []grant
	for _, row := range rows {
		grants = append(grants, grant{row[0], row[1], row[2], row[3]})
	}
	return grants, err
}

func (g grant) account() string {
	if g.host == "" { // a MariaDB role has none
		return quoteName(g.user)
	}
	return quoteName(g.user) + "@" + quoteName(g.host)
}

func (g grant) statement(database string) string {
	var rights []string
	for _, right := range []string{"EXECUTE", "ALTER ROUTINE", "GRANT"} {
		if strings.Contains(strings.ToUpper(g.rights), right) {
			rights = append(rights, strings.Replace(right, "GRANT", "GRANT OPTION", 1))
		}
	}
	return fmt.Sprintf("GRANT %s ON PROCEDURE %s.%s TO %s", strings.Join(rights, ", "), quoteName(database), quoteName(g.procedure), g.account())
}

// keeper carries grants on single procedures over their replacement.
type keeper struct {
	database string
	mariaDB  bool
	warn     func(string)
	// warned has the grants that this account was already found unable to give.
	warned map[grant]bool
}

func newKeeper(ctx context.Context, conn connection, warn func(string)) (*keeper, error) {
	k := &keeper{warn: warn, warned: map[grant]bool{}}
	return k, conn.QueryRowContext(ctx, "SELECT IFNULL(DATABASE(), ''), VERSION() LIKE '%MariaDB%'").Scan(&k.database, &k.mariaDB)
}

// foresee warns of the grants that these migrations would end for good, and of those that accounts will
// want on new procedures. It fails if the account may not drop a procedure.
func (k *keeper) foresee(ctx context.Context, conn connection, pending []sqltext.Migration) error {
	visible, err := visibleProcedures(ctx, conn)
	if err != nil {
		return err
	}
	dropped, added := map[string]bool{}, map[string]bool{}
	for _, migration := range pending {
		for _, statement := range migration.Statements {
			if _, exists := visible[sqltext.Drops(statement, k.mariaDB)]; exists {
				dropped[sqltext.Drops(statement, k.mariaDB)] = true
			}
			if _, exists := visible[sqltext.Creates(statement)]; !exists && sqltext.Creates(statement) != "" {
				added[sqltext.Creates(statement)] = true
			}
		}
	}
	names := slices.Sorted(maps.Keys(dropped))
	for _, name := range names {
		if err := mayReplace(ctx, conn, name); err != nil {
			return err
		}
	}

	grants, err := readGrants(ctx, conn, selectGrants)
	if denied(err) {
		if len(names) > 0 {
			k.warn(fmt.Sprintf("replacing %s ends any grant made on the procedure itself, and this account cannot list those: "+
				"where a caller has one, have an administrator run GRANT EXECUTE ON PROCEDURE %s.%s TO that account, and so for each, "+
				"or GRANT EXECUTE ON %[2]s.* once", strings.Join(names, ", "), quoteName(k.database), names[0]))
		}
		return nil
	} else if err != nil {
		return err
	}
	told := map[string]bool{}
	for _, g := range grants {
		if dropped[g.procedure] {
			if err := k.tryGiving(ctx, conn, g); err != nil {
				k.warnLost(g, err)
			}
		}
		// An account that has only the classic lock needs no more.
		if len(added) > 0 && !told[g.account()] && g.procedure != "proc_dm_lock" && g.procedure != "proc_dm_unlock" {
			told[g.account()] = true
			k.warn(fmt.Sprintf("%s has grants on single procedures, and none on the new ones (%s): GRANT EXECUTE ON %s.* TO %[1]s covers them all",
				g.account(), strings.Join(slices.Sorted(maps.Keys(added)), ", "), quoteName(k.database)))
		}
	}
	return nil
}

// tryGiving makes the same grant on a procedure of no use, and takes it back.
func (k *keeper) tryGiving(ctx context.Context, conn connection, g grant) error {
	g.procedure = scratch + "grant"
	drop := "DROP PROCEDURE IF EXISTS " + g.procedure
	defer func() { _ = run(ctx, conn, drop) }() // one that stays is dropped by the next try
	return run(ctx, conn, drop, "CREATE PROCEDURE "+g.procedure+"() DO 0", g.statement(k.database),
		strings.Replace(strings.Replace(g.statement(k.database), "GRANT", "REVOKE", 1), "` TO `", "` FROM `", 1))
}

func (k *keeper) warnLost(g grant, cause error) {
	if !k.warned[g] {
		k.warned[g] = true
		k.warn(fmt.Sprintf("replacing %s ends a grant that this account cannot give again (%v): afterwards, have an administrator run %s;",
			g.procedure, cause, g.statement(k.database)))
	}
}

// save records the grants on a procedure that is about to be dropped, and reports whether there are any.
func (k *keeper) save(ctx context.Context, conn connection, procedure string) (bool, error) {
	grants, err := readGrants(ctx, conn, selectGrants+" AND routine_name = '"+procedure+"'")
	if denied(err) {
		return false, nil
	} else if err != nil || len(grants) == 0 {
		return false, err
	}
	if err := run(ctx, conn, createGrantsTable); err != nil {
		return false, err
	}
	for _, g := range grants {
		_, err := conn.ExecContext(ctx, "INSERT IGNORE INTO "+grantsTable+" VALUES (?, ?, ?, ?)", g.procedure, g.user, g.host, g.rights)
		if err != nil {
			return false, err
		}
	}
	return true, run(ctx, conn, commit)
}

// giveBack makes the saved grants again, unless their procedure is still missing.
func (k *keeper) giveBack(ctx context.Context, conn connection) error {
	grants, err := readGrants(ctx, conn, "SELECT routine_name, user, host, rights FROM "+grantsTable)
	if hasNumber(err, errNoTable) || denied(err) {
		return nil
	} else if err != nil {
		return err
	}
	visible, err := visibleProcedures(ctx, conn)
	if err != nil {
		return err
	}
	// MySQL 5.7 and MariaDB would otherwise create an account that has been dropped since, without a password.
	var mode string
	if err := conn.QueryRowContext(ctx, "SELECT @@sql_mode").Scan(&mode); err != nil {
		return err
	}
	_ = run(ctx, conn, "SET sql_mode = 'NO_AUTO_CREATE_USER'") // later servers have no such mode, and never do
	ours, waiting := sqltext.Procedures(known()), false
	for _, g := range grants {
		if _, exists := visible[g.procedure]; !exists || ours[g.procedure] == "" {
			waiting = waiting || ours[g.procedure] != ""
			continue
		}
		if err := run(ctx, conn, g.statement(k.database)); lasting(err) {
			k.warnLost(g, err)
		} else if err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, "DELETE FROM "+grantsTable+" WHERE routine_name = ? AND user = ? AND host = ?", g.procedure, g.user, g.host)
		if err != nil && !denied(err) {
			return err
		}
	}
	if !waiting {
		if err := run(ctx, conn, "DROP TABLE "+grantsTable); err != nil && !denied(err) {
			return err
		}
	}
	return run(ctx, conn, commit, "SET sql_mode = '"+mode+"'")
}

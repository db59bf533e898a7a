package migrate

import (
	"context"
	"fmt"
	"strings"
)

// lackingRights names the rights of a migrating account that this one does not have on the database.
// A server checks a right before it looks for the object, so asking about one that does
// not exist changes nothing. SHOW GRANTS would leave roles and wildcards to be worked out.
func lackingRights(ctx context.Context, conn connection) []string {
	var lacking []string
	for _, probe := range []struct{ right, statement string }{
		{"SELECT", "SELECT 1 FROM %s"},
		{"INSERT", "INSERT INTO %s VALUES ()"},
		{"UPDATE", "UPDATE %s SET a = 1"},
		{"DELETE", "DELETE FROM %s"},
		{"CREATE", "CREATE TABLE %s (a INT, a INT)"},
		{"ALTER", "ALTER TABLE %s COMMENT ''"},
		{"DROP", "DROP TABLE %s"},
		{"EXECUTE", "CALL %s()"},
		{"ALTER ROUTINE", "DROP PROCEDURE IF EXISTS %s"},
		// Only an administrator gets past the definer, and can drop the procedure again.
		{"CREATE ROUTINE", "CREATE DEFINER = dblock_nobody PROCEDURE %s() DO 0"},
	} {
		if denied(run(ctx, conn, fmt.Sprintf(probe.statement, scratch+"none"))) {
			lacking = append(lacking, probe.right)
		}
	}
	_ = run(ctx, conn, "DROP PROCEDURE IF EXISTS "+scratch+"none") // denied only if it was not created
	return lacking
}

// mayReplace fails if MySQL 8 would not let this account drop a procedure because of who created it.
// The server looks at that before it refuses the comment, so nothing changes either way.
func mayReplace(ctx context.Context, conn connection, name string) error {
	err := run(ctx, conn, "/*!80016 ALTER PROCEDURE "+name+" COMMENT '"+strings.Repeat("x", 1<<16)+"' */")
	if hasNumber(err, errNeedsPrivilege) {
		return &refusal{name + " was created by a system account such as root: migrate as one that has SYSTEM_USER", err}
	}
	return nil
}

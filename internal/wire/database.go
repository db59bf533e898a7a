package wire

import (
	"context"
	"database/sql"
	"strings"
)

// locate returns what goes before a procedure's name, so that all calls reach one database even if the application
// sends USE on a pooled connection. The first connection that is asked decides, unless the first call then fails there.
func (c *conn) locate(ctx context.Context) (string, error) {
	if known := c.pool.qualifier.Load(); known != nil {
		return *known, nil
	}
	var name, utf8Name sql.NullString
	if err := c.QueryRowContext(ctx, "SELECT DATABASE(), CAST(DATABASE() AS BINARY)").Scan(&name, &utf8Name); err != nil || !name.Valid {
		return "", err
	}
	qualifier := ""
	if name == utf8Name { // otherwise the connection's character set may be unable to spell it
		qualifier = "`" + strings.ReplaceAll(name.String, "`", "``") + "`."
	}
	c.pool.qualifier.CompareAndSwap(nil, &qualifier)
	return c.locate(ctx)
}

// relocateAfter lets another database be chosen, if err shows that the first one has no procedures for this account.
func (p *Pool) relocateAfter(err error) {
	if n := number(err); (n == 1305 || n == 1370) && !p.worked.Load() {
		p.qualifier.Store(nil)
	}
}

// checkSchema refuses a schema that grants leases and has no proc_dm_hand_back. It asks for
// proc_dm_failures, which came with that and changes nothing. An account that may not ask is let through.
func (c *conn) checkSchema(ctx context.Context, qualifier string) error {
	if c.pool.schemaChecked.Load() {
		return nil
	}
	err := NewCall("proc_dm_failures", Text("dblock"), Text("schema"), Number(1)).each(ctx, c, qualifier, ignoreRow)
	switch number(err) {
	case 1305:
		if NewCall("proc_dm_now").each(ctx, c, qualifier, ignoreRow) == nil {
			return errOldSchema
		}
		return err
	case 1370:
		err = nil
	}
	c.pool.schemaChecked.Store(err == nil)
	return err
}

package doctor

import (
	"regexp"
	"strings"
	"time"
)

// Each query lists what the connection with the given id waits for. The first is for MySQL 8 and later.
var blockerQueries = []string{
	`SELECT b.trx_mysql_thread_id, TIMESTAMPDIFF(SECOND, b.trx_started, NOW()), p.user, p.host, l.lock_data
	   FROM performance_schema.data_lock_waits w
	   JOIN performance_schema.data_locks l ON l.engine_lock_id = w.requesting_engine_lock_id
	   JOIN information_schema.innodb_trx r ON r.trx_id = w.requesting_engine_transaction_id
	   JOIN information_schema.innodb_trx b ON b.trx_id = w.blocking_engine_transaction_id
	   LEFT JOIN information_schema.processlist p ON p.id = b.trx_mysql_thread_id
	  WHERE r.trx_mysql_thread_id = ? ORDER BY b.trx_state = 'LOCK WAIT', b.trx_started`,
	`SELECT b.trx_mysql_thread_id, TIMESTAMPDIFF(SECOND, b.trx_started, NOW()), p.user, p.host, l.lock_data
	   FROM information_schema.innodb_lock_waits w
	   JOIN information_schema.innodb_locks l ON l.lock_id = w.requested_lock_id
	   JOIN information_schema.innodb_trx r ON r.trx_requested_lock_id = w.requested_lock_id
	   JOIN information_schema.innodb_trx b ON b.trx_id = w.blocking_trx_id
	   LEFT JOIN information_schema.processlist p ON p.id = b.trx_mysql_thread_id
	  WHERE r.trx_mysql_thread_id = ? ORDER BY b.trx_state = 'LOCK WAIT', b.trx_started`,
}

// blocked looks for a transaction that sits on a lock's row. Servers show who
// holds a row only while someone waits for it, so it makes itself wait.
func (e *exam) blocked() string {
	// The first also meets a shared lock, such as a dump's, but needs a right to write.
	blocker, err := e.scan("FOR UPDATE")
	if err != nil && number(err) != 1205 {
		blocker, err = e.scan("LOCK IN SHARE MODE")
	}
	switch {
	case number(err) == 1205 && blocker == nil:
		e.report(Failed, "a stalled transaction or a table lock blocks config_log_quartz: "+
			"find its id with SHOW PROCESSLIST and run %s; "+
			"with PROCESS, and SELECT on performance_schema, this check names a transaction's connection", e.product.kill("id"))
	case number(err) == 1205 && blocker[0] == "0":
		e.report(Failed, "a prepared XA transaction with no connection blocks %s: "+
			"find it with XA RECOVER, and commit it or roll it back", lockName(blocker[4]))
	case number(err) == 1205:
		e.report(Failed, "connection %s (%s@%s), in a transaction for %s s, blocks %s: run %s, then check again",
			blocker[0], blocker[2], blocker[3], blocker[1], lockName(blocker[4]), e.product.kill(blocker[0]))
	case number(err) == 1146:
		e.report(Unchecked, "there is no lock table")
	case err != nil:
		e.unable("whether a stalled transaction blocks a lock", "SELECT on config_log_quartz, and PROCESS", err)
	}
	return "no transaction is stalled on a lock's row"
}

// scan locks each row in turn, and returns what it last saw itself wait for.
func (e *exam) scan(mode string) (blocker []string, err error) {
	// At READ COMMITTED, the scan lets go of each row that it passes.
	conn, err := e.ownConn("SET innodb_lock_wait_timeout = 2, lock_wait_timeout = 2", "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
	if err != nil {
		return nil, err
	}
	defer discard(conn)
	var id int64
	if err := conn.QueryRowContext(e.ctx, "SELECT CONNECTION_ID()").Scan(&id); err != nil {
		return nil, err
	}
	scanned := make(chan error, 1)
	go func() {
		_, err := conn.ExecContext(e.ctx, "SELECT 1 FROM config_log_quartz WHERE LENGTH(id_key) < 0 "+mode)
		scanned <- err
	}()
	for {
		select {
		case <-time.After(300 * time.Millisecond): // some of these tables are refreshed only after 100 ms without a reader
			for _, query := range blockerQueries {
				if found, _ := e.rows(query, id); len(found) > 0 {
					blocker = found[0]
				}
			}
		case err := <-scanned:
			return blocker, err
		}
	}
}

var quotedKey = regexp.MustCompile(`(?s)^'(.*)', '(.*)'$`)

// lockName turns the server's description of a row's key into the lock's name.
func lockName(data string) string {
	if key := quotedKey.FindStringSubmatch(data); key != nil {
		return `the lock "` + strings.ReplaceAll(key[1]+"/"+key[2], "''", "'") + `"`
	}
	return strings.TrimSpace("a lock " + data)
}

package doctor

import (
	"cmp"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// probed has the error, or nil, from a call of each procedure.
type probed struct {
	answers map[string]error
	// user and host are this account, as the grant tables have it.
	user, host, database string
	// err is why they could not be called.
	err error
}

// trials have good arguments, so that they reach the tables.
var trials = map[string]string{
	"proc_dm_status":  "'dblock', 'doctor'",
	"proc_dm_history": "'dblock', 'doctor', 1",
	"proc_dm_jobs":    "'dblock', 'doctor'",
	"proc_dm_skips":   "'dblock', 'doctor', 1",
	"proc_dm_pause":   "'dblock', 'doctor', NULL",
}

// probe calls every procedure, most with a bad argument. The whole session is read-only,
// since the old recipe's procedure checks no argument, and an altered one may commit.
// A server looks at the definer's rights before it refuses a write.
func (e *exam) probe() *probed {
	if e.probed != nil {
		return e.probed
	}
	e.probed = &probed{answers: map[string]error{}}
	var failed error
	err := e.alone(func(conn *sql.Conn) {
		var account string
		failed = conn.QueryRowContext(e.ctx, "SELECT CURRENT_USER(), IFNULL(DATABASE(), '')").Scan(&account, &e.probed.database)
		if at := strings.LastIndex(account, "@"); at >= 0 {
			e.probed.user, e.probed.host = account[:at], account[at+1:]
		}
		for name, text := range expected() {
			var args []string
			for _, parameter := range parameters.FindAllStringSubmatch(text, -1) {
				args = append(args, map[string]string{"IN": "NULL", "OUT": "@dblock_out"}[parameter[1]])
			}
			if trial, ok := trials[name]; ok {
				args = []string{trial}
			}
			_, e.probed.answers[name] = conn.ExecContext(e.ctx, "CALL "+name+"("+strings.Join(args, ", ")+")")
		}
	}, "SET SESSION TRANSACTION READ ONLY", "SET lock_wait_timeout = 1")
	e.probed.err = cmp.Or(err, failed)
	return e.probed
}

// raised lists the procedures that raised one of these errors, and gives the first one's.
func (p *probed) raised(numbers ...uint16) (names []string, first error) {
	for _, name := range slices.Sorted(maps.Keys(p.answers)) {
		if err := p.answers[name]; err != nil && slices.Contains(numbers, number(err)) {
			if names = append(names, name); first == nil {
				first = err
			}
		}
	}
	return names, first
}

// called reports that the check could not be made, unless some procedure ran.
func (e *exam) called() bool {
	p := e.probe()
	ran, _ := p.raised(31001)
	if p.err != nil {
		e.report(Failed, "the procedures could not be tried: %v", p.err)
	} else if len(ran) == 0 {
		e.report(Unchecked, "no procedure could be called")
	}
	return p.err == nil && len(ran) > 0
}

// triesRights is the procedure that tries each of the definer's rights on the tables.
const triesRights = "proc_dm_rights"

func (e *exam) definer() string {
	p := e.probe()
	_, lacking := p.raised(1142, 1143)
	if _, err := e.forbidden(false); lacking == nil {
		lacking = err
	}
	// The second is how a missing definer looks to an account without SUPER.
	if names, err := p.raised(1449, 1045); err != nil {
		e.report(Failed, "the definer of %s is missing (%v): create that account again with its rights, or %s", some(names), err, reinstall)
	} else if lacking != nil {
		e.report(Failed, "the definer lacks rights (%v): grant it SELECT, INSERT, UPDATE, DELETE and EXECUTE on the database", lacking)
	} else if e.called() && p.answers[triesRights] != nil {
		e.report(Unchecked, "all of its rights, since %s could not be called: %v", triesRights, p.answers[triesRights])
	}
	return "the account that the procedures run as exists, and has its rights"
}

func (e *exam) grants() string {
	names, _ := e.forbidden(true)
	all := len(names) == len(expected())
	if names = slices.DeleteFunc(names, optional); len(names) == 0 {
		e.called()
		return "this account can call the procedures"
	}
	p := e.probe()
	database, account := quote(p.database), quote(p.user)+"@"+quote(p.host)
	whole := fmt.Sprintf("GRANT EXECUTE ON %s.* TO %s;", database, account)
	if all {
		e.report(Failed, "this account may call none of the procedures: run %s", whole)
		return ""
	}
	e.report(Failed, "this account may call only some of the procedures: run the statements below, or, to cover later releases too, %s", whole)
	for _, name := range names {
		e.report(Failed, "%s cannot be called: run GRANT EXECUTE ON PROCEDURE %s.%[1]s TO %[3]s;", name, database, account)
	}
	return ""
}

// forbidden lists the procedures that this account may not execute, or else
// those that their definer may not. The error is the same, but names the account.
func (e *exam) forbidden(toUs bool) (names []string, first error) {
	p := e.probe()
	all, _ := p.raised(1370)
	for _, name := range all {
		if err := p.answers[name]; strings.Contains(err.Error(), "'"+p.user+"'@") == toUs {
			names, first = append(names, name), cmp.Or(first, err)
		}
	}
	return names, first
}

// optional reports whether a caller can do without a procedure, since only other procedures or this package call it.
func optional(name string) bool {
	for _, text := range expected() {
		if strings.Contains(text, "  CALL "+name+"(") {
			return true
		}
	}
	return name == triesRights
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// some names procedures, unless they are all there are.
func some(names []string) string {
	if len(names) == len(expected()) {
		return "the procedures"
	}
	return strings.Join(names, ", ")
}
